// libsandbox for C++17: owners for the handles of sandbox.h, and blocking calls that throw
// sandbox::Error. Header-only, so it adds nothing to the ABI. The C header's rules hold here too,
// and get() gives the C handle for whatever this one leaves out.
//
//   sandbox::Runtime runtime;
//   sandbox::Sandbox box = runtime.claim();
//   std::cout << box.run(sandbox::Command::script("echo hello")).out();
#ifndef SANDBOX_SANDBOX_HPP
#define SANDBOX_SANDBOX_HPP

#include <sandbox/sandbox.h>

#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sandbox {

// What the library could not do. What a command did is a Result.
class Error : public std::runtime_error {
 public:
  Error(sbx_code code, const std::string& message, int number = 0, std::string step = {})
      : std::runtime_error(message), code_(code), number_(number), step_(std::move(step)) {}
  explicit Error(const sbx_error* error)
      : Error(sbx_error_code(error), sbx_error_message(error), sbx_error_errno(error),
              sbx_error_step(error)) {}

  [[nodiscard]] sbx_code code() const noexcept { return code_; }
  // The errno, or 0.
  [[nodiscard]] int number() const noexcept { return number_; }
  [[nodiscard]] const std::string& step() const noexcept { return step_; }

 private:
  sbx_code code_;
  int number_;
  std::string step_;
};

namespace detail {

struct Free {
  void operator()(sbx_error* handle) const { sbx_error_free(handle); }
  void operator()(sbx_event* handle) const { sbx_event_free(handle); }
  void operator()(sbx_follower* handle) const { sbx_follower_free(handle); }
  void operator()(sbx_writer* handle) const { sbx_writer_free(handle); }
  void operator()(sbx_op* handle) const { sbx_op_free(handle); }
  void operator()(sbx_queue* handle) const { sbx_queue_free(handle); }
  void operator()(sbx_runtime* handle) const { sbx_runtime_free(handle); }
  void operator()(sbx_sandbox* handle) const { sbx_sandbox_free(handle); }
  void operator()(sbx_process* handle) const { sbx_process_free(handle); }
  void operator()(sbx_session* handle) const { sbx_session_free(handle); }
};

template <class T>
using Owned = std::unique_ptr<T, Free>;

template <class T>
class Handle {
 public:
  explicit Handle(T* owned) : owned_(owned) {}
  [[nodiscard]] T* get() const noexcept { return owned_.get(); }

 private:
  Owned<T> owned_;
};

// Calls a function whose last parameter is the error.
template <class Function, class... Arguments>
void checked(Function function, Arguments... arguments) {
  sbx_error* raw = nullptr;
  if (function(arguments..., &raw) == SBX_OK) return;
  const Owned<sbx_error> error(raw);
  if (!error) throw std::bad_alloc();
  throw Error(error.get());
}

// The same, for one that has an out handle before the error.
template <class T, class Function, class... Arguments>
T* obtain(Function function, Arguments... arguments) {
  T* handle = nullptr;
  checked(function, arguments..., &handle);
  return handle;
}

// C would silently cut the text at a NUL.
inline const char* c_text(const std::string& text, const char* name) {
  if (text.find('\0') == std::string::npos) return text.c_str();
  throw Error(SBX_INVALID_ARGUMENT, std::string(name) + ": must not hold a NUL character");
}

inline const char* c_text_or_null(const std::string& text, const char* name) {
  return text.empty() ? nullptr : c_text(text, name);
}

// As a JSON string.
inline std::string json_string(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string json = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte >= 0x20 && c != '"' && c != '\\') {
      json += c;
    } else {
      json.append("\\u00").append({kDigits[byte / 16U], kDigits[byte % 16U]});
    }
  }
  return json + '"';
}

// The JSON object with this `name`, and with `more`, which is empty or starts with a comma.
inline std::string with_name(const std::string& name, const std::string& more = {}) {
  return "{\"name\":" + json_string(name) + more + "}";
}

inline std::string_view view(const char* text) { return text != nullptr ? text : ""; }

}  // namespace detail

// Views from an event, or a Result, last as long as it does.
class Event : public detail::Handle<sbx_event> {
 public:
  using Handle::Handle;
  const sbx_event* operator->() const noexcept { return get(); }
  [[nodiscard]] bool done() const { return get()->kind == SBX_EVENT_DONE; }
  [[nodiscard]] std::string_view data() const { return {get()->data, get()->size}; }
  [[nodiscard]] std::string_view json() const { return detail::view(get()->json); }
  // Throws if the operation failed.
  void check() const {
    if (get()->error != nullptr) throw Error(get()->error);
  }
};

