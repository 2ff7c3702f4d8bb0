#include "loop/workers.hpp"

#include <algorithm>

#include "base/thread.hpp"

namespace sbx::loop {

Status Workers::post(Task task, const std::string& tenant) {
  {
    const std::lock_guard lock(mutex_);
    if (stopped_) return runtime_closed();
    if (threads_.empty()) SBX_TRY(add_thread());
    auto lane = std::ranges::find(lanes_, tenant, &Lane::tenant);
    if (lane == lanes_.end()) lane = lanes_.insert(lane, Lane{tenant});
    lane->waiting.push_back({std::move(task), ++posts_});
    start_next();
    // Failing that, the task waits for one of the threads that there are.
    if (running_ > threads_.size()) (void)add_thread();
  }
  wake_.notify_one();
  return {};
}

void Workers::stop() {
  std::vector<std::thread> threads;
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    threads.swap(threads_);
    if (retired_.joinable()) threads.push_back(std::move(retired_));
  }
  wake_.notify_all();
  for (std::thread& thread : threads) thread.join();
}

Status Workers::add_thread() {
  threads_.reserve(usual_ + spare_);
  threads_.push_back(SBX_TRY(start_thread(name_, [this] { work(); })));
  return {};
}

// One is enough: neither a post nor the end of a task makes room for two.
void Workers::start_next() {
  const auto nobodys = std::ranges::find_if(
      lanes_, [](const Lane& lane) { return lane.tenant.empty() && !lane.waiting.empty(); });
  const std::uint64_t latest = nobodys == lanes_.end() ? posts_ : nobodys->waiting.front().number;
  auto next = lanes_.end();
  for (auto lane = lanes_.begin(); lane != lanes_.end(); ++lane) {
    if (lane->waiting.empty() || lane->waiting.front().number > latest) continue;
    const bool may_have_spare = lane->running == 0 || lane->tenant.empty();
    if (running_ >= usual_ + (may_have_spare ? spare_ : 0)) continue;
    if (next == lanes_.end() || lane->running < next->running) next = lane;
  }
  if (next == lanes_.end()) return;
  started_.emplace_back(std::move(next->waiting.front().task), next);
  next->waiting.pop_front();
  ++next->running;
  ++running_;
}

void Workers::finish(Lanes::iterator lane) {
  --running_;
  if (--lane->running == 0 && lane->waiting.empty()) {
    lanes_.erase(lane);
  } else {
    lanes_.splice(lanes_.end(), lanes_, lane);
  }
  start_next();
}

// No thread can join itself, so each that ends is given the one before it.
std::thread Workers::retire() {
  const auto own = std::ranges::find(threads_, std::this_thread::get_id(), &std::thread::get_id);
  std::thread earlier = std::exchange(retired_, std::move(*own));
  threads_.erase(own);
  return earlier;
}

void Workers::work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    wake_.wait(lock, [this] { return stopped_ || !started_.empty() || threads_.size() > usual_; });
    if (started_.empty()) break;
    auto [task, lane] = std::move(started_.front());
    started_.pop_front();
    lock.unlock();
    contain(task);
    task = nullptr;  // what it holds may post as it goes
    lock.lock();
    contain([this, ended = lane] { finish(ended); });
  }
  if (stopped_) return;
  std::thread earlier = retire();
  lock.unlock();
  if (earlier.joinable()) earlier.join();
}

void offload(Loop& loop, Workers& workers, std::function<Status()> work,
             std::function<void(Status)> done, const std::string& tenant) {
  // Both are dropped on the loop, since they may hold what belongs to it.
  using Parts = std::pair<std::function<Status()>, std::function<void(Status)>>;
  auto parts = std::make_shared<Parts>(std::move(work), std::move(done));
  const auto finish = [&loop, parts](const Status& status) {
    loop.post([parts, status] { std::exchange(*parts, {}).second(status); });
  };
  const auto run = [parts, finish] {
    Status status = Error{Code::Internal, "out of memory, or a fault in the library"};
    contain([&] { status = parts->first(); });
    finish(status);
  };
  if (const Status posted = workers.post(run, tenant); !posted) finish(posted);
}

}  // namespace sbx::loop
