#include "limits/crew.hpp"

#include <pthread.h>
#include <sys/syscall.h>

#include <algorithm>
#include <utility>

#include "base/clock.hpp"
#include "base/descriptor_room.hpp"
#include "base/fd.hpp"
#include "base/processes.hpp"
#include "base/thread.hpp"

namespace sbx::limits {
namespace {

constexpr std::chrono::milliseconds kLinger{300};
// A task holds its thread once it has computed for the first of these, or has taken the second. On
// a busy machine a quick task can take long too, and more threads would not help that one.
constexpr double kLongComputing = 0.005;
constexpr double kLongTaking = 0.5;
// Or once it has taken this long and waits in the kernel: for a lock of the sandbox's, or for the
// task that works in its place under Launcher::as_owner. It is for each thread that there is, since
// a slow disk makes them all wait.
constexpr double kLongWaiting = 0.01;

// Each task holds a few descriptors, which must fit in those that are kept back.
std::size_t most_members() { return std::clamp<std::size_t>(descriptor_limit() / 128, 4, 32); }

}  // namespace

double Crew::Member::spent() const {
  timespec time{};
  ::clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_nsec) / 1e9);
}

bool Crew::Member::waits_in_kernel() const {
  const auto line = read_file(AT_FDCWD, "/proc/self/task/" + std::to_string(id) + "/stat");
  const auto info = line ? parse_process_stat(*line) : std::nullopt;
  return info && info->state == 'D';
}

bool Crew::is_held(const Member& member) const {
  if (!member.began) return false;
  const double taken = monotonic_now() - *member.began;
  return taken > kLongTaking || member.spent() - member.spent_before > kLongComputing ||
         (taken > kLongWaiting * static_cast<double>(members_.size()) && member.waits_in_kernel());
}

Status Crew::start() {
  const std::lock_guard lock(mutex_);
  return add_member();
}

void Crew::stop() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  wake_.notify_all();
  left_.wait(lock, [this] { return members_.empty(); });
  lock.unlock();
  if (ended_.joinable()) ended_.join();
}

bool Crew::post(loop::Task task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  wake_.notify_one();
  return reinforce();
}

bool Crew::tend() {
  const std::lock_guard lock(mutex_);
  return reinforce();
}

bool Crew::reinforce() {
  const auto idle = std::ranges::count_if(members_, [](const Member& each) { return !each.began; });
  if (stopping_ || std::cmp_less_equal(tasks_.size(), idle)) return false;
  const auto held = [this](const Member& member) { return is_held(member); };
  if (members_.size() < most_members() && std::ranges::all_of(members_, held)) (void)add_member();
  return true;
}

Status Crew::add_member() {
  Members added(1);
  const auto member = added.begin();
  member->thread = SBX_TRY(start_thread(name_, [this, member] { work(member); }));
  members_.splice(members_.end(), added);
  return {};
}

void Crew::work(Members::iterator self) {
  std::unique_lock lock(mutex_);
  ::pthread_getcpuclockid(::pthread_self(), &self->clock);
  self->id = static_cast<pid_t>(::syscall(SYS_gettid));
  const bool stays = self == members_.begin();
  const auto called = [this] { return stopping_ || !tasks_.empty(); };
  for (;;) {
    stays ? wake_.wait(lock, called) : void(wake_.wait_for(lock, kLinger, called));
    if (tasks_.empty()) break;
    loop::Task task = std::move(tasks_.front());
    tasks_.pop_front();
    self->began = monotonic_now();
    self->spent_before = self->spent();
    lock.unlock();
    loop::contain(task);
    task = nullptr;
    lock.lock();
    self->began.reset();
  }
  std::thread earlier = std::exchange(ended_, std::move(self->thread));
  members_.erase(self);
  left_.notify_one();
  lock.unlock();
  if (earlier.joinable()) earlier.join();
}

}  // namespace sbx::limits
