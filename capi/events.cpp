// Errors, events, operations and queues.
#include "base/text.hpp"
#include "handles.hpp"

namespace sbx::capi {
namespace {

static_assert(static_cast<int>(Code::Internal) == SBX_INTERNAL &&
              static_cast<int>(Code::Corrupt) == SBX_CORRUPT);
static_assert(static_cast<int>(loop::Event::Kind::Progress) == SBX_EVENT_PROGRESS);
static_assert(static_cast<int>(loop::Stream::Err) == SBX_STDERR);

// `text` is storage, used only where the bytes will not do.
sbx_output view_output(const loop::Output& output, std::string& text) {
  const std::string_view data = output.data;
  if (output.total == data.size() && is_utf8(data))
    return {data.data(), data.size(), data.data(), data.size(), output.total};
  text = loop::text_of(output);
  return {data.data(), data.size(), text.c_str(), text.size(), output.total};
}

// The caller sees the base, and the rest is what it points into.
struct OwnedEvent : sbx_event, Origin {
  std::shared_ptr<Context> context;
  loop::Event event;
  sbx_error failure;
  sbx_result outcome{};
  std::string out_text;
  std::string err_text;
  std::string details;
  std::atomic<bool> taken = false;  // several threads may take at once

  void view_outcome(const loop::Outcome& from) {
    details = from.json.empty() ? "{}" : from.json;
    if (!from.denied.empty())
      details.insert(1, R"("denied":)" + dump_json(from.denied) + (details == "{}" ? "" : ","));
    const loop::Ending& ending = from.ending;
    outcome = {.struct_size = sizeof outcome,
               .reason = ending.reason.c_str(),
               .exit_code = ending.exit_code,
               .signal = ending.signal,
               .truncated = from.truncated || from.out.total > from.out.data.size() ||
                            from.err.total > from.err.data.size(),
               .restarted = from.restarted,
               .out = view_output(from.out, out_text),
               .err = view_output(from.err, err_text),
               .duration = ending.duration,
               .cpu_time = ending.cpu_time,
               .peak_memory = ending.peak_memory,
               .json = details.c_str()};
    result = &outcome;
  }
};

// Null unless the event delivers that kind of thing.
OwnedEvent* delivering(sbx_event* given, loop::Delivery::Kind kind) noexcept {
  auto* owned = static_cast<OwnedEvent*>(given);
  if (owned == nullptr || owned->inherited() || !owned->event.delivery) return nullptr;
  return owned->event.delivery->kind == kind ? owned : nullptr;
}

template <class Handle, class Fill>
Handle* take_delivery(sbx_event* given, loop::Delivery::Kind kind, Fill fill) noexcept {
  OwnedEvent* owned = delivering(given, kind);
  if (owned == nullptr) return nullptr;
  auto* handle = new (std::nothrow) Handle{*owned->context};
  if (handle == nullptr) return nullptr;
  fill(*handle, owned->event.delivery->object);
  if (!owned->taken.exchange(true)) owned->event.delivery->unwanted = nullptr;
  return handle;
}

}  // namespace

sbx_code report(Error failure, sbx_error** error) noexcept {
  const auto code = static_cast<sbx_code>(failure.code);
  if (error == nullptr) return code;
  loop::contain([&] { failure.message = to_utf8(failure.message); });
  *error = new (std::nothrow) sbx_error{std::move(failure)};
  return code;
}

sbx_event* make_event(loop::Event event, std::uint64_t tag, std::shared_ptr<Context> context) {
  auto owned = std::make_unique<OwnedEvent>();
  owned->context = std::move(context);
  const loop::Event& kept = owned->event = std::move(event);
  static_cast<sbx_event&>(*owned) = {.struct_size = sizeof(sbx_event),
                                     .tag = tag,
                                     .kind = static_cast<int>(kept.kind),
                                     .stream = static_cast<int>(kept.stream),
                                     .data = kept.data.c_str(),
                                     .size = kept.data.size(),
                                     .skipped = kept.skipped,
                                     .json = kept.json.empty() ? nullptr : kept.json.c_str()};
  // A forward has no handle: whoever has seen its port is the one to close it.
  if (kept.delivery && kept.delivery->kind == loop::Delivery::Kind::Forward)
    kept.delivery->unwanted = nullptr;
  if (kept.outcome) owned->view_outcome(*kept.outcome);
  if (kept.error) {
    owned->failure.error = *kept.error;
    owned->failure.error.message = to_utf8(kept.error->message);
    owned->error = &owned->failure;
  }
  return owned.release();
}

Result<sbx_op*> enter(const Context* handle, const runtime::Operation& operation,
                      const std::function<Status(const runtime::Call&)>& body) {
  SBX_TRY(usable(handle));
  auto op = std::make_unique<sbx_op>();
  op->context = std::make_shared<Context>(*handle);
  op->operation = SBX_TRY(handle->runtime->enter(handle->caller, operation, handle->sandbox, body));
  return op.release();
}

sbx_code start_closing(const Context* handle, const runtime::Operation& operation, sbx_op** op,
                       sbx_error** error,
                       const std::function<Status(const runtime::Call&)>& body) noexcept {
  return produce(op, error, [&]() -> Result<sbx_op*> {
    SBX_TRY(usable(handle));
    auto entered = enter(handle, operation, body);
    if (entered || (!handle->runtime->closing() && handle->sandbox->close_reason() == nullptr))
      return entered;
    // Something else is ending the sandbox, and may not have finished.
    auto joining = std::make_unique<sbx_op>();
    joining->context = std::make_shared<Context>(*handle);
    joining->operation = handle->runtime->join_closing(handle->sandbox);
    return joining.release();
  });
}

}  // namespace sbx::capi

