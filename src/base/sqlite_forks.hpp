// Lets a child that the host forks use SQLite afresh, on the same files as its parent.
//
// SQLite keeps one record for each file in a process, of its locks and its shared memory. A child
// inherits the records but not the locks, so it would wait for a writer that it does not have, or
// write without a lock. So a fork waits until no thread is in a call of ours, and the child closes
// the inherited connections' files, which drops the records and changes nothing on disk.
#pragma once

#include "base/forks.hpp"

struct sqlite3;

namespace sbx {

// Share it during each call that may open, lock or close a database's files.
ForkLock& sqlite_fork_lock();
// Under that lock, as a connection opens and before it closes.
void remember_connection(sqlite3* connection);
void forget_connection(sqlite3* connection);
// False in a child whose fork gave up waiting. SQLite must not be used there.
bool sqlite_is_usable();

// For pthread_atfork.
void hold_sqlite_for_fork();
void release_sqlite_after_fork(bool in_child);

}  // namespace sbx
