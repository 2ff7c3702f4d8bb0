// The addon carries calls and events between JavaScript and the C ABI, and holds no rule of its
// own. It may include <sandbox/sandbox.h>, Node-API and libuv, and nothing from src/.
//
// This file: JavaScript values, and the failures that converting them and calling the library give.
#pragma once

#include <node_api.h>
#include <sandbox/sandbox.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sbx::node {

// Thrown inside the addon only. Each entry point turns it into a JavaScript value.
struct Failure {
  sbx_code code = SBX_INTERNAL;
  std::string message;
  int number = 0;
  std::string step;

  static Failure from(const sbx_error* error);
  // Describes the exception being handled.
  static Failure current();
};

void check(napi_status status);

// Calls a function of the C ABI, supplying its last argument, and throws its failure.
template <class Function, class... Arguments>
void call_abi(Function function, Arguments... arguments) {
  sbx_error* raw = nullptr;
  const sbx_code code = function(arguments..., &raw);
  const std::unique_ptr<sbx_error, decltype(&sbx_error_free)> error(raw, sbx_error_free);
  if (code != SBX_OK) throw error ? Failure::from(raw) : Failure{code, "the call failed"};
}

struct EventFree {
  void operator()(sbx_event* event) const { sbx_event_free(event); }
};
using Event = std::unique_ptr<sbx_event, EventFree>;

// Valid within the handle scope that made it.
class Value {
 public:
  Value(napi_env env, napi_value value) : env_(env), value_(value) {}

  static Value undefined(napi_env env);
  static Value object(napi_env env);
  static Value of(napi_env env, double number);
  static Value of(napi_env env, std::string_view text);
  static Value buffer(napi_env env, std::string_view bytes);
  static Value failure(napi_env env, const Failure& failure);

  napi_env env() const { return env_; }
  napi_value raw() const { return value_; }

  bool absent() const;
  double number() const;
  // Infinity gives SBX_NO_LIMIT.
  uint64_t count() const;
  // The memory of a Uint8Array, with a pointer that is never null.
  std::string_view bytes() const;
  // A string or a Uint8Array. One with a NUL is refused, because C would cut it short there.
  std::string text() const;
  std::optional<std::string> optional_text() const;
  std::vector<std::string> texts() const;

  Value operator[](const char* key) const;
  void set(const char* key, Value value) const;
  void set(const char* key, double number) const { set(key, of(env_, number)); }
  void set(const char* key, std::string_view text) const { set(key, of(env_, text)); }

 private:
  napi_valuetype type() const;

  napi_env env_;
  napi_value value_;
};

}  // namespace sbx::node
