#include "base/sqlite.hpp"

#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <shared_mutex>

#include "base/clock.hpp"
#include "base/sqlite_forks.hpp"

namespace sbx {
namespace {

constexpr int kLockPatienceSeconds = 60;

Error sqlite_error(sqlite3* connection) {
  const char* file = sqlite3_db_filename(connection, "main");
  Error error{Code::System, sqlite3_errmsg(connection), 0, "sqlite"};
  switch (sqlite3_errcode(connection) & 0xff) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      error.code = Code::Corrupt;
      break;
    case SQLITE_BUSY:
      error.code = Code::Busy;
      break;
    case SQLITE_FULL:
      error.number = ENOSPC;
      break;
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
      error.number = sqlite3_system_errno(connection);
      break;
    default:
      break;
  }
  return error.within(file != nullptr ? file : "database");
}

// SQLite's busy handler. The host may fork while it sleeps.
int wait_for_database_lock(void* /*unused*/, int tries) {
  constexpr int kLongestSleep = 32;  // milliseconds
  if (tries > kLockPatienceSeconds * 1000 / kLongestSleep) return 0;
  sqlite_fork_lock().unlock_shared();
  ::usleep(1000 * std::min(1 << std::min(tries, 8), kLongestSleep));
  sqlite_fork_lock().lock_shared();
  return 1;
}

// The connection is to be closed even if it failed to open.
int open_connection_to(const std::string& path, sqlite3*& connection) {
  const std::shared_lock no_fork(sqlite_fork_lock());
  const int opened = sqlite3_open_v2(path.c_str(), &connection,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  if (opened == SQLITE_OK) remember_connection(connection);
  return opened;
}

Status run_script(sqlite3* connection, const char* script) {
  const std::shared_lock no_fork(sqlite_fork_lock());
  if (sqlite3_exec(connection, script, nullptr, nullptr, nullptr) == SQLITE_OK) return {};
  return sqlite_error(connection);
}

int bind_value(sqlite3_stmt* statement, int index, const SqlValue& bound) {
  // A null pointer would bind NULL, and an empty view may hold one.
  const auto start = [](std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); };
  if (const auto* integer = std::get_if<std::int64_t>(&bound.value)) {
    return sqlite3_bind_int64(statement, index, *integer);
  }
  if (const auto* real = std::get_if<double>(&bound.value)) {
    return sqlite3_bind_double(statement, index, *real);
  }
  if (const auto* text = std::get_if<std::string_view>(&bound.value)) {
    return sqlite3_bind_text64(statement, index, start(*text), text->size(), SQLITE_TRANSIENT,
                               SQLITE_UTF8);
  }
  if (const auto* blob = std::get_if<Blob>(&bound.value)) {
    return sqlite3_bind_blob64(statement, index, start(blob->bytes), blob->bytes.size(),
                               SQLITE_TRANSIENT);
  }
  return sqlite3_bind_null(statement, index);
}

}  // namespace

void Rows::Reset::operator()(sqlite3_stmt* statement) const {
  const std::shared_lock no_fork(sqlite_fork_lock());
  sqlite3_reset(statement);
  sqlite3_clear_bindings(statement);
}

Result<bool> Rows::next() {
  const std::shared_lock no_fork(sqlite_fork_lock());
  const int outcome = sqlite3_step(statement_.get());
  if (outcome == SQLITE_ROW || outcome == SQLITE_DONE) return outcome == SQLITE_ROW;
  return sqlite_error(sqlite3_db_handle(statement_.get()));
}

bool Rows::is_null(int column) const {
  return sqlite3_column_type(statement_.get(), column) == SQLITE_NULL;
}