class Result {
 public:
  // `done` must hold a result: call check() first on an event from a Queue or from next().
  explicit Result(Event done) : done_(std::move(done)) {}
  const sbx_result* operator->() const noexcept { return done_->result; }
  [[nodiscard]] std::string_view reason() const { return (*this)->reason; }
  [[nodiscard]] int exit_code() const { return (*this)->exit_code; }
  [[nodiscard]] bool ok() const { return exit_code() == 0 && reason() == "exited"; }
  // The exact bytes.
  [[nodiscard]] std::string_view out() const { return {(*this)->out.data, (*this)->out.size}; }
  [[nodiscard]] std::string_view err() const { return {(*this)->err.data, (*this)->err.size}; }

 private:
  Event done_;
};

// Gets each OUTPUT and PROGRESS event.
using Listener = std::function<void(const Event&)>;

namespace detail {

template <class Function, class Source>
std::optional<Event> next(Function function, Source* source, double timeout) {
  try {
    return Event(obtain<sbx_event>(function, source, timeout));
  } catch (const Error& error) {
    if (error.code() != SBX_TIMEOUT) throw;
    return std::nullopt;
  }
}

}  // namespace detail

// Destroying an unfinished operation cancels it.
class Operation : public detail::Handle<sbx_op> {
 public:
  using Handle::Handle;
  // Calls any `_start` function of the C header, given all but its last two arguments.
  template <class Function, class... Arguments>
  static Operation start(Function function, Arguments... arguments) {
    return Operation(detail::obtain<sbx_op>(function, arguments...));
  }

  // Nothing if no event came in time.
  std::optional<Event> next(double timeout) { return detail::next(sbx_op_next, get(), timeout); }
  // The DONE event of an operation that succeeds.
  Event wait(const Listener& listener = {}) {
    for (;;) {
      Event event(detail::obtain<sbx_event>(sbx_op_next, get(), SBX_NO_TIMEOUT));
      event.check();
      if (event.done()) return event;
      if (listener) listener(event);
    }
  }
  void cancel() noexcept { sbx_op_cancel(get()); }
};

class Queue : public detail::Handle<sbx_queue> {
 public:
  Queue() : Handle(detail::obtain<sbx_queue>(sbx_queue_new)) {}
  [[nodiscard]] int fd() const { return sbx_queue_fd(get()); }
  // Keep `operation` until its DONE event.
  void add(const Operation& operation, std::uint64_t tag) {
    detail::checked(sbx_queue_add, get(), operation.get(), tag);
  }
  std::optional<Event> next(double timeout = SBX_NO_TIMEOUT) {
    return detail::next(sbx_queue_next, get(), timeout);
  }
};

// As sbx_command; zero and empty are the defaults.
struct Command {
  std::optional<std::string> text;
  std::vector<std::string> argv;
  std::string cwd;
  std::vector<std::string> env;
  std::optional<std::string> input;
  double timeout = 0;
  std::uint64_t max_output = 0;
  std::uint32_t flags = 0;
  std::uint16_t pty_rows = 0;
  std::uint16_t pty_cols = 0;
  std::string user = {};

  // A bash script, or a cell's code.
  static Command script(std::string text) {
    Command command;
    command.text = std::move(text);
    return command;
  }
  static Command program(std::vector<std::string> argv) {
    Command command;
    command.argv = std::move(argv);
    return command;
  }
};

