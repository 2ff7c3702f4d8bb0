#include "loop/workers.hpp"

#include "base/thread.hpp"

namespace sbx::loop {

Status Workers::post(Task task) {
  {
    const std::lock_guard lock(mutex_);
    if (stopped_) return runtime_closed();
    if (tasks_.size() >= idle_ && threads_.size() < most_) {
      auto thread = start_thread(name_, [this] { work(); });
      if (thread) threads_.push_back(thread.take());
      if (threads_.empty()) return thread.error();
    }
    tasks_.push_back(std::move(task));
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
  }
  wake_.notify_all();
  for (std::thread& thread : threads) thread.join();
}

void Workers::work() {
  for (;;) {
    Task task;
    {
      std::unique_lock lock(mutex_);
      ++idle_;
      wake_.wait(lock, [this] { return stopped_ || !tasks_.empty(); });
      --idle_;
      if (tasks_.empty()) return;
      task = std::move(tasks_.front());
      tasks_.pop_front();
    }
    contain(task);
  }
}

void offload(Loop& loop, Workers& workers, std::function<Status()> work,
             std::function<void(Status)> done) {
  // Both are dropped on the loop, since they may hold what belongs to it.
  using Parts = std::pair<std::function<Status()>, std::function<void(Status)>>;
  auto parts = std::make_shared<Parts>(std::move(work), std::move(done));
  const auto finish = [&loop, parts](const Status& status) {
    loop.post([parts, status] { std::exchange(*parts, {}).second(status); });
  };
  const Status posted = workers.post([parts, finish] {
    Status status = Error{Code::Internal, "out of memory, or a fault in the library"};
    contain([&] { status = parts->first(); });
    finish(status);
  });
  if (!posted) finish(posted);
}

}  // namespace sbx::loop
