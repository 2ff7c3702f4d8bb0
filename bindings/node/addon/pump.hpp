// Delivers the events of a JavaScript thread's operations on that thread.
//
// Node's own loop watches the completion queue's descriptor, so there is no thread between the
// library and JavaScript. The watcher holds the loop open only while an operation is unfinished.
#pragma once

#include <uv.h>

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "value.hpp"

namespace sbx::node {

class Pump {
 public:
  // Makes the environment's pump, which calls `listener(tag, kind, event)`. It deletes itself when
  // the environment ends.
  static void install(Value listener);
  static Pump& of(napi_env env);

  // Calls a `_start` function, less its last two arguments, and gives the operation's tag.
  template <class Function, class... Arguments>
  uint64_t start(Function function, Arguments... arguments) {
    open();
    sbx_op* op = nullptr;
    call_abi(function, arguments..., &op);
    return add(Op(op));
  }
  void cancel(uint64_t tag);

 private:
  struct Free {
    void operator()(sbx_op* op) const { sbx_op_free(op); }
    void operator()(sbx_queue* queue) const { sbx_queue_free(queue); }
  };
  using Op = std::unique_ptr<sbx_op, Free>;

  explicit Pump(napi_env env) : env_(env) {}

  void open();
  uint64_t add(Op op);
  void drain() noexcept;
  void deliver(sbx_event* event);
  void stop();
  void destroy();

  napi_env env_;
  napi_ref listener_ = nullptr;
  napi_async_context context_ = nullptr;
  napi_async_cleanup_hook_handle cleanup_ = nullptr;
  std::unique_ptr<sbx_queue, Free> queue_;
  uv_poll_t watcher_{};  // initialised if and only if there is a queue
  std::unordered_map<uint64_t, Op> ops_;
  uint64_t last_tag_ = 0;
};

}  // namespace sbx::node
