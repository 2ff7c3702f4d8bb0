// The things that C++ suites compare: a sandbox on the C ABI, a bare process, and bubblewrap.
// A failure ends the suite, so that no figure is ever the time of an error.
#pragma once

#include <sandbox/sandbox.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

namespace bench {

inline void require(bool good, const char* what) {
  if (good) return;
  std::fprintf(stderr, "failed: %s\n", what);
  std::_Exit(1);
}

// Calls a function of the C ABI, whose last two parameters are its result and its error.
template <class Out, class Function, class... Arguments>
Out* get(Function function, Arguments... arguments) {
  Out* out = nullptr;
  sbx_error* error = nullptr;
  if (function(arguments..., &out, &error) != SBX_OK) require(false, sbx_error_message(error));
  return out;
}

using Event = std::unique_ptr<sbx_event, decltype(&sbx_event_free)>;
using Runtime = std::unique_ptr<sbx_runtime, decltype(&sbx_runtime_free)>;

inline Event finish(sbx_op* op) { return {get<sbx_event>(sbx_op_wait, op), sbx_event_free}; }

inline Event call(const Runtime& runtime, const char* method, const char* arguments) {
  return finish(get<sbx_op>(sbx_runtime_call_start, runtime.get(), method, arguments));
}

// Returns once the pools are full.
inline Runtime open_runtime(const char* config) {
  const sbx_runtime_options options{.struct_size = sizeof options, .config_json = config};
  Runtime runtime(get<sbx_runtime>(sbx_runtime_open, &options), sbx_runtime_free);
  call(runtime, "wait_ready", "{}");
  return runtime;
}

// A program and its arguments, ended by nullptr.
using Argv = std::vector<const char*>;

class Sandbox {
 public:
  explicit Sandbox(const Runtime& runtime, const char* options = nullptr)
      : handle_(get<sbx_sandbox>(sbx_claim, runtime.get(), options)) {}
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox() {
    require(sbx_sandbox_close(handle_, nullptr) == SBX_OK, "close a sandbox");
    sbx_sandbox_free(handle_);
  }

  [[nodiscard]] sbx_sandbox* handle() const { return handle_; }

  void run(const Argv& argv) const {
    const sbx_command command{.struct_size = sizeof command, .argv = argv.data()};
    const Event done(get<sbx_event>(sbx_run, handle_, &command), sbx_event_free);
    require(done->result->exit_code == 0, argv[0]);
  }

 private:
  sbx_sandbox* handle_;
};

// The environment is as small as a sandbox's, since a large one slows every exec.
inline pid_t spawn(const Argv& argv, const posix_spawn_file_actions_t* actions = nullptr) {
  static const Argv environment = {"PATH=/usr/bin:/bin", "LANG=C.UTF-8", nullptr};
  pid_t child = 0;
  require(posix_spawn(&child, argv[0], actions, nullptr, const_cast<char* const*>(argv.data()),
                      const_cast<char* const*>(environment.data())) == 0,
          argv[0]);
  return child;
}

inline void reap(pid_t child) {
  int status = 0;
  require(waitpid(child, &status, 0) == child && status == 0, "a peer's command");
}

inline void run_bare(const Argv& argv) { reap(spawn(argv)); }

// The command in bubblewrap, with the same namespaces and a like root, but no filter or limits.
inline Argv bubblewrapped(const Argv& argv) {
  Argv all = {"/usr/bin/bwrap", "--unshare-all", "--die-with-parent"};
  all.insert(all.end(), {"--ro-bind", "/usr", "/usr", "--proc", "/proc", "--dev", "/dev"});
  all.insert(all.end(), {"--symlink", "usr/bin", "/bin", "--symlink", "usr/lib", "/lib"});
  all.insert(all.end(), {"--symlink", "usr/lib64", "/lib64", "--tmpfs", "/tmp"});
  all.insert(all.end(), argv.begin(), argv.end());
  return all;
}

}  // namespace bench
