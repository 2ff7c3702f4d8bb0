#include "limits/crew.hpp"

#include <algorithm>
#include <utility>

#include "base/descriptor_room.hpp"
#include "base/thread.hpp"

namespace sbx::limits {
namespace {

constexpr std::chrono::milliseconds kLinger{300};

// Each look holds a few descriptors, which must fit in those that are kept back.
std::size_t most_threads() { return std::clamp<std::size_t>(descriptor_limit() / 128, 4, 64); }

}  // namespace

Crew::~Crew() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  wake_.notify_all();
  left_.wait(lock, [this] { return threads_.empty(); });
  lock.unlock();
  if (ended_.joinable()) ended_.join();
}

Status Crew::start() {
  const std::lock_guard lock(mutex_);
  return add_thread(true);
}

void Crew::post(loop::Task task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  if (tasks_.size() > idle_ && threads_.size() < most_threads()) (void)add_thread(false);
  wake_.notify_one();
}

Status Crew::add_thread(bool stays) {
  std::list<std::thread> added(1);
  added.front() = SBX_TRY(start_thread("sbx-look", [this, stays] { work(stays); }));
  threads_.splice(threads_.end(), added);
  ++idle_;
  return {};
}

void Crew::work(bool stays) {
  std::unique_lock lock(mutex_);
  const auto called = [this] { return stopping_ || !tasks_.empty(); };
  for (;;) {
    stays ? wake_.wait(lock, called) : void(wake_.wait_for(lock, kLinger, called));
    --idle_;
    if (tasks_.empty()) break;
    loop::Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    loop::contain(task);
    task = nullptr;
    lock.lock();
    ++idle_;
  }
  const auto own = std::ranges::find(threads_, std::this_thread::get_id(),
                                     [](const std::thread& thread) { return thread.get_id(); });
  std::thread earlier = std::exchange(ended_, std::move(*own));
  threads_.erase(own);
  left_.notify_one();
  lock.unlock();
  if (earlier.joinable()) earlier.join();
}

}  // namespace sbx::limits
