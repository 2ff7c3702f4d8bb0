#include "limits/watcher.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "base/thread.hpp"

namespace sbx::limits {

Result<std::unique_ptr<Watcher>> Watcher::start() {
  std::unique_ptr<Watcher> self(new Watcher());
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
  surveyors_.stop();
}

void Watcher::schedule(const void* key, double seconds, Sampler sampler) {
  const double due = monotonic_now() + seconds;
  const std::lock_guard lock(mutex_);
  Turn& turn = turns_.try_emplace(key, Turn{due, {}}).first->second;
  turn = {std::min(turn.due, due), std::move(sampler)};
  if (due >= wakes_at_) return;
  wakes_at_ = due;
  wake_.notify_one();
}

void Watcher::run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const auto first =
        std::ranges::min_element(turns_, {}, [](const auto& turn) { return turn.second.due; });
    const double now = monotonic_now();
    if (first == turns_.end() || first->second.due > now) {
      wakes_at_ = first == turns_.end() ? now + 86400 : first->second.due;
      wake_.wait_for(lock, std::chrono::duration<double>(wakes_at_ - now));
      wakes_at_ = 0;
      continue;
    }
    auto turn = turns_.extract(first);
    lock.unlock();
    double again = 1;  // if it throws
    loop::contain([&] { again = turn.mapped().sampler(); });
    if (again >= 0) schedule(turn.key(), again, std::move(turn.mapped().sampler));
    lock.lock();
  }
}

}  // namespace sbx::limits
