#include "loop/clock.hpp"

#include <algorithm>

#include "base/clock.hpp"

namespace sbx::loop {
namespace {

// Between looks at a clock that stands still, at the least.
constexpr double kStoppedInterval = 0.1;

}  // namespace

double Clock::now() const { return (stopped_at_ ? *stopped_at_ : monotonic_now()) - lost_; }

void Clock::set_stopped(bool stopped) {
  if (stopped && !stopped_at_) stopped_at_ = monotonic_now();
  if (stopped || !stopped_at_) return;
  lost_ += monotonic_now() - *stopped_at_;
  stopped_at_.reset();
}

void Deadline::start(const std::shared_ptr<const Clock>& clock, double seconds, Task task) {
  if (!timer_) timer_ = std::make_unique<Timer>();
  wait(*timer_, clock, clock->now() + seconds, std::move(task));
}

void Deadline::wait(Timer& timer, std::shared_ptr<const Clock> clock, double due, Task task) {
  Loop& loop = clock->loop_;
  const double left = std::max(due - clock->now(), clock->stopped() ? kStoppedInterval : 0);
  timer.start(loop, left, [&timer, clock = std::move(clock), due, task = std::move(task)] {
    clock->stopped() || clock->now() < due ? wait(timer, clock, due, task) : task();
  });
}

}  // namespace sbx::loop
