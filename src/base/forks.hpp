// Keeps the library's descriptors out of a child that the host forks, at whatever moment.
//
// Every open descriptor of the library's is marked, and a child closes the marked ones before
// fork() returns in it. A fork waits while another thread is between making a descriptor and
// marking it, or between unmarking and closing it. vfork and posix_spawn run none of this, and need
// none: every descriptor is close-on-exec.
#pragma once

#include <pthread.h>

#include <atomic>

namespace sbx {

// Any number of threads share it, through std::shared_lock, for work that a fork must not cut in
// two. A thread that has it must not take it again: a waiting fork goes ahead of newcomers.
class ForkLock {
 public:
  // The forking thread already has it, if one of the host's own fork handlers calls the library.
  void lock_shared() {
    if (forker_ != ::pthread_self()) ::pthread_rwlock_rdlock(&lock_);
  }
  void unlock_shared() {
    if (forker_ != ::pthread_self()) ::pthread_rwlock_unlock(&lock_);
  }

  // For the forking thread. False if some thread still shared it after that long.
  [[nodiscard]] bool take(int seconds);
  // Afterwards, in both processes, with what `take` said.
  void give_back(bool taken, bool in_child);

 private:
  pthread_rwlock_t lock_ = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
  std::atomic<pthread_t> forker_ = 0;
};

// While one lasts, a fork by another thread waits, for a second at the most. They may nest. Hold
// one around the making of a descriptor, around a call that opens and closes one of its own, as
// many of the C library's do, and around a slow first use of a function's static, which a child
// would find for ever half made. Wait for no other thread meanwhile.
class DelayForks {
 public:
  DelayForks();
  DelayForks(const DelayForks&) = delete;
  DelayForks& operator=(const DelayForks&) = delete;
  ~DelayForks();
};

// Fd does these for its own. Call them only for a descriptor that another library opens for us,
// under the DelayForks that covers its opening or closing. Both ignore -1.
void mark_descriptor(int fd);
void unmark_descriptor(int fd);

// Until this is called, the above do nothing. The helper never calls it: its forks are its own.
void start_marking_descriptors();
// For pthread_atfork.
void hold_descriptors_for_fork();
void release_descriptors_after_fork(bool in_child);

}  // namespace sbx
