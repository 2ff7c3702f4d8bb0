// statesandbox._native: one Python object for each handle of the C ABI, and one method for each
// function. It may include only the public header. The package's own modules build the API on it.
#include <cxxabi.h>
#include <pybind11/pybind11.h>
#include <sandbox/sandbox.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <memory>
#include <sandbox/sandbox.hpp>

#include "arguments.hpp"

namespace sbx::python {
namespace {

using sandbox::detail::Owned;

template <class T>
struct Handle {
  explicit Handle(T* raw) : owned(raw) {}
  [[nodiscard]] T* get() const { return owned.get(); }
  Owned<T> owned;
};

using Event = Handle<sbx_event>;
using Queue = Handle<sbx_queue>;
using Runtime = Handle<sbx_runtime>;
using Sandbox = Handle<sbx_sandbox>;
using Process = Handle<sbx_process>;
using Session = Handle<sbx_session>;
using Follower = Handle<sbx_follower>;
using Writer = Handle<sbx_writer>;

struct Op : Handle<sbx_op> {
  using Handle::Handle;
  bool finished = false;
};

template <class Work>
void without_gil(const Work& work) {
  PyThreadState* state = PyEval_SaveThread();
  work();
  try {
    PyEval_RestoreThread(state);
  } catch (abi::__forced_unwind&) {
    // Python before 3.14 ends a daemon thread here once the interpreter is exiting. Unwinding
    // would release Python objects without the GIL, so the thread waits for the process to end.
    for (;;) ::pause();
  }
}

void check(sbx_code code, sbx_error* failure) {
  if (code == SBX_OK) return;
  const Owned<sbx_error> error(failure);
  if (!error) throw std::bad_alloc();
  raise(error.get());
}

// Calls a function whose last two parameters are an out handle and an error.
template <class Wrapper, class Function, class... Arguments>
Wrapper obtain(Function function, Arguments... arguments) {
  decltype(std::declval<Wrapper>().get()) raw = nullptr;
  sbx_error* error = nullptr;
  const sbx_code code = function(arguments..., &raw, &error);
  check(code, error);
  return Wrapper(raw);
}

// The same for a function that takes a runtime's options, and blocks.
template <class T, auto Function>
Handle<T> with_options(py::handle state_dir, py::handle config_json, py::handle config_path) {
  const OptionalText directory(state_dir, "state_dir");
  const OptionalText json(config_json, "config");
  const OptionalText path(config_path, "config");
  const sbx_runtime_options options{sizeof options, directory.get(), json.get(), path.get()};
  return obtain<Handle<T>>([&](T** raw, sbx_error** error) {
    sbx_code code = SBX_OK;
    without_gil([&] { code = Function(&options, raw, error); });
    return code;
  });
}

// The next event, or NULL if none came in time.
template <class Function, class Source>
sbx_event* next_within(Function function, Source* source, double timeout) {
  sbx_event* event = nullptr;
  sbx_error* error = nullptr;
  sbx_code code = SBX_OK;
  const auto take = [&] { code = function(source, timeout, &event, &error); };
  timeout == 0 ? take() : without_gil(take);
  code == SBX_TIMEOUT ? sbx_error_free(error) : check(code, error);
  return event;
}

Event next_event(Op& op) {
  // Signals do not end the library's wait, so it is cut into slices. Only the main thread runs
  // Python's handlers, and it is nearly always the process's first.
  for (double slice = 0.02;; slice = ::syscall(SYS_gettid) == ::getpid() ? 0.02 : 1.0) {
    if (sbx_event* event = next_within(sbx_op_next, op.get(), slice)) {
      op.finished = event->kind == SBX_EVENT_DONE;
      return Event(event);
    }
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  }
}

template <class T>
Handle<T> taken(T* raw) {
  if (raw == nullptr) raise(SBX_INTERNAL, 0, "", "the operation delivered no handle");
  return Handle<T>(raw);
}

py::object optional_text(const char* text) {
  return text != nullptr ? py::object(decode(text)) : py::none();
}

py::tuple result_fields(const Event& event) {
  const sbx_result* result = event.get()->result;
  if (result == nullptr) raise(SBX_INTERNAL, 0, "", "the operation delivered no result");
  const auto stream = [](const sbx_output& output) {
    return py::make_tuple(decode({output.text, output.text_size}),
                          py::bytes(output.data, output.size), output.total);
  };
  return py::make_tuple(result->reason, result->exit_code, result->signal, result->truncated != 0,
                        result->restarted != 0, stream(result->out), stream(result->err),
                        result->duration, result->cpu_time, result->peak_memory,
                        optional_text(result->json));
}

template <auto Function>
Op start_file(const Sandbox& sandbox, std::int32_t action, py::handle path, py::handle other,
              py::handle data, py::handle mode, py::handle offset, py::handle size, bool recursive,
              bool append, py::handle user) {
  const std::string inside = text(path, action == SBX_FILE_RENAME ? "old" : "path");
  const OptionalText owner = user_text(user);
  std::string second;
  std::optional<Data> content;
  sbx_file_request request{sizeof request, action};
  request.path = inside.c_str();
  request.user = owner.get();
  request.offset = integer<std::int64_t>(offset, "offset");
  if (action == SBX_FILE_RENAME || action == SBX_FILE_UPLOAD || action == SBX_FILE_DOWNLOAD) {
    second = text(other, action == SBX_FILE_RENAME ? "new" : "host_path");
    request.other = second.c_str();
  }
  if (action == SBX_FILE_WRITE) {
    content.emplace(data, "data");
    request.data = content->get();
    request.size = content->size();
  }
  if (!mode.is_none()) {
    request.flags |= SBX_FILE_SET_MODE;
    request.mode = integer<std::uint32_t>(mode, "mode");
  }
  if (!size.is_none()) {
    request.flags |= SBX_FILE_SET_SIZE;
    request.size = integer<std::int64_t>(size, "size");
  }
  if (recursive) request.flags |= SBX_FILE_RECURSIVE;
  if (append) request.flags |= SBX_FILE_APPEND;
  return obtain<Op>(Function, sandbox.get(), &request);
}

// The shapes of method that several handles share.

template <class Self, auto Function>
Op start(const Self& self) {
  return obtain<Op>(Function, self.get());
}

template <class Self, auto Function>
Op start_command(const Self& self, const Command& command) {
  return obtain<Op>(Function, self.get(), command.get());
}

template <class Self, auto Function>
Op start_call(const Self& self, const char* method, const char* arguments) {
  return obtain<Op>(Function, self.get(), method, arguments);
}

template <class Out, class Self, auto Function>
auto by_text(const char* name) {
  return [name](const Self& self, py::handle value) {
    return obtain<Out>(Function, self.get(), text(value, name).c_str());
  };
}

template <class Self, auto Function>
Op start_wait(const Self& self, py::handle timeout) {
  return obtain<Op>(Function, self.get(), wait_timeout(timeout));
}

template <class Self, auto Function>
Op start_write(const Self& self, py::handle value) {
  const Data data(value, "data");
  return obtain<Op>(Function, self.get(), data.get(), data.size());
}

void define_constants(py::module_& module) {
#define SBX_CONSTANT(name) module.attr(#name) = static_cast<int>(SBX_##name)
  SBX_CONSTANT(STDOUT);
  SBX_CONSTANT(MERGE_STDERR);
  SBX_CONSTANT(STREAM_STDOUT);
  SBX_CONSTANT(STREAM_STDERR);
  SBX_CONSTANT(OPEN_STDIN);
  SBX_CONSTANT(BLOCK_WRITER);
  SBX_CONSTANT(EVENT_OUTPUT);
  SBX_CONSTANT(EVENT_PROGRESS);
  SBX_CONSTANT(FILE_READ);
  SBX_CONSTANT(FILE_WRITE);
  SBX_CONSTANT(FILE_LIST);
  SBX_CONSTANT(FILE_STAT);
  SBX_CONSTANT(FILE_EXISTS);
  SBX_CONSTANT(FILE_MKDIR);
  SBX_CONSTANT(FILE_REMOVE);
  SBX_CONSTANT(FILE_RENAME);
  SBX_CONSTANT(FILE_UPLOAD);
  SBX_CONSTANT(FILE_DOWNLOAD);
#undef SBX_CONSTANT
}

void define_operations(py::module_& module) {
  py::class_<Event>(module, "Event")
      .def_property_readonly("tag", [](const Event& self) { return self.get()->tag; })
      .def_property_readonly("kind", [](const Event& self) { return self.get()->kind; })
      .def_property_readonly("stream", [](const Event& self) { return self.get()->stream; })
      .def_property_readonly("skipped", [](const Event& self) { return self.get()->skipped; })
      .def_property_readonly("done",
                             [](const Event& self) { return self.get()->kind == SBX_EVENT_DONE; })
      .def_property_readonly("failed",
                             [](const Event& self) { return self.get()->error != nullptr; })
      .def_property_readonly(
          "data", [](const Event& self) { return py::bytes(self.get()->data, self.get()->size); })
      .def_property_readonly("json",
                             [](const Event& self) { return optional_text(self.get()->json); })
      .def("check",
           [](const Event& self) {
             if (self.get()->error != nullptr) raise(self.get()->error);
           })
      .def("result", result_fields)
      .def("take_sandbox", [](Event& self) { return taken(sbx_event_take_sandbox(self.get())); })
      .def("take_process", [](Event& self) { return taken(sbx_event_take_process(self.get())); })
      .def("take_follower", [](Event& self) { return taken(sbx_event_take_follower(self.get())); })
      .def("take_writer", [](Event& self) { return taken(sbx_event_take_writer(self.get())); })
      .def("take_socket", [](Event& self) { return sbx_event_take_socket(self.get()); })
      .def("take_session", [](Event& self) { return taken(sbx_event_take_session(self.get())); });

  py::class_<Op>(module, "Op")
      .def_readonly("finished", &Op::finished)
      .def("next", next_event)
      .def("cancel", [](const Op& self) { sbx_op_cancel(self.get()); });

  py::class_<Queue>(module, "Queue")
      .def(py::init([] { return obtain<Queue>(sbx_queue_new); }))
      .def("fileno", [](const Queue& self) { return sbx_queue_fd(self.get()); })
      .def("add",
           [](const Queue& self, const Op& op, std::uint64_t tag) {
             sbx_error* error = nullptr;
             const sbx_code code = sbx_queue_add(self.get(), op.get(), tag, &error);
             check(code, error);
           })
      .def("poll", [](const Queue& self) -> py::object {
        sbx_event* event = next_within(sbx_queue_next, self.get(), 0);
        return event != nullptr ? py::cast(Event(event)) : py::none();
      });
}

void define_runtime(py::module_& module) {
  module.def("version", sbx_version);
  module.def("doctor", with_options<sbx_event, sbx_doctor>);
  py::class_<Runtime>(module, "Runtime")
      .def(py::init(&with_options<sbx_runtime, sbx_runtime_open>))
      .def("client", by_text<Runtime, Runtime, sbx_runtime_client>("token"))
      .def("get", by_text<Sandbox, Runtime, sbx_sandbox_get>("id"))
      .def("claim", by_text<Op, Runtime, sbx_claim_start>("options"))
      .def("call", start_call<Runtime, sbx_runtime_call_start>)
      .def("close",
           [](const Runtime& self) { without_gil([&] { sbx_runtime_close(self.get()); }); });
}

void define_sandbox(py::module_& module) {
  py::class_<Command>(module, "Command")
      .def(py::init<const char*, py::handle, py::handle, py::handle, py::handle, py::handle,
                    py::handle, std::uint32_t, py::handle, py::handle>());

  py::class_<Sandbox>(module, "Sandbox")
      .def("id", [](const Sandbox& self) { return sbx_sandbox_id(self.get()); })
      .def("warm", [](const Sandbox& self) { return sbx_sandbox_warm(self.get()) != 0; })
      .def("paused", [](const Sandbox& self) { return sbx_sandbox_paused(self.get()) != 0; })
      .def("warning", [](const Sandbox& self,
                         std::uint64_t index) { return sbx_sandbox_warning(self.get(), index); })
      .def("close_reason", [](const Sandbox& self) { return sbx_sandbox_close_reason(self.get()); })
      .def("call", start_call<Sandbox, sbx_sandbox_call_start>)
      .def("close", start<Sandbox, sbx_sandbox_close_start>)
      .def("run", start_command<Sandbox, sbx_run_start>)
      .def("spawn", start_command<Sandbox, sbx_spawn_start>)
      .def("process", by_text<Op, Sandbox, sbx_process_get_start>("id"))
      .def("session",
           [](const Sandbox& self, py::handle kind, py::handle user) {
             return obtain<Op>(sbx_session_open_as_start, self.get(),
                               text(kind, "language").c_str(), user_text(user).get());
           })
      .def("file", start_file<sbx_file_start>)
      .def("writer",
           [](const Sandbox& self, py::handle path, py::handle mode, py::handle user) {
             const py::none none;
             return start_file<sbx_writer_open_start>(self, SBX_FILE_WRITE, path, none, py::bytes(),
                                                      mode, py::int_(0), none, false, false, user);
           })
      .def("run_code", [](const Sandbox& self, py::handle language, const Command& command) {
        return obtain<Op>(sbx_run_code_start, self.get(), text(language, "language").c_str(),
                          command.get());
      });

  py::class_<Session>(module, "Session")
      .def("run", start_command<Session, sbx_session_run_start>)
      .def("spawn", start_command<Session, sbx_session_spawn_start>)
      .def("interrupt", start<Session, sbx_session_interrupt_start>)
      .def("close", start<Session, sbx_session_close_start>);

  py::class_<Writer>(module, "Writer")
      .def("write", start_write<Writer, sbx_writer_write_start>)
      .def("close", start<Writer, sbx_writer_close_start>)
      .def("abort", start<Writer, sbx_writer_abort_start>);
}

void define_process(py::module_& module) {
  py::class_<Follower>(module, "Follower")
      .def("read", start_wait<Follower, sbx_follower_read_start>)
      .def("close", start<Follower, sbx_follower_close_start>);

  py::class_<Process>(module, "Process")
      .def("id", [](const Process& self) { return sbx_process_id(self.get()); })
      .def("pid", [](const Process& self) { return sbx_process_pid(self.get()); })
      .def("read", start_wait<Process, sbx_process_read_start>)
      .def("wait", start_wait<Process, sbx_process_wait_start>)
      .def("close_stdin", start<Process, sbx_process_close_stdin_start>)
      .def("kill", start<Process, sbx_process_kill_start>)
      .def("expect",
           [](const Process& self, py::handle pattern, py::handle timeout) {
             return obtain<Op>(sbx_process_expect_start, self.get(),
                               text(pattern, "pattern").c_str(), wait_timeout(timeout));
           })
      .def("write", start_write<Process, sbx_process_write_start>)
      .def("follow",
           [](const Process& self, py::handle max_output) {
             return obtain<Op>(sbx_process_follow_start, self.get(), output_limit(max_output));
           })
      .def("resize",
           [](const Process& self, py::handle rows, py::handle cols) {
             return obtain<Op>(sbx_process_resize_start, self.get(),
                               integer<std::uint16_t>(rows, "rows", 1),
                               integer<std::uint16_t>(cols, "cols", 1));
           })
      .def("signal", [](const Process& self, py::handle number) {
        return obtain<Op>(sbx_process_signal_start, self.get(), integer<int>(number, "signal"));
      });
}

}  // namespace
}  // namespace sbx::python

PYBIND11_MODULE(_native, module) {
  sbx::python::define_constants(module);
  sbx::python::define_operations(module);
  sbx::python::define_runtime(module);
  sbx::python::define_sandbox(module);
  sbx::python::define_process(module);
}
