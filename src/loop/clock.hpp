// Time that stands still while a sandbox is paused. On the loop only.
#pragma once

#include <optional>

#include "loop/loop.hpp"

namespace sbx::loop {

class Clock {
 public:
  explicit Clock(Loop& loop) : loop_(loop) {}

  [[nodiscard]] double now() const;
  [[nodiscard]] bool stopped() const { return stopped_at_.has_value(); }
  void set_stopped(bool stopped);

 private:
  friend class Deadline;
  Loop& loop_;
  double lost_ = 0;
  std::optional<double> stopped_at_;
};

// A Timer that goes by a Clock.
class Deadline {
 public:
  void start(const std::shared_ptr<const Clock>& clock, double seconds, Task task);
  void stop() { timer_.reset(); }
  [[nodiscard]] bool pending() const { return timer_ && timer_->pending(); }

 private:
  static void wait(Timer& timer, std::shared_ptr<const Clock> clock, double due, Task task);

  std::unique_ptr<Timer> timer_;  // apart, so that this can be moved while it is pending
};

}  // namespace sbx::loop
