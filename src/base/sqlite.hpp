// An SQLite file that several processes share.
//
//   Transaction writing = SBX_TRY(db.begin());
//   SBX_TRY(db.run("INSERT INTO pets VALUES (?, ?)", {name, Blob{photo}}));
//   SBX_TRY(writing.commit());
//   Rows rows = SBX_TRY(db.query("SELECT name FROM pets WHERE age > ?", {age}));
//   while (SBX_TRY(rows.next())) names.emplace_back(rows.text(0));
//
// A Database, with its Rows and its Transaction, is for one thread at a time, and must outlive
// them.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "base/result.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace sbx {

struct Blob {
  std::string_view bytes;
};

// What a `?` stands for. An empty optional is NULL.
struct SqlValue {
  SqlValue(std::nullopt_t /*null*/) {}
  template <std::integral Integer>
  SqlValue(Integer number) : value(static_cast<std::int64_t>(number)) {}
  SqlValue(double number) : value(number) {}
  SqlValue(std::string_view text) : value(text) {}
  SqlValue(const std::string& text) : value(std::string_view(text)) {}
  SqlValue(const char* text) : value(std::string_view(text)) {}
  SqlValue(Blob blob) : value(blob) {}
  template <class T>
  SqlValue(const std::optional<T>& maybe) {
    if (maybe) value = SqlValue(*maybe).value;
  }

  std::variant<std::monostate, std::int64_t, double, std::string_view, Blob> value;
};

class Rows {
 public:
  // Moves to the next row; false at the end.
  Result<bool> next();
  [[nodiscard]] bool is_null(int column) const;
  [[nodiscard]] std::int64_t integer(int column) const;
  [[nodiscard]] double real(int column) const;
  // Text or a blob. Valid until the next row.
  [[nodiscard]] std::string_view text(int column) const;

 private:
  friend class Database;
  struct Reset {
    void operator()(sqlite3_stmt* statement) const;
  };
  std::unique_ptr<sqlite3_stmt, Reset> statement_;
};

// Rolls back unless committed.
class Transaction {
 public:
  Status commit();

 private:
  friend class Database;
  struct Rollback {
    void operator()(sqlite3* connection) const;
  };
  std::unique_ptr<sqlite3, Rollback> connection_;
};

class Database {
 public:
  // Makes the file, mode 0600, by running `schema` if it is new. One whose version is above
  // `version` is Unsupported, and left untouched. A commit is on disk when it returns.
  static Result<Database> open(const std::string& path, int version, const char* schema);

  // Statements are compiled once and kept, so one text cannot have two Rows at a time.
  Result<Rows> query(std::string_view sql, std::initializer_list<SqlValue> values = {});
  // Returns how many rows it changed.
  Result<std::int64_t> run(std::string_view sql, std::initializer_list<SqlValue> values = {});
  // Takes the write lock at once, so that what is read inside stays true. Busy after a minute.
  Result<Transaction> begin();

 private:
  struct Close {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };
  Result<std::int64_t> stored_version();
  Status use_write_ahead_log();

  std::unique_ptr<sqlite3, Close> connection_;
  std::map<std::string, std::unique_ptr<sqlite3_stmt, Close>, std::less<>> statements_;
};

}  // namespace sbx