namespace detail {

inline std::vector<const char*> c_array(const std::vector<std::string>& items, const char* name) {
  std::vector<const char*> array;
  array.reserve(items.size() + 1);
  for (const std::string& item : items) array.push_back(c_text(item, name));
  array.push_back(nullptr);
  return array;
}

// Calls a `_start` function whose argument after `leading` is a command.
template <class Function, class... Leading>
Operation start_command(const Command& command, bool stream, Function function,
                        Leading... leading) {
  const auto argv = c_array(command.argv, "argv");
  const auto env = c_array(command.env, "env");
  sbx_command plain{};
  plain.struct_size = sizeof plain;
  plain.script = command.text ? c_text(*command.text, "script") : nullptr;
  plain.argv = command.argv.empty() ? nullptr : argv.data();
  plain.cwd = c_text_or_null(command.cwd, "cwd");
  plain.env = env.data();
  plain.input = command.input ? command.input->data() : nullptr;
  plain.input_size = command.input ? command.input->size() : 0;
  plain.timeout = command.timeout;
  plain.max_output = command.max_output;
  plain.flags = command.flags;
  if (stream) plain.flags |= SBX_STREAM_STDOUT | SBX_STREAM_STDERR;
  plain.pty_rows = command.pty_rows;
  plain.pty_cols = command.pty_cols;
  plain.user = c_text_or_null(command.user, "user");
  return Operation::start(function, leading..., &plain);
}

template <class Function, class... Leading>
Result run(const Command& command, const Listener& listener, Function function,
           Leading... leading) {
  return Result(start_command(command, listener != nullptr, function, leading...).wait(listener));
}

template <class Function, class... Arguments>
Event finish(Function function, Arguments... arguments) {
  return Operation::start(function, arguments...).wait();
}

template <class Function, class T>
Event call(Function function, T* handle, const std::string& method, const std::string& arguments,
           const Listener& listener) {
  return Operation::start(function, handle, c_text(method, "method"),
                          c_text(arguments, "arguments"))
      .wait(listener);
}

inline std::optional<Event> chunk_of(Event done) {
  if (done->stream == 0) return std::nullopt;
  return done;
}

}  // namespace detail

// One more reader of a process's output. Destroying it closes it.
class Follower : public detail::Handle<sbx_follower> {
 public:
  explicit Follower(const Event& done) : Handle(sbx_event_take_follower(done.get())) {}
  // Nothing at the end of the output, or once it is closed.
  std::optional<Event> read(double timeout = SBX_NO_TIMEOUT) {
    return detail::chunk_of(detail::finish(sbx_follower_read_start, get(), timeout));
  }
  void close() { detail::finish(sbx_follower_close_start, get()); }
};

// The process runs on when this is destroyed. A wait that runs out throws SBX_TIMEOUT.
class Process : public detail::Handle<sbx_process> {
 public:
  explicit Process(const Event& done) : Handle(sbx_event_take_process(done.get())) {}
  [[nodiscard]] std::string id() const { return sbx_process_id(get()); }
  // As the sandbox numbers it: it means nothing on the host.
  [[nodiscard]] int pid() const { return sbx_process_pid(get()); }

  // Nothing at the end of the output.
  std::optional<Event> read(double timeout = SBX_NO_TIMEOUT) {
    return detail::chunk_of(detail::finish(sbx_process_read_start, get(), timeout));
  }
  // It gets the output from now on, and keeps at most `max_output` unread bytes; 0 is the default.
  Follower follow(std::uint64_t max_output = 0) {
    return Follower(detail::finish(sbx_process_follow_start, get(), max_output));
  }
  std::string expect(const std::string& pattern, double timeout = 10) {
    const char* text = detail::c_text(pattern, "pattern");
    return std::string(detail::finish(sbx_process_expect_start, get(), text, timeout).data());
  }
  Result wait(double timeout = SBX_NO_TIMEOUT) {
    return Result(detail::finish(sbx_process_wait_start, get(), timeout));
  }
  void write(std::string_view data) {
    detail::finish(sbx_process_write_start, get(), data.data(), data.size());
  }
  void close_stdin() { detail::finish(sbx_process_close_stdin_start, get()); }
  void resize(std::uint16_t rows, std::uint16_t cols) {
    detail::finish(sbx_process_resize_start, get(), rows, cols);
  }
  void signal(int number) { detail::finish(sbx_process_signal_start, get(), number); }
  void kill() { detail::finish(sbx_process_kill_start, get()); }
};

// A shell or an interpreter. It lasts until it, or its sandbox, is closed.
class Session : public detail::Handle<sbx_session> {
 public:
  explicit Session(const Event& done) : Handle(sbx_event_take_session(done.get())) {}
  Result run(const Command& command, const Listener& on_output = {}) {
    return detail::run(command, on_output, sbx_session_run_start, get());
  }
  Process spawn(const Command& command) {
    return Process(detail::start_command(command, false, sbx_session_spawn_start, get()).wait());
  }
  void interrupt() { detail::finish(sbx_session_interrupt_start, get()); }
  void close() { detail::finish(sbx_session_close_start, get()); }
};

