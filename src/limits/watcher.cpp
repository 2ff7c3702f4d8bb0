#include "limits/watcher.hpp"

#include <algorithm>
#include <limits>

#include "base/clock.hpp"
#include "base/thread.hpp"

namespace sbx::limits {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr std::uint64_t kNoReading = UINT64_MAX;
constexpr double kBetweenReadings = 0.01;  // at the least
constexpr double kBetweenTendings = 0.003;
constexpr double kLongestWait = 86400;

}  // namespace

Result<std::unique_ptr<Watcher>> Watcher::start(std::string disk) {
  std::unique_ptr<Watcher> self(new Watcher(std::move(disk)));
  SBX_TRY(self->lookers_.start());
  SBX_TRY(self->surveyors_.start());
  self->thread_ = SBX_TRY(start_thread("sbx-watch", [raw = self.get()] { raw->run(); }));
  return self;
}

Watcher::~Watcher() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
  lookers_.stop();
  surveyors_.stop();
}

void Watcher::tend(Crew& crew, bool tasks_wait) {
  if (tasks_wait) schedule(&crew, {kBetweenTendings}, [this, &crew] { tend(crew, crew.tend()); });
}

void Watcher::schedule(const void* key, const Respite& respite, loop::Task turn) {
  Turn next{monotonic_now() + respite.seconds, kNoReading, std::move(turn)};
  const std::lock_guard lock(mutex_);
  // The last reading may be old, which only makes the turn come sooner.
  if (respite.bytes) next.reading = reading_ + std::min(*respite.bytes, kNoReading - reading_);
  if (const auto earlier = turns_.find(key); earlier != turns_.end()) {
    next.time = std::min(next.time, earlier->second.time);
    next.reading = std::min(next.reading, earlier->second.reading);
    take_turn(key);
  }
  by_time_.emplace(next.time, key);
  if (next.reading != kNoReading) by_reading_.emplace(next.reading, key);
  turns_.emplace(key, std::move(next));
  if (next_wake() < wakes_at_) wake_.notify_one();
}

loop::Task Watcher::take_turn(const void* key) {
  Turn turn = std::move(turns_.extract(key).mapped());
  by_time_.erase({turn.time, key});
  by_reading_.erase({turn.reading, key});
  return std::move(turn.task);
}

// The soonest that the odometer could have reached anybody's mark.
double Watcher::next_reading() const {
  if (by_reading_.empty()) return kNever;
  const std::uint64_t left = std::max(by_reading_.begin()->first, reading_) - reading_;
  return read_at_ + std::max(kBetweenReadings, static_cast<double>(left) / kFastestGrowth);
}

double Watcher::next_wake() const {
  return by_time_.empty() ? kNever : std::min(by_time_.begin()->first, next_reading());
}

void Watcher::run() {
  std::unique_lock lock(mutex_);
  const auto give_turn = [&](const void* key) {
    const loop::Task turn = take_turn(key);
    lock.unlock();
    loop::contain(turn);
    lock.lock();
  };
  while (!stopping_) {
    const double now = monotonic_now();
    if (next_wake() > now) {
      wakes_at_ = next_wake();
      wake_.wait_for(lock, std::chrono::duration<double>(std::min(wakes_at_ - now, kLongestWait)));
      wakes_at_ = 0;
    } else if (next_reading() <= now) {
      lock.unlock();
      std::uint64_t reading = 0;
      loop::contain([&] { reading = odometer_.read(); });
      lock.lock();
      reading_ = std::max(reading_, reading);
      read_at_ = now;
      while (!by_reading_.empty() && by_reading_.begin()->first < reading_)
        give_turn(by_reading_.begin()->second);
    } else {
      give_turn(by_time_.begin()->second);
    }
  }
}

}  // namespace sbx::limits
