// base owns what every layer needs: results, descriptors, text, JSON fields, hashes and SQLite.
// It includes no other folder.
#pragma once

#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>

namespace sbx {

// The values are those of the C ABI's sbx_code.
enum class Code : std::uint8_t {
  Internal = 1,
  System,
  InvalidArgument,
  NotFound,
  Unsupported,
  Closed,
  Busy,
  Timeout,
  Cancelled,
  Unauthenticated,
  Forbidden,
  QuotaExceeded,
  PolicyDenied,
  Corrupt,
};

struct Error {
  Code code = Code::Internal;
  std::string message;
  int number = 0;  // errno
  std::string step = {};

  // The same error, as "context: message".
  [[nodiscard]] Error within(std::string_view context) const;
};

// "step subject: No such file or directory". Pass `number` where building `subject` could change
// errno.
Error system_error(std::string_view step, std::string_view subject = {}, int number = errno);

inline Error invalid(std::string message) { return {Code::InvalidArgument, std::move(message)}; }
inline Error runtime_closed() { return {Code::Closed, "the runtime is closed"}; }

template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::move(value)) {}
  Result(Error error) : state_(std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  T take() { return std::move(**this); }
  [[nodiscard]] const Error& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, Error> state_;
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : state_(std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  void take() const {}
  [[nodiscard]] const Error& error() const { return std::get<1>(state_); }

 private:
  std::variant<std::monostate, Error> state_;
};

using Status = Result<void>;

// Turns a system call's -1 into an error.
inline Status check(long returned, std::string_view step, std::string_view subject = {}) {
  if (returned < 0) return system_error(step, subject);
  return {};
}

}  // namespace sbx

// The value of a Result, or else a return of its error from the enclosing function.
#define SBX_TRY(...)                          \
  ({                                          \
    auto sbx_tried = (__VA_ARGS__);           \
    if (!sbx_tried) return sbx_tried.error(); \
    sbx_tried.take();                         \
  })

// Lists a struct's members, in order, for the wire codec.
#define SBX_FIELDS(...)                           \
  auto fields() { return std::tie(__VA_ARGS__); } \
  auto fields() const { return std::tie(__VA_ARGS__); }
