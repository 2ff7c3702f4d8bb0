#include "pump.hpp"

#include "records.hpp"

namespace sbx::node {
namespace {

// The descriptor stays readable, so the rest come on the loop's next turn, after timers and
// sockets.
constexpr int kEventsPerTurn = 32;

uv_handle_t* as_handle(uv_poll_t* watcher) { return reinterpret_cast<uv_handle_t*>(watcher); }

void check_uv(int status) {
  if (status < 0) {
    throw Failure{SBX_SYSTEM, std::string("cannot watch for events: ") + uv_strerror(status),
                  -status};
  }
}

}  // namespace

void Pump::install(Value listener) {
  napi_env env = listener.env();
  std::unique_ptr<Pump> pump(new Pump(env));
  check(napi_create_reference(env, listener.raw(), 1, &pump->listener_));
  check(
      napi_async_init(env, listener.raw(), Value::of(env, "statesandbox").raw(), &pump->context_));
  const auto stop = [](napi_async_cleanup_hook_handle, void* self) {
    static_cast<Pump*>(self)->stop();
  };
  check(napi_add_async_cleanup_hook(env, stop, pump.get(), &pump->cleanup_));
  check(napi_set_instance_data(env, pump.release(), nullptr, nullptr));
}

Pump& Pump::of(napi_env env) {
  void* pump = nullptr;
  check(napi_get_instance_data(env, &pump));
  if (!pump) throw Failure{SBX_CLOSED, "this thread is ending"};
  return *static_cast<Pump*>(pump);
}

// On first use, so that loading the module costs no descriptor, and a failure can be tried again.
void Pump::open() {
  if (queue_) return;
  uv_loop_t* loop = nullptr;
  check(napi_get_uv_event_loop(env_, &loop));
  sbx_queue* raw = nullptr;
  call_abi(sbx_queue_new, &raw);
  std::unique_ptr<sbx_queue, Free> queue(raw);
  check_uv(uv_poll_init(loop, &watcher_, sbx_queue_fd(raw)));
  queue_ = std::move(queue);
  watcher_.data = this;
  uv_unref(as_handle(&watcher_));
  check_uv(uv_poll_start(&watcher_, UV_READABLE, [](uv_poll_t* watcher, int, int) {
    static_cast<Pump*>(watcher->data)->drain();
  }));
}

uint64_t Pump::add(Op op) {
  const uint64_t tag = ++last_tag_;
  call_abi(sbx_queue_add, queue_.get(), op.get(), tag);
  ops_.emplace(tag, std::move(op));
  uv_ref(as_handle(&watcher_));
  return tag;
}

void Pump::cancel(uint64_t tag) {
  if (const auto found = ops_.find(tag); found != ops_.end()) sbx_op_cancel(found->second.get());
}

void Pump::drain() noexcept {
  for (int count = 0; count < kEventsPerTurn; ++count) {
    sbx_event* raw = nullptr;
    if (sbx_queue_next(queue_.get(), 0, &raw, nullptr) != SBX_OK) break;
    const Event event(raw);
    if (event->kind == SBX_EVENT_DONE) ops_.erase(event->tag);
    napi_handle_scope scope = nullptr;
    if (napi_open_handle_scope(env_, &scope) != napi_ok) break;
    try {
      deliver(raw);
    } catch (...) {  // NOLINT(bugprone-empty-catch)
      // Only a worker that is being terminated refuses the call, and then nobody is listening.
    }
    napi_close_handle_scope(env_, scope);
  }
  if (ops_.empty()) uv_unref(as_handle(&watcher_));
}

void Pump::deliver(sbx_event* event) {
  napi_value record = nullptr;
  try {
    record = event_record(env_, event).raw();
  } catch (...) {
    record = failure_record(env_, Failure::current()).raw();
  }
  napi_value listener = nullptr;
  check(napi_get_reference_value(env_, listener_, &listener));
  const napi_value arguments[] = {Value::of(env_, static_cast<double>(event->tag)).raw(),
                                  Value::of(env_, event->kind).raw(), record};
  if (napi_make_callback(env_, context_, listener, listener, std::size(arguments), arguments,
                         nullptr) == napi_ok) {
    return;
  }
  // Left pending, the exception would fail every later call on this thread.
  napi_value exception = nullptr;
  check(napi_get_and_clear_last_exception(env_, &exception));
  if (!Value(env_, exception).absent()) check(napi_fatal_exception(env_, exception));
}

void Pump::stop() {
  napi_set_instance_data(env_, nullptr, nullptr, nullptr);
  ops_.clear();
  if (!queue_) return destroy();
  uv_close(as_handle(&watcher_),
           [](uv_handle_t* watcher) { static_cast<Pump*>(watcher->data)->destroy(); });
}

void Pump::destroy() {
  napi_async_destroy(env_, context_);
  napi_delete_reference(env_, listener_);
  napi_async_cleanup_hook_handle cleanup = cleanup_;
  delete this;
  napi_remove_async_cleanup_hook(cleanup);
}

}  // namespace sbx::node
