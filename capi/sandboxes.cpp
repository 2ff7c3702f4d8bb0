// Runtimes and sandboxes.
#include "runtime/api/sandboxes.hpp"

#include "config/sizes.hpp"
#include "handles.hpp"
#include "runtime/doctor.hpp"

using namespace sbx;
using namespace sbx::capi;

namespace {

Result<sbx_runtime_options> read_runtime_options(const sbx_runtime_options* given) {
  if (given == nullptr) return sbx_runtime_options{};
  return read_struct(given, "sbx_runtime_options",
                     offsetof(sbx_runtime_options, config_path) + sizeof(char*));
}

Result<Json> parse_arguments(const char* json) {
  return json == nullptr ? Json() : config::parse_arguments(json);
}

sbx_code start_method(const Context* handle, runtime::Method::On on, const char* name,
                      const char* arguments_json, sbx_op** op, sbx_error** error) {
  return produce(op, error, [&]() -> Result<sbx_op*> {
    const runtime::Method* method =
        SBX_TRY(runtime::find_method(on, SBX_TRY(text_of(name, "method"))));
    return enter(handle, method->operation, [&](const runtime::Call& call) -> Status {
      return runtime::call_method(*method, call, SBX_TRY(parse_arguments(arguments_json)));
    });
  });
}

}  // namespace

sbx_code sbx_runtime_open(const sbx_runtime_options* options, sbx_runtime** runtime,
                          sbx_error** error) {
  return produce(runtime, error, [&]() -> Result<sbx_runtime*> {
    const auto given = SBX_TRY(read_runtime_options(options));
    auto config = SBX_TRY(config::read_config(given.config_json, given.config_path));
    auto handle = std::make_unique<sbx_runtime>();
    handle->runtime = SBX_TRY(runtime::Runtime::open(given.state_dir, std::move(config)));
    handle->caller = SBX_TRY(handle->runtime->authenticate(nullptr));
    return handle.release();
  });
}

sbx_code sbx_runtime_client(sbx_runtime* runtime, const char* token, sbx_runtime** client,
                            sbx_error** error) {
  return produce(client, error, [&]() -> Result<sbx_runtime*> {
    SBX_TRY(usable(runtime));
    auto handle = std::make_unique<sbx_runtime>(*runtime);
    handle->caller = SBX_TRY(handle->runtime->authenticate(token == nullptr ? "" : token));
    return handle.release();
  });
}

sbx_code sbx_runtime_call_start(sbx_runtime* runtime, const char* method,
                                const char* arguments_json, sbx_op** op, sbx_error** error) {
  return start_method(runtime, runtime::Method::On::Runtime, method, arguments_json, op, error);
}

void sbx_runtime_close(sbx_runtime* runtime) {
  if (runtime == nullptr || runtime->inherited() || !runtime->caller->is_operator()) return;
  loop::contain([&] { runtime->runtime->close(); });
}

void sbx_runtime_free(sbx_runtime* runtime) { free_handle(runtime); }

sbx_code sbx_doctor(const sbx_runtime_options* options, sbx_event** event, sbx_error** error) {
  return produce(event, error, [&]() -> Result<sbx_event*> {
    const auto given = SBX_TRY(read_runtime_options(options));
    const auto config = SBX_TRY(config::read_config(given.config_json, given.config_path));
    return make_event({.json = dump_json(SBX_TRY(runtime::examine_host(given.state_dir, config)))},
                      0, nullptr);
  });
}

sbx_code sbx_claim_start(sbx_runtime* runtime, const char* options_json, sbx_op** op,
                         sbx_error** error) {
  return start(runtime, runtime::operations::kClaim, op, error,
               [&](const runtime::Call& call) -> Status {
                 return runtime::claim_sandbox(call, SBX_TRY(parse_arguments(options_json)));
               });
}

sbx_code sbx_claim(sbx_runtime* runtime, const char* options_json, sbx_sandbox** sandbox,
                   sbx_error** error) {
  if (sandbox == nullptr) return report(invalid("no out pointer"), error);
  sbx_op* op = nullptr;
  sbx_event* done = nullptr;
  sbx_code code = sbx_claim_start(runtime, options_json, &op, error);
  if (code == SBX_OK) code = sbx_op_wait(op, &done, error);
  *sandbox = sbx_event_take_sandbox(done);
  sbx_event_free(done);
  return code == SBX_OK && *sandbox == nullptr
             ? report({Code::System, "out of memory", ENOMEM}, error)
             : code;
}

sbx_code sbx_sandbox_get(sbx_runtime* runtime, const char* id, sbx_sandbox** sandbox,
                         sbx_error** error) {
  return produce(sandbox, error, [&]() -> Result<sbx_sandbox*> {
    SBX_TRY(usable(runtime));
    auto handle = std::make_unique<sbx_sandbox>(sbx_sandbox{*runtime});
    SBX_TRY(runtime->runtime->enter(runtime->caller, runtime::operations::kGet, nullptr,
                                    [&](const runtime::Call& call) -> Status {
                                      handle->sandbox = SBX_TRY(
                                          runtime::get_sandbox(call, SBX_TRY(text_of(id, "id"))));
                                      return {};
                                    }));
    return handle.release();
  });
}

const char* sbx_sandbox_id(const sbx_sandbox* sandbox) {
  return sandbox == nullptr ? "" : sandbox->sandbox->id().c_str();
}

int sbx_sandbox_warm(const sbx_sandbox* sandbox) {
  return sandbox != nullptr && sandbox->sandbox->warm();
}

const char* sbx_sandbox_warning(const sbx_sandbox* sandbox, uint64_t index) {
  if (sandbox == nullptr || index >= sandbox->sandbox->volumes().warnings().size()) return nullptr;
  return sandbox->sandbox->volumes().warnings()[index].c_str();
}

int sbx_sandbox_paused(const sbx_sandbox* sandbox) {
  return sbx_sandbox_close_reason(sandbox) == nullptr && sandbox->sandbox->paused();
}

const char* sbx_sandbox_close_reason(const sbx_sandbox* sandbox) {
  return sandbox == nullptr ? "requested" : sandbox->sandbox->close_reason();
}

sbx_code sbx_sandbox_call_start(sbx_sandbox* sandbox, const char* method,
                                const char* arguments_json, sbx_op** op, sbx_error** error) {
  return start_method(sandbox, runtime::Method::On::Sandbox, method, arguments_json, op, error);
}

sbx_code sbx_sandbox_close_start(sbx_sandbox* sandbox, sbx_op** op, sbx_error** error) {
  return start_closing(sandbox, runtime::operations::kClose, op, error, runtime::close_sandbox);
}

sbx_code sbx_sandbox_close(sbx_sandbox* sandbox, sbx_error** error) {
  sbx_op* op = nullptr;
  const sbx_code code = sbx_sandbox_close_start(sandbox, &op, error);
  return code == SBX_OK ? sbx_op_wait(op, nullptr, error) : code;
}

void sbx_sandbox_free(sbx_sandbox* sandbox) { free_handle(sandbox); }
