// The functions that src/native.ts declares: one for each call of the C ABI.
#include <array>
#include <cstdint>

#include "handles.hpp"
#include "jobs.hpp"
#include "pump.hpp"
#include "records.hpp"
#include "value.hpp"

namespace sbx::node {
namespace {

// One call from JavaScript. Its first argument is the handle that it acts on, if there is one.
struct Call {
  napi_env env;
  std::array<napi_value, 3> arguments{};

  Value operator[](size_t index) const { return {env, arguments.at(index)}; }
  sbx_runtime* runtime() const { return unwrap<sbx_runtime>((*this)[0]).get(); }
  sbx_sandbox* sandbox() const { return unwrap<sbx_sandbox>((*this)[0]).get(); }
  sbx_process* process() const { return unwrap<sbx_process>((*this)[0]).get(); }
  sbx_session* session() const { return unwrap<sbx_session>((*this)[0]).get(); }
  sbx_follower* follower() const { return unwrap<sbx_follower>((*this)[0]).get(); }
  sbx_writer* writer() const { return unwrap<sbx_writer>((*this)[0]).get(); }
  Value nothing() const { return Value::undefined(env); }

  template <class Function, class... Arguments>
  Value start(Function function, Arguments... given) const {
    return Value::of(env, static_cast<double>(Pump::of(env).start(function, given...)));
  }
};

struct Export {
  const char* name;
  Value (*function)(const Call& call);
};

Value open_runtime(const Call& call) {
  return run_job(call.env, [options = RuntimeOptions(call[0])] {
    const sbx_runtime_options raw = options.get();
    sbx_runtime* runtime = nullptr;
    call_abi(sbx_runtime_open, &raw, &runtime);
    return Product{.handle = own(runtime)};
  });
}

Value close_runtime(const Call& call) {
  return run_job(call.env, [runtime = unwrap<sbx_runtime>(call[0])] {
    sbx_runtime_close(runtime.get());
    return Product{};
  });
}

Value close_runtime_now(const Call& call) {
  sbx_runtime_close(call.runtime());
  return call.nothing();
}

Value doctor(const Call& call) {
  return run_job(call.env, [options = RuntimeOptions(call[0])] {
    const sbx_runtime_options raw = options.get();
    sbx_event* event = nullptr;
    call_abi(sbx_doctor, &raw, &event);
    return Product{.event = Event(event)};
  });
}

Value client(const Call& call) {
  sbx_runtime* client = nullptr;
  call_abi(sbx_runtime_client, call.runtime(), call[1].text().c_str(), &client);
  return wrap(call.env, own(client));
}

Value get_sandbox(const Call& call) {
  sbx_sandbox* sandbox = nullptr;
  call_abi(sbx_sandbox_get, call.runtime(), call[1].text().c_str(), &sandbox);
  return wrap(call.env, own(sandbox));
}

Value close_reason(const Call& call) {
  const char* reason = sbx_sandbox_close_reason(call.sandbox());
  return reason ? Value::of(call.env, reason) : call.nothing();
}

Value sandbox_warning(const Call& call) {
  const char* text = sbx_sandbox_warning(call.sandbox(), call[1].count());
  return text ? Value::of(call.env, text) : call.nothing();
}

Value parse_size(const Call& call) {
  uint64_t bytes = 0;
  call_abi(sbx_parse_size, call[0].text().c_str(), &bytes);
  return Value::of(call.env, static_cast<double>(bytes));
}

Value listen_for_events(const Call& call) {
  Pump::install(call[0]);
  return call.nothing();
}

Value cancel(const Call& call) {
  Pump::of(call.env).cancel(call[0].count());
  return call.nothing();
}

// clang-format off
constexpr Export kExports[] = {
  {"listen", listen_for_events},
  {"cancel", cancel},
  {"parseSize", parse_size},
  {"open", open_runtime},
  {"close", close_runtime},
  {"closeNow", close_runtime_now},
  {"doctor", doctor},
  {"client", client},
  {"getSandbox", get_sandbox},
  {"closeReason", close_reason},
  {"sandboxWarning", sandbox_warning},
  {"version", [](const Call& c) { return Value::of(c.env, sbx_version()); }},
  {"sandboxId", [](const Call& c) { return Value::of(c.env, sbx_sandbox_id(c.sandbox())); }},
  {"sandboxWarm", [](const Call& c) { return Value::of(c.env, sbx_sandbox_warm(c.sandbox())); }},
  {"sandboxPaused", [](const Call& c) { return Value::of(c.env, sbx_sandbox_paused(c.sandbox())); }},
  {"processId", [](const Call& c) { return Value::of(c.env, sbx_process_id(c.process())); }},
  {"processPid", [](const Call& c) { return Value::of(c.env, sbx_process_pid(c.process())); }},

  {"runtimeCall", [](const Call& c) {
    return c.start(sbx_runtime_call_start, c.runtime(), c[1].text().c_str(), c[2].text().c_str());
  }},
  {"claim", [](const Call& c) {
    return c.start(sbx_claim_start, c.runtime(), c[1].text().c_str());
  }},
  {"sandboxCall", [](const Call& c) {
    return c.start(sbx_sandbox_call_start, c.sandbox(), c[1].text().c_str(), c[2].text().c_str());
  }},
  {"closeSandbox", [](const Call& c) { return c.start(sbx_sandbox_close_start, c.sandbox()); }},
  {"file", [](const Call& c) {
    return c.start(sbx_file_start, c.sandbox(), FileRequest(c[1]).get());
  }},
  {"openWriter", [](const Call& c) {
    return c.start(sbx_writer_open_start, c.sandbox(), FileRequest(c[1]).get());
  }},
  {"writerWrite", [](const Call& c) {
    return c.start(sbx_writer_write_start, c.writer(), c[1].bytes().data(), c[1].bytes().size());
  }},
  {"closeWriter", [](const Call& c) { return c.start(sbx_writer_close_start, c.writer()); }},
  {"abortWriter", [](const Call& c) { return c.start(sbx_writer_abort_start, c.writer()); }},

  {"run", [](const Call& c) { return c.start(sbx_run_start, c.sandbox(), Command(c[1]).get()); }},
  {"spawn", [](const Call& c) {
    return c.start(sbx_spawn_start, c.sandbox(), Command(c[1]).get());
  }},
  {"getProcess", [](const Call& c) {
    return c.start(sbx_process_get_start, c.sandbox(), c[1].text().c_str());
  }},
  {"read", [](const Call& c) {
    return c.start(sbx_process_read_start, c.process(), c[1].number());
  }},
  {"expect", [](const Call& c) {
    return c.start(sbx_process_expect_start, c.process(), c[1].text().c_str(), c[2].number());
  }},
  {"wait", [](const Call& c) {
    return c.start(sbx_process_wait_start, c.process(), c[1].number());
  }},
  {"write", [](const Call& c) {
    return c.start(sbx_process_write_start, c.process(), c[1].bytes().data(), c[1].bytes().size());
  }},
  {"closeStdin", [](const Call& c) { return c.start(sbx_process_close_stdin_start, c.process()); }},
  {"resize", [](const Call& c) {
    return c.start(sbx_process_resize_start, c.process(), static_cast<uint16_t>(c[1].count()),
                   static_cast<uint16_t>(c[2].count()));
  }},
  {"signal", [](const Call& c) {
    return c.start(sbx_process_signal_start, c.process(), static_cast<int>(c[1].count()));
  }},
  {"kill", [](const Call& c) { return c.start(sbx_process_kill_start, c.process()); }},
  {"follow", [](const Call& c) {
    return c.start(sbx_process_follow_start, c.process(), c[1].count());
  }},
  {"followerRead", [](const Call& c) {
    return c.start(sbx_follower_read_start, c.follower(), c[1].number());
  }},
  {"closeFollower", [](const Call& c) { return c.start(sbx_follower_close_start, c.follower()); }},

  {"openSession", [](const Call& c) {
    return c.start(sbx_session_open_as_start, c.sandbox(), c[1].text().c_str(),
                   c_str(c[2].optional_text()));
  }},
  {"sessionRun", [](const Call& c) {
    return c.start(sbx_session_run_start, c.session(), Command(c[1]).get());
  }},
  {"sessionSpawn", [](const Call& c) {
    return c.start(sbx_session_spawn_start, c.session(), Command(c[1]).get());
  }},
  {"interrupt", [](const Call& c) { return c.start(sbx_session_interrupt_start, c.session()); }},
  {"closeSession", [](const Call& c) { return c.start(sbx_session_close_start, c.session()); }},
  {"runCode", [](const Call& c) {
    return c.start(sbx_run_code_start, c.sandbox(), c[1].text().c_str(), Command(c[2]).get());
  }},
};
// clang-format on

void throw_current(napi_env env) noexcept {
  try {
    napi_throw(env, Value::failure(env, Failure::current()).raw());
  } catch (...) {
    napi_throw_error(env, nullptr, "statesandbox could not report a failure");
  }
}

napi_value enter(napi_env env, napi_callback_info info) noexcept {
  try {
    Call call{env};
    size_t count = call.arguments.size();
    void* entry = nullptr;
    check(napi_get_cb_info(env, info, &count, call.arguments.data(), nullptr, &entry));
    return static_cast<const Export*>(entry)->function(call).raw();
  } catch (...) {
    throw_current(env);
    return nullptr;
  }
}

napi_value define_exports(napi_env env, napi_value exports) noexcept {
  try {
    for (const Export& entry : kExports) {
      napi_value function = nullptr;
      check(napi_create_function(env, entry.name, NAPI_AUTO_LENGTH, enter,
                                 const_cast<Export*>(&entry), &function));
      check(napi_set_named_property(env, exports, entry.name, function));
    }
    return exports;
  } catch (...) {
    throw_current(env);
    return nullptr;
  }
}

}  // namespace
}  // namespace sbx::node

NAPI_MODULE_INIT() { return sbx::node::define_exports(env, exports); }
