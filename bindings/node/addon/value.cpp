#include "value.hpp"

#include <cerrno>
#include <new>

namespace sbx::node {

Failure Failure::from(const sbx_error* error) {
  return {sbx_error_code(error), sbx_error_message(error), sbx_error_errno(error),
          sbx_error_step(error)};
}

Failure Failure::current() {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const std::bad_alloc&) {
    return {SBX_SYSTEM, "out of memory", ENOMEM};
  } catch (const std::exception& error) {
    return {SBX_INTERNAL, error.what()};
  }
}

void check(napi_status status) {
  if (status != napi_ok) {
    throw Failure{SBX_INTERNAL, "Node-API failed with status " + std::to_string(status)};
  }
}

Value Value::undefined(napi_env env) {
  napi_value value = nullptr;
  check(napi_get_undefined(env, &value));
  return {env, value};
}

Value Value::object(napi_env env) {
  napi_value value = nullptr;
  check(napi_create_object(env, &value));
  return {env, value};
}

Value Value::of(napi_env env, double number) {
  napi_value value = nullptr;
  check(napi_create_double(env, number, &value));
  return {env, value};
}

Value Value::of(napi_env env, std::string_view text) {
  napi_value value = nullptr;
  check(napi_create_string_utf8(env, text.empty() ? "" : text.data(), text.size(), &value));
  return {env, value};
}

Value Value::buffer(napi_env env, std::string_view bytes) {
  napi_value value = nullptr;
  if (napi_create_buffer_copy(env, bytes.size(), bytes.empty() ? "" : bytes.data(), nullptr,
                              &value) != napi_ok) {
    throw Failure{SBX_SYSTEM, std::to_string(bytes.size()) + " bytes do not fit in a Buffer",
                  ENOMEM};
  }
  return {env, value};
}

Value Value::failure(napi_env env, const Failure& failure) {
  // A pending exception would fail every call below, and the failure says the same.
  napi_value pending = nullptr;
  check(napi_get_and_clear_last_exception(env, &pending));
  const Value record = object(env);
  record.set("code", failure.code);
  record.set("message", failure.message);
  record.set("errno", failure.number);
  record.set("step", failure.step);
  return record;
}

napi_valuetype Value::type() const {
  napi_valuetype type = napi_undefined;
  check(napi_typeof(env_, value_, &type));
  return type;
}

bool Value::absent() const { return type() == napi_undefined; }

double Value::number() const {
  double number = 0;
  check(napi_get_value_double(env_, value_, &number));
  return number;
}

uint64_t Value::count() const {
  const double value = number();
  if (!(value >= 0)) throw Failure{SBX_INVALID_ARGUMENT, "a count cannot be negative"};
  return value >= 0x1p64 ? SBX_NO_LIMIT : static_cast<uint64_t>(value);
}

std::string_view Value::bytes() const {
  void* data = nullptr;
  size_t size = 0;
  check(napi_get_buffer_info(env_, value_, &data, &size));
  return size == 0 ? std::string_view("") : std::string_view(static_cast<char*>(data), size);
}

std::string Value::text() const {
  std::string text;
  if (type() == napi_string) {
    size_t size = 0;
    check(napi_get_value_string_utf8(env_, value_, nullptr, 0, &size));
    text.resize(size);
    check(napi_get_value_string_utf8(env_, value_, text.data(), size + 1, &size));
  } else {
    text = bytes();
  }
  if (text.find('\0') != std::string::npos) {
    throw Failure{SBX_INVALID_ARGUMENT, "a command, name or path cannot hold a NUL character"};
  }
  return text;
}

std::optional<std::string> Value::optional_text() const {
  return absent() ? std::nullopt : std::optional(text());
}

std::vector<std::string> Value::texts() const {
  uint32_t size = 0;
  check(napi_get_array_length(env_, value_, &size));
  std::vector<std::string> texts;
  texts.reserve(size);
  for (uint32_t index = 0; index < size; ++index) {
    napi_value element = nullptr;
    check(napi_get_element(env_, value_, index, &element));
    texts.push_back(Value(env_, element).text());
  }
  return texts;
}

Value Value::operator[](const char* key) const {
  napi_value value = nullptr;
  check(napi_get_named_property(env_, value_, key, &value));
  return {env_, value};
}

void Value::set(const char* key, Value value) const {
  check(napi_set_named_property(env_, value_, key, value.raw()));
}

}  // namespace sbx::node
