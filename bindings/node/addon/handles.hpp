// The library's handles as JavaScript values. The garbage collector frees them, and so does the end
// of the thread that owns them.
#pragma once

#include <memory>
#include <variant>

#include "value.hpp"

namespace sbx::node {

// Shared, so that a job on another thread can outlive the JavaScript value.
using Handle = std::variant<std::shared_ptr<sbx_runtime>, std::shared_ptr<sbx_sandbox>,
                            std::shared_ptr<sbx_process>, std::shared_ptr<sbx_session>,
                            std::shared_ptr<sbx_follower>, std::shared_ptr<sbx_writer>>;

inline Handle own(sbx_runtime* raw) { return std::shared_ptr<sbx_runtime>(raw, sbx_runtime_free); }
inline Handle own(sbx_sandbox* raw) { return std::shared_ptr<sbx_sandbox>(raw, sbx_sandbox_free); }
inline Handle own(sbx_process* raw) { return std::shared_ptr<sbx_process>(raw, sbx_process_free); }
inline Handle own(sbx_session* raw) { return std::shared_ptr<sbx_session>(raw, sbx_session_free); }
inline Handle own(sbx_follower* raw) {
  return std::shared_ptr<sbx_follower>(raw, sbx_follower_free);
}
inline Handle own(sbx_writer* raw) { return std::shared_ptr<sbx_writer>(raw, sbx_writer_free); }

inline Value wrap(napi_env env, Handle handle) {
  auto* held = new Handle(std::move(handle));
  const auto finalize = [](napi_env, void* data, void*) { delete static_cast<Handle*>(data); };
  napi_value value = nullptr;
  const napi_status status = napi_create_external(env, held, finalize, nullptr, &value);
  if (status != napi_ok) delete held;
  check(status);
  return {env, value};
}

template <class T>
const std::shared_ptr<T>& unwrap(Value value) {
  void* data = nullptr;
  check(napi_get_value_external(value.env(), value.raw(), &data));
  return std::get<std::shared_ptr<T>>(*static_cast<Handle*>(data));
}

}  // namespace sbx::node