using namespace sbx;
using namespace sbx::capi;

const char* sbx_version(void) { return SBX_VERSION; }

sbx_code sbx_error_code(const sbx_error* error) {
  return error == nullptr ? SBX_OK : static_cast<sbx_code>(error->error.code);
}
int sbx_error_errno(const sbx_error* error) { return error == nullptr ? 0 : error->error.number; }
const char* sbx_error_step(const sbx_error* error) {
  return error == nullptr ? "" : error->error.step.c_str();
}
const char* sbx_error_message(const sbx_error* error) {
  return error == nullptr ? "" : error->error.message.c_str();
}
void sbx_error_free(sbx_error* error) { delete error; }

sbx_sandbox* sbx_event_take_sandbox(sbx_event* event) {
  return take_delivery<sbx_sandbox>(
      event, loop::Delivery::Kind::Sandbox, [](sbx_sandbox& handle, const auto& object) {
        handle.sandbox = std::static_pointer_cast<runtime::Sandbox>(object);
      });
}

sbx_process* sbx_event_take_process(sbx_event* event) {
  return take_delivery<sbx_process>(event, loop::Delivery::Kind::Process,
                                    [](sbx_process& handle, const auto& object) {
                                      handle.job = std::static_pointer_cast<exec::Job>(object);
                                    });
}

sbx_session* sbx_event_take_session(sbx_event* event) {
  return take_delivery<sbx_session>(
      event, loop::Delivery::Kind::Session,
      [](sbx_session& handle, const auto& object) { handle.session = object; });
}

sbx_follower* sbx_event_take_follower(sbx_event* event) {
  return take_delivery<sbx_follower>(
      event, loop::Delivery::Kind::Follower, [](sbx_follower& handle, const auto& object) {
        handle.follower = std::static_pointer_cast<exec::Follower>(object);
      });
}

sbx_writer* sbx_event_take_writer(sbx_event* event) {
  return take_delivery<sbx_writer>(
      event, loop::Delivery::Kind::Writer, [](sbx_writer& handle, const auto& object) {
        handle.writer = std::static_pointer_cast<runtime::FileWriter>(object);
      });
}

int sbx_event_take_socket(sbx_event* event) {
  OwnedEvent* owned = delivering(event, loop::Delivery::Kind::Socket);
  if (owned == nullptr || owned->taken.exchange(true)) return -1;
  return static_cast<Fd*>(owned->event.delivery->object.get())->release();
}

void sbx_event_free(sbx_event* event) { free_handle(static_cast<OwnedEvent*>(event)); }

sbx_code sbx_op_next(sbx_op* op, double timeout, sbx_event** event, sbx_error** error) {
  return produce(event, error, [&]() -> Result<sbx_event*> {
    SBX_TRY(usable(op));
    SBX_TRY(read_wait(timeout));
    return make_event(SBX_TRY(op->operation->next(timeout)), 0, op->context);
  });
}

sbx_code sbx_op_wait(sbx_op* op, sbx_event** event, sbx_error** error) {
  if (event != nullptr) *event = nullptr;
  const sbx_code code = guard(error, [&]() -> Status {
    SBX_TRY(usable(op));
    loop::Event last;
    do {
      last = SBX_TRY(op->operation->next(SBX_NO_TIMEOUT));
    } while (last.kind != loop::Event::Kind::Done);
    if (last.error) return *last.error;
    if (event != nullptr) *event = make_event(std::move(last), 0, op->context);
    return {};
  });
  sbx_op_free(op);
  return code;
}

void sbx_op_cancel(sbx_op* op) {
  if (op != nullptr && !op->inherited()) loop::contain([&] { op->operation->cancel(); });
}

void sbx_op_free(sbx_op* op) {
  if (op == nullptr || op->inherited()) return;
  loop::contain([&] { op->operation->abandon(); });
  delete op;
}

sbx_code sbx_queue_new(sbx_queue** queue, sbx_error** error) {
  return produce(queue, error, []() -> Result<sbx_queue*> {
    auto made = SBX_TRY(loop::Queue::make());
    return new sbx_queue{{}, std::move(made)};
  });
}

int sbx_queue_fd(const sbx_queue* queue) {
  return queue == nullptr || queue->inherited() ? -1 : queue->queue->fd();
}

sbx_code sbx_queue_add(sbx_queue* queue, sbx_op* op, uint64_t tag, sbx_error** error) {
  return guard(error, [&]() -> Status {
    SBX_TRY(usable(queue));
    SBX_TRY(usable(op));
    return op->operation->route_to(queue->queue, tag, op->context);
  });
}

sbx_code sbx_queue_next(sbx_queue* queue, double timeout, sbx_event** event, sbx_error** error) {
  return produce(event, error, [&]() -> Result<sbx_event*> {
    SBX_TRY(usable(queue));
    SBX_TRY(read_wait(timeout));
    loop::Queue::Item item = SBX_TRY(queue->queue->next(timeout));
    return make_event(std::move(item.event), item.tag,
                      std::static_pointer_cast<Context>(item.owner));
  });
}

void sbx_queue_free(sbx_queue* queue) { free_handle(queue); }
