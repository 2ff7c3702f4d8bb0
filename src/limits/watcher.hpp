// Wakes each working sandbox of a runtime when it is time to look at it. It sleeps while none
// works.
#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "limits/crew.hpp"
#include "limits/odometer.hpp"

namespace sbx::limits {

// How long a sandbox may be left alone: until either has passed.
struct Respite {
  double seconds = 0;
  // That the whole machine takes, of memory and disk together.
  std::optional<std::uint64_t> bytes;
};

class Watcher {
 public:
  // `disk` is a path on the file system that sandboxes write to.
  static Result<std::unique_ptr<Watcher>> start(std::string disk);
  ~Watcher();

  // Gives `key` a turn after the respite, unless it has one sooner. From any thread. Every turn
  // runs on one thread, so it must not block, and leaves to the next two whatever may.
  void schedule(const void* key, const Respite& respite, loop::Task turn);
  // From any thread. Each has a crew of its own, so that a queue of surveys delays no look.
  void post_look(loop::Task task) { tend(lookers_, lookers_.post(std::move(task))); }
  void post_survey(loop::Task task) { tend(surveyors_, surveyors_.post(std::move(task))); }

 private:
  explicit Watcher(std::string disk) : odometer_(std::move(disk)) {}
  void run();
  void tend(Crew& crew, bool tasks_wait);
  [[nodiscard]] double next_reading() const;
  [[nodiscard]] double next_wake() const;
  loop::Task take_turn(const void* key);

  struct Turn {
    double time;
    std::uint64_t reading;  // of the odometer
    loop::Task task;
  };
  std::mutex mutex_;
  std::condition_variable wake_;
  std::map<const void*, Turn> turns_;
  std::set<std::pair<double, const void*>> by_time_;
  std::set<std::pair<std::uint64_t, const void*>> by_reading_;
  Odometer odometer_;
  std::uint64_t reading_ = 0;
  double read_at_ = 0;
  double wakes_at_ = 0;
  bool stopping_ = false;
  std::thread thread_;
  Crew lookers_{"sbx-look"};
  Crew surveyors_{"sbx-survey"};
};

}  // namespace sbx::limits