// The changes at a path, for as long as its Sandbox object lives. Destroying it closes it.
class Watch {
 public:
  // `answer` is that of the method "files.watch".
  Watch(sbx_sandbox* sandbox, std::string answer) : sandbox_(sandbox), id_(std::move(answer)) {}
  Watch(Watch&& other) noexcept : sandbox_(other.sandbox_), id_(std::move(other.id_)) {
    other.sandbox_ = nullptr;
  }
  ~Watch() {
    sbx_op* op = nullptr;
    if (sbx_sandbox_call_start(sandbox_, "watch.close", id_.c_str(), &op, nullptr) == SBX_OK)
      sbx_op_wait(op, nullptr, nullptr);
  }

  // The next change, as JSON. Throws SBX_TIMEOUT if none comes in time.
  std::string read(double timeout = SBX_NO_TIMEOUT) {
    std::string arguments = id_;
    if (timeout != SBX_NO_TIMEOUT) {
      arguments.insert(1, R"("timeout":)" + std::to_string(std::llround(timeout * 1000)) + "e-3,");
    }
    return std::string(
        detail::call(sbx_sandbox_call_start, sandbox_, "watch.read", arguments, {}).json());
  }

 private:
  sbx_sandbox* sandbox_;
  std::string id_;  // the whole object that holds it
};

// A file in the making. Destroying it before close() aborts it.
class Writer : public detail::Handle<sbx_writer> {
 public:
  explicit Writer(const Event& done) : Handle(sbx_event_take_writer(done.get())) {}
  void write(std::string_view data) {
    detail::finish(sbx_writer_write_start, get(), data.data(), data.size());
  }
  void close() { detail::finish(sbx_writer_close_start, get()); }
  void abort() { detail::finish(sbx_writer_abort_start, get()); }
};

// A sandbox's files, for as long as its Sandbox object lives. Entries are JSON.
class Files {
 public:
  explicit Files(sbx_sandbox* sandbox, std::string user = {})
      : sandbox_(sandbox), user_(std::move(user)) {}

  std::string read(const std::string& path, std::uint64_t offset = 0,
                   std::optional<std::uint64_t> size = {}) {
    sbx_file_request request = about(SBX_FILE_READ, path);
    request.offset = offset;
    request.size = size.value_or(0);
    if (size) request.flags = SBX_FILE_SET_SIZE;
    return std::string(send(request).data());
  }
  void write(const std::string& path, std::string_view data, std::optional<std::uint32_t> mode = {},
             bool append = false) {
    sbx_file_request request = about_writing(path, mode);
    request.data = data.data();
    request.size = data.size();
    if (append) request.flags |= SBX_FILE_APPEND;
    send(request);
  }
  // A `write` whose bytes come in pieces. Nothing changes inside until it is closed.
  Writer writer(const std::string& path, std::optional<std::uint32_t> mode = {}) {
    return Writer(send(about_writing(path, mode), sbx_writer_open_start));
  }
  void remove(const std::string& path, bool recursive = false) {
    sbx_file_request request = about(SBX_FILE_REMOVE, path);
    if (recursive) request.flags = SBX_FILE_RECURSIVE;
    send(request);
  }
  std::string list(const std::string& path) { return report(SBX_FILE_LIST, path); }
  std::string stat(const std::string& path) { return report(SBX_FILE_STAT, path); }
  bool exists(const std::string& path) { return report(SBX_FILE_EXISTS, path) == "true"; }
  void mkdir(const std::string& path) { send(about(SBX_FILE_MKDIR, path)); }
  void rename(const std::string& from, const std::string& to) { move(SBX_FILE_RENAME, from, to); }
  void upload(const std::string& host_path, const std::string& path) {
    move(SBX_FILE_UPLOAD, path, host_path);
  }
  void download(const std::string& path, const std::string& host_path) {
    move(SBX_FILE_DOWNLOAD, path, host_path);
  }
  // Makes `path` a symbolic link to `target`, or with `hard` another name of that file.
  void link(const std::string& path, const std::string& target, bool hard = false) {
    call("files.link", path,
         R"(,"target":)" + detail::json_string(target) + (hard ? R"(,"hard":true)" : ""));
  }
  // As `stat`, with "uid", "gid", "target", "link_id" and "attributes".
  std::string metadata(const std::string& path) { return call("files.metadata", path, ""); }
  // What `set_metadata` changes.
  struct Metadata {
    std::optional<std::uint32_t> mode = {};
    std::optional<std::uint32_t> uid = {};
    std::optional<std::uint32_t> gid = {};
    std::optional<double> mtime = {};
    std::string attributes = {};  // a JSON object of "user.*" names; a null removes one
  };
  void set_metadata(const std::string& path, const Metadata& wanted) {
    std::string more;
    if (wanted.mode) more += R"(,"mode":)" + std::to_string(*wanted.mode);
    if (wanted.uid) more += R"(,"uid":)" + std::to_string(*wanted.uid);
    if (wanted.gid) more += R"(,"gid":)" + std::to_string(*wanted.gid);
    if (!wanted.attributes.empty()) more += R"(,"attributes":)" + wanted.attributes;
    // In microseconds, since a fraction would be written as the locale has it.
    if (wanted.mtime)
      more +=
          R"(,"mtime":)" + std::to_string(static_cast<std::int64_t>(*wanted.mtime * 1e6)) + "e-6";
    call("files.set_metadata", path, more);
  }
  Watch watch(const std::string& path, bool recursive = false) {
    return {sandbox_, call("files.watch", path, recursive ? R"(,"recursive":true)" : "")};
  }