std::int64_t Rows::integer(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

double Rows::real(int column) const { return sqlite3_column_double(statement_.get(), column); }

std::string_view Rows::text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  if (bytes == nullptr) return "";
  return {bytes, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Transaction::Rollback::operator()(sqlite3* connection) const {
  const std::shared_lock no_fork(sqlite_fork_lock());
  sqlite3_exec(connection, "ROLLBACK", nullptr, nullptr, nullptr);
}

Status Transaction::commit() {
  SBX_TRY(run_script(connection_.get(), "COMMIT"));
  [[maybe_unused]] const sqlite3* committed = connection_.release();
  return {};
}

void Database::Close::operator()(sqlite3* connection) const {
  const std::shared_lock no_fork(sqlite_fork_lock());
  forget_connection(connection);
  sqlite3_close_v2(connection);
}

void Database::Close::operator()(sqlite3_stmt* statement) const {
  const std::shared_lock no_fork(sqlite_fork_lock());
  sqlite3_finalize(statement);
}

Result<Database> Database::open(const std::string& path, int version, const char* schema) {
  if (!sqlite_is_usable()) {
    return Error{Code::Unsupported,
                 "open " + path +
                     ": this process was forked while its parent was stuck in SQLite: fork again"};
  }
  // Not by open and close: closing any descriptor of a file drops the process's locks on it.
  if (::mknod(path.c_str(), S_IFREG | 0600, 0) < 0 && errno != EEXIST) {
    return system_error("create", path);
  }
  Database db;
  sqlite3* connection = nullptr;
  const int opened = open_connection_to(path, connection);
  db.connection_.reset(connection);
  if (opened != SQLITE_OK) return sqlite_error(connection).within("open " + path);
  sqlite3_busy_handler(connection, wait_for_database_lock, nullptr);

  const std::int64_t found = SBX_TRY(db.stored_version());
  if (found > version) {
    sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    return Error{Code::Unsupported, path + " has format version " + std::to_string(found) +
                                        ", and this release reads up to " +
                                        std::to_string(version) + ": upgrade statesandbox"};
  }
  SBX_TRY(db.use_write_ahead_log());
  SBX_TRY(run_script(connection, "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"));
  if (found == 0) {
    Transaction creating = SBX_TRY(db.begin());
    if (SBX_TRY(db.stored_version()) == 0) {
      SBX_TRY(run_script(connection, schema));
      SBX_TRY(run_script(connection, ("PRAGMA user_version = " + std::to_string(version)).c_str()));
    }
    SBX_TRY(creating.commit());
  }
  return db;
}

Result<std::int64_t> Database::stored_version() {
  Rows rows = SBX_TRY(query("PRAGMA user_version"));
  SBX_TRY(rows.next());
  return rows.integer(0);
}

// Two processes that switch a new file at once get SQLITE_BUSY without the usual wait.
Status Database::use_write_ahead_log() {
  const double deadline = monotonic_now() + kLockPatienceSeconds;
  for (;;) {
    Status switched = run_script(connection_.get(), "PRAGMA journal_mode = WAL");
    if (switched || switched.error().code != Code::Busy || monotonic_now() > deadline) {
      return switched;
    }
    sqlite3_sleep(2);
  }
}

Result<Rows> Database::query(std::string_view sql, std::initializer_list<SqlValue> values) {
  auto kept = statements_.find(sql);
  if (kept == statements_.end()) {
    std::shared_lock no_fork(sqlite_fork_lock());
    sqlite3_stmt* compiled = nullptr;
    if (sqlite3_prepare_v3(connection_.get(), sql.data(), static_cast<int>(sql.size()),
                           SQLITE_PREPARE_PERSISTENT, &compiled, nullptr) != SQLITE_OK) {
      return sqlite_error(connection_.get());
    }
    no_fork.unlock();
    kept = statements_.emplace(sql, std::unique_ptr<sqlite3_stmt, Close>(compiled)).first;
  }
  Rows rows;
  rows.statement_.reset(kept->second.get());
  int index = 0;
  for (const SqlValue& value : values) {
    if (bind_value(rows.statement_.get(), ++index, value) != SQLITE_OK) {
      return sqlite_error(connection_.get());
    }
  }
  return rows;
}

Result<std::int64_t> Database::run(std::string_view sql, std::initializer_list<SqlValue> values) {
  Rows rows = SBX_TRY(query(sql, values));
  while (SBX_TRY(rows.next())) {
  }
  return std::int64_t{sqlite3_changes(connection_.get())};
}

Result<Transaction> Database::begin() {
  SBX_TRY(run("BEGIN IMMEDIATE"));
  Transaction transaction;
  transaction.connection_.reset(connection_.get());
  return transaction;
}

}  // namespace sbx
