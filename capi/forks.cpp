// What happens when the host forks. It is arranged as the library loads, so that no fork can come
// between a first use and the arranging.
#include "base/forks.hpp"

#include <pthread.h>

#include "base/sqlite_forks.hpp"
#include "handles.hpp"

namespace sbx::capi {
namespace {

unsigned generation = 0;

// SQLite first: that wait is the longer, and commands run on meanwhile.
void before_fork() {
  hold_sqlite_for_fork();
  hold_descriptors_for_fork();
}

template <bool kInChild>
void after_fork() {
  const int saved = errno;
  if (kInChild) ++generation;
  release_descriptors_after_fork(kInChild);
  release_sqlite_after_fork(kInChild);
  errno = saved;
}

[[gnu::constructor]] void prepare_for_forks() {
  start_marking_descriptors();
  ::pthread_atfork(before_fork, after_fork<false>, after_fork<true>);
}

}  // namespace

unsigned fork_generation() { return generation; }

}  // namespace sbx::capi