 private:
  // `more` is further members of the arguments, each after a comma.
  std::string call(const std::string& method, const std::string& path, const std::string& more) {
    const std::string arguments = R"({"path":)" + detail::json_string(path) + R"(,"user":)" +
                                  detail::json_string(user_) + more + "}";
    return std::string(
        detail::call(sbx_sandbox_call_start, sandbox_, method, arguments, {}).json());
  }
  static sbx_file_request about(std::int32_t action, const std::string& path) {
    sbx_file_request request{};
    request.struct_size = sizeof request;
    request.action = action;
    request.path = detail::c_text(path, "path");
    return request;
  }
  static sbx_file_request about_writing(const std::string& path,
                                        std::optional<std::uint32_t> mode) {
    sbx_file_request request = about(SBX_FILE_WRITE, path);
    request.mode = mode.value_or(0);
    if (mode) request.flags = SBX_FILE_SET_MODE;
    return request;
  }
  Event send(sbx_file_request request, decltype(&sbx_file_start) start = sbx_file_start) {
    request.user = detail::c_text_or_null(user_, "user");
    return detail::finish(start, sandbox_, &request);
  }
  std::string report(std::int32_t action, const std::string& path) {
    return std::string(send(about(action, path)).json());
  }
  void move(std::int32_t action, const std::string& path, const std::string& other) {
    sbx_file_request request = about(action, path);
    request.other = detail::c_text(other, "path");
    send(request);
  }

  sbx_sandbox* sandbox_;
  std::string user_;
};

// The object that a claim or a fork gives closes its sandbox when destroyed, unless detached.
class Sandbox {
 public:
  Sandbox(sbx_sandbox* owned, bool closes) : owned_(owned, Release{closes}) {}
  [[nodiscard]] sbx_sandbox* get() const noexcept { return owned_.get(); }
  void detach() noexcept { owned_.get_deleter().closes = false; }

  [[nodiscard]] std::string id() const { return sbx_sandbox_id(get()); }
  [[nodiscard]] bool warm() const { return sbx_sandbox_warm(get()) != 0; }
  // What the claim saw that will not work, each with its cure.
  [[nodiscard]] std::vector<std::string> warnings() const {
    std::vector<std::string> texts;
    while (const char* text = sbx_sandbox_warning(get(), texts.size())) texts.emplace_back(text);
    return texts;
  }
  [[nodiscard]] bool paused() const { return sbx_sandbox_paused(get()) != 0; }
  // Empty while it runs.
  [[nodiscard]] std::string close_reason() const {
    return std::string(detail::view(sbx_sandbox_close_reason(get())));
  }

