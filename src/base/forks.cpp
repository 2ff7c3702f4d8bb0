#include "base/forks.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <ctime>

namespace sbx {
namespace {

// A thread that is stuck in open(), on a dead mount, must not stop the host from forking. The child
// then keeps, at worst, the one descriptor that was not yet marked.
constexpr int kDescriptorPatience = 1;
constexpr std::size_t kMarksPerWord = 64;

std::atomic<bool> marking = false;
ForkLock descriptors_lock;
// A bit for each number below 2^24. Only the pages that are used take memory.
std::array<std::atomic<std::uint64_t>, (1 << 24) / kMarksPerWord> marks;
std::atomic<std::size_t> words_used = 0;

thread_local int fork_delays = 0;
thread_local bool descriptors_taken = false;

bool is_markable(int fd) {
  return marking.load(std::memory_order_relaxed) && fd >= 0 && fd / kMarksPerWord < marks.size();
}

std::uint64_t mark_of(int fd) { return std::uint64_t{1} << (fd % kMarksPerWord); }

void close_marked_descriptors() {
  for (std::size_t word = 0; word < words_used; ++word) {
    for (std::uint64_t left = marks[word].exchange(0); left != 0; left &= left - 1)
      ::close(static_cast<int>(word * kMarksPerWord) + std::countr_zero(left));
  }
}

}  // namespace

bool ForkLock::take(int seconds) {
  timespec deadline{};
  ::clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += seconds;
  if (::pthread_rwlock_timedwrlock(&lock_, &deadline) != 0) return false;
  forker_ = ::pthread_self();
  return true;
}

void ForkLock::give_back(bool taken, bool in_child) {
  if (taken || in_child) forker_ = 0;
  if (taken) ::pthread_rwlock_unlock(&lock_);
  // It still counts the threads that waited for it, which the child does not have.
  if (in_child) lock_ = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

DelayForks::DelayForks() {
  if (!marking.load(std::memory_order_relaxed)) return;
  if (fork_delays++ == 0) descriptors_lock.lock_shared();
}

DelayForks::~DelayForks() {
  if (fork_delays == 0) return;
  if (--fork_delays == 0) descriptors_lock.unlock_shared();
}

void mark_descriptor(int fd) {
  if (!is_markable(fd)) return;
  const std::size_t word = fd / kMarksPerWord;
  for (std::size_t used = words_used.load(std::memory_order_relaxed); used <= word;) {
    if (words_used.compare_exchange_weak(used, word + 1)) break;
  }
  marks[word].fetch_or(mark_of(fd), std::memory_order_relaxed);
}

void unmark_descriptor(int fd) {
  if (is_markable(fd)) marks[fd / kMarksPerWord].fetch_and(~mark_of(fd), std::memory_order_relaxed);
}

void start_marking_descriptors() { marking = true; }

void hold_descriptors_for_fork() { descriptors_taken = descriptors_lock.take(kDescriptorPatience); }

void release_descriptors_after_fork(bool in_child) {
  if (in_child) {
    close_marked_descriptors();
    fork_delays = 0;  // a signal handler may have forked in the middle of one
  }
  descriptors_lock.give_back(descriptors_taken, in_child);
}

}  // namespace sbx
