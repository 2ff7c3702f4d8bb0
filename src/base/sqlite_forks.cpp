#include "base/sqlite_forks.hpp"

#include <sched.h>
#include <sqlite3.h>

#include <array>
#include <mutex>
#include <set>

#include "base/clock.hpp"

namespace sbx {
namespace {

// Longer than a commit takes on a busy disk. Waiting for a database's lock is not part of a call.
constexpr int kCallPatience = 30;
// The host's own threads may be in SQLite too, and it is these that they share with ours.
constexpr std::array kProcessMutexes{SQLITE_MUTEX_STATIC_PRNG, SQLITE_MUTEX_STATIC_MAIN,
                                     SQLITE_MUTEX_STATIC_VFS1, SQLITE_MUTEX_STATIC_LRU,
                                     SQLITE_MUTEX_STATIC_PMEM, SQLITE_MUTEX_STATIC_MEM};

ForkLock calls_lock;
std::mutex connections_mutex;
std::set<sqlite3*>* open_connections = nullptr;  // never freed: threads may outlive static objects
bool cut_by_fork = false;

thread_local bool calls_taken = false;
thread_local bool mutexes_taken = false;

void leave_mutexes(std::size_t count) {
  while (count > 0) sqlite3_mutex_leave(sqlite3_mutex_alloc(kProcessMutexes.at(--count)));
}

// All or none, since SQLite does not promise an order among them.
bool enter_mutexes() {
  for (const double deadline = monotonic_now() + kCallPatience; monotonic_now() < deadline;) {
    std::size_t count = 0;
    while (sqlite3_mutex_try(sqlite3_mutex_alloc(kProcessMutexes.at(count))) == SQLITE_OK) {
      if (++count == kProcessMutexes.size()) return true;
    }
    leave_mutexes(count);
    ::sched_yield();
  }
  return false;
}

// Not sqlite3_close, which would roll back the parent's transaction in the memory that they share.
void close_files_of(sqlite3* connection) {
  for (const int which : {SQLITE_FCNTL_JOURNAL_POINTER, SQLITE_FCNTL_FILE_POINTER}) {
    sqlite3_file* file = nullptr;
    sqlite3_file_control(connection, "main", which, static_cast<void*>(&file));
    if (file == nullptr || file->pMethods == nullptr) continue;
    if (which == SQLITE_FCNTL_FILE_POINTER && file->pMethods->iVersion >= 2)
      file->pMethods->xShmUnmap(file, 0);
    file->pMethods->xClose(file);
  }
}

}  // namespace

ForkLock& sqlite_fork_lock() { return calls_lock; }

void remember_connection(sqlite3* connection) {
  const std::lock_guard lock(connections_mutex);
  if (open_connections == nullptr) open_connections = new std::set<sqlite3*>();
  open_connections->insert(connection);
}

void forget_connection(sqlite3* connection) {
  const std::lock_guard lock(connections_mutex);
  if (open_connections != nullptr) open_connections->erase(connection);
}

bool sqlite_is_usable() { return !cut_by_fork; }

void hold_sqlite_for_fork() {
  calls_taken = calls_lock.take(kCallPatience);
  // Until the library has used SQLite, the host may still want to configure its mutexes.
  mutexes_taken = calls_taken && !cut_by_fork && open_connections != nullptr && enter_mutexes();
}

void release_sqlite_after_fork(bool in_child) {
  if (mutexes_taken) leave_mutexes(kProcessMutexes.size());
  if (in_child && mutexes_taken) {
    for (sqlite3* connection : *open_connections) close_files_of(connection);
    open_connections->clear();
  } else if (in_child) {
    cut_by_fork = !calls_taken || open_connections != nullptr;
  }
  calls_lock.give_back(calls_taken, in_child);
}

}  // namespace sbx