  Result run(const Command& command, const Listener& on_output = {}) {
    return detail::run(command, on_output, sbx_run_start, get());
  }
  // The same without waiting, for a Queue or to cancel it.
  Operation start(const Command& command) {
    return detail::start_command(command, false, sbx_run_start, get());
  }
  Process spawn(const Command& command) {
    return Process(detail::start_command(command, false, sbx_spawn_start, get()).wait());
  }
  Process process(const std::string& id) {
    return Process(detail::finish(sbx_process_get_start, get(), detail::c_text(id, "id")));
  }
  // `kind` is "shell", "python" or "javascript". An empty `user` is the sandbox's own.
  Session session(const std::string& kind, const std::string& user = {}) {
    return Session(detail::finish(sbx_session_open_as_start, get(), detail::c_text(kind, "kind"),
                                  detail::c_text_or_null(user, "user")));
  }
  Result run_code(const std::string& language, const Command& cell,
                  const Listener& on_output = {}) {
    const char* name = detail::c_text(language, "language");
    return detail::run(cell, on_output, sbx_run_code_start, get(), name);
  }
  // As `user` sees them; by default, as the sandbox's own user does.
  [[nodiscard]] Files files(std::string user = {}) const { return Files(get(), std::move(user)); }

  // A named method, such as "checkpoint". Takes and returns JSON.
  std::string call(const std::string& method, const std::string& arguments = "{}",
                   const Listener& on_progress = {}) {
    return std::string(
        detail::call(sbx_sandbox_call_start, get(), method, arguments, on_progress).json());
  }
  // The workdir's changes since a checkpoint, for `git apply`. `arguments` are those of "patch".
  std::string patch(const std::string& arguments, const Listener& on_progress = {}) {
    return std::string(
        detail::call(sbx_sandbox_call_start, get(), "patch", arguments, on_progress).data());
  }
  // Replaces each option that `changes` names: "allow", "secrets", "idle_timeout", "max_lifetime"
  // or "metadata".
  void update(const std::string& changes) { call("update", changes); }
  void pause() { call("pause"); }
  void resume() { call("resume"); }
  // As JSON.
  std::string usage() { return call("usage"); }
  // Interrupts the cell that `run_code` is running.
  void interrupt(const std::string& language = "python") {
    call("interrupt", R"({"language":)" + detail::json_string(language) + "}");
  }
  // A stream socket to `port` on the loopback inside. The descriptor is yours to close.
  [[nodiscard]] int connect(int port) {
    const std::string arguments = R"({"port":)" + std::to_string(port) + "}";
    return sbx_event_take_socket(
        detail::call(sbx_sandbox_call_start, get(), "connect", arguments, {}).get());
  }
  Sandbox fork(const std::string& options = "{}") {
    const Event done = detail::call(sbx_sandbox_call_start, get(), "fork", options, {});
    return {sbx_event_take_sandbox(done.get()), true};
  }
  // Stores its image, plus one layer of its changes, as the image `name`. Returns that, as JSON.
  std::string commit(const std::string& name, const Listener& on_progress = {}) {
    return call("commit", detail::with_name(name), on_progress);
  }
  // The same with other settings: `config` is JSON, such as {"Cmd": ["serve"]}.
  std::string commit(const std::string& name, const std::string& config, const std::string& comment,
                     const Listener& on_progress = {}) {
    const std::string more =
        R"(,"config":)" + config + R"(,"comment":)" + detail::json_string(comment);
    return call("commit", detail::with_name(name, more), on_progress);
  }
  void close() { detail::checked(sbx_sandbox_close, get()); }

 private:
  struct Release {
    bool closes;
    void operator()(sbx_sandbox* handle) const {
      if (closes) sbx_sandbox_close(handle, nullptr);
      sbx_sandbox_free(handle);
    }
  };
  std::unique_ptr<sbx_sandbox, Release> owned_;
};

// For a registry.
struct Credentials {
  std::string username;
  std::string password;
};

// A runtime's images, for as long as its Runtime object lives. Images are JSON.
class Images {
 public:
  explicit Images(sbx_runtime* runtime) : runtime_(runtime) {}

  std::string pull(const std::string& name, const std::optional<Credentials>& auth = {},
                   const Listener& on_progress = {}) {
    std::string more;
    if (auth) {
      more = R"(,"auth":{"username":)" + detail::json_string(auth->username) + R"(,"password":)" +
             detail::json_string(auth->password) + "}";
    }
    return call("images.pull", detail::with_name(name, more), on_progress);
  }
  // Reads an OCI layout, a `docker save` archive or a tar of a root.
  std::string import_from(const std::string& path, const std::string& name,
                          const Listener& on_progress = {}) {
    return call("images.import", with_path(name, path), on_progress);
  }
  // An image with no files.
  std::string create(const std::string& name) {
    return call("images.create", detail::with_name(name));
  }
  // Writes an OCI archive.
  void export_to(const std::string& name, const std::string& path,
                 const Listener& on_progress = {}) {
    call("images.export", with_path(name, path), on_progress);
  }
  std::string list() { return call("images.list", "{}"); }
  std::string get(const std::string& name) { return call("images.get", detail::with_name(name)); }
  void remove(const std::string& name) { call("images.delete", detail::with_name(name)); }
  // Returns the bytes freed.
  std::uint64_t gc() { return std::stoull(call("images.gc", "{}")); }

 private:
  static std::string with_path(const std::string& name, const std::string& path) {
    return detail::with_name(name, R"(,"path":)" + detail::json_string(path));
  }
  std::string call(const std::string& method, const std::string& arguments,
                   const Listener& on_progress = {}) {
    return std::string(
        detail::call(sbx_runtime_call_start, runtime_, method, arguments, on_progress).json());
  }

  sbx_runtime* runtime_;
};

// As sbx_runtime_options; empty is the default.
struct RuntimeOptions {
  std::string state_dir;
  std::string config_json;
  std::string config_path;
};

namespace detail {

template <class T, class Function>
T* with_options(Function function, const RuntimeOptions& options) {
  sbx_runtime_options plain{};
  plain.struct_size = sizeof plain;
  plain.state_dir = c_text_or_null(options.state_dir, "state_dir");
  plain.config_json = c_text_or_null(options.config_json, "config_json");
  plain.config_path = c_text_or_null(options.config_path, "config_path");
  return obtain<T>(function, &plain);
}

}  // namespace detail

// The runtime closes at close(), or with the last object that came from it.
class Runtime : public detail::Handle<sbx_runtime> {
 public:
  using Handle::Handle;
  explicit Runtime(const RuntimeOptions& options = {})
      : Handle(detail::with_options<sbx_runtime>(sbx_runtime_open, options)) {}

  Sandbox claim(const std::string& options = "{}") {
    return {detail::obtain<sbx_sandbox>(sbx_claim, get(), detail::c_text(options, "options")),
            true};
  }
  // The same, with the progress of an image's pull.
  Sandbox claim(const std::string& options, const Listener& on_progress) {
    const char* json = detail::c_text(options, "options");
    const Event done = Operation::start(sbx_claim_start, get(), json).wait(on_progress);
    return {sbx_event_take_sandbox(done.get()), true};
  }
  [[nodiscard]] Images images() const { return Images(get()); }
  // A running sandbox, which stays open when this object goes.
  Sandbox find(const std::string& id) {
    return {detail::obtain<sbx_sandbox>(sbx_sandbox_get, get(), detail::c_text(id, "id")), false};
  }
  Runtime client(const std::string& token) {
    return Runtime(
        detail::obtain<sbx_runtime>(sbx_runtime_client, get(), detail::c_text(token, "token")));
  }
  // Its "tenant", "scopes", "token_id" and "expires", as JSON.
  std::string identity() { return call("identity"); }
  // A named method, such as "wait_ready". Takes and returns JSON.
  std::string call(const std::string& method, const std::string& arguments = "{}",
                   const Listener& on_progress = {}) {
    return std::string(
        detail::call(sbx_runtime_call_start, get(), method, arguments, on_progress).json());
  }
  // Sandbox::patch, between two checkpoints: `arguments` are those of "checkpoints.patch".
  std::string patch(const std::string& arguments, const Listener& on_progress = {}) {
    return data_of("checkpoints.patch", arguments, on_progress);
  }
  // One file of a checkpoint.
  std::string read_saved(const std::string& id, const std::string& path) {
    return data_of(
        "checkpoints.read",
        R"({"id":)" + detail::json_string(id) + R"(,"path":)" + detail::json_string(path) + "}",
        {});
  }
  void close() noexcept { sbx_runtime_close(get()); }

 private:
  std::string data_of(const char* method, const std::string& arguments,
                      const Listener& on_progress) {
    return std::string(
        detail::call(sbx_runtime_call_start, get(), method, arguments, on_progress).data());
  }
};

// What this host can do, as JSON.
inline std::string doctor(const RuntimeOptions& options = {}) {
  const Event done(detail::with_options<sbx_event>(sbx_doctor, options));
  done.check();
  return std::string(done.json());
}

}  // namespace sandbox

#endif
