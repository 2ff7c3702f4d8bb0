// What the tests that run real sandboxes share.
#pragma once

#include <sys/wait.h>

#include <csignal>
#include <sandbox/sandbox.hpp>

#include "base/clock.hpp"
#include "base/json.hpp"
#include "base/processes.hpp"
#include "base/text.hpp"
#include "link/spawn.hpp"
#include "support/support.hpp"

namespace sbx::test {

using sandbox::Command;

// A program that was built beside this one.
inline std::string built(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

// Where the tests were given one, every runtime uses it.
inline const char* cgroup_parent() { return ::secure_getenv("SBX_TEST_CGROUP_PARENT"); }

// No pool unless asked, so that the only sandboxes are the test's.
inline std::string configuration(const Json& changes = Json::object()) {
  Json config{{"pools", {{"default", {{"max", 0}}}}}};
  for (const char* guest : {"attempt", "flood", "liar"}) {
    config["pools"]["default"]["mounts"].push_back(
        {{"source", built(std::string("guest_") + guest)}, {"target", std::string("/") + guest}});
  }
  if (cgroup_parent() != nullptr) config["cgroup_parent"] = cgroup_parent();
  config.merge_patch(changes);
  return dump_json(config);
}

struct Bench {
  explicit Bench(const Json& changes = Json::object())
      : runtime({state.path(), configuration(changes), {}}) {}
  ~Bench() { runtime.close(); }
  sandbox::Sandbox claim(const Json& options = Json::object()) {
    return runtime.claim(dump_json(options));
  }
  std::string layer(const char* name) {
    return Json::parse(runtime.call("doctor"))["layers"][name]["state"];
  }

  TempDir state;
  sandbox::Runtime runtime;
};

inline std::string output_of(sandbox::Sandbox& box, const std::string& script) {
  const sandbox::Result result = box.run(Command::script(script));
  INFO(script, ": ", std::string(result.err()));
  REQUIRE(result.ok());
  return std::string(result.out());
}

inline void check_alive(sandbox::Sandbox& box) { CHECK(output_of(box, "echo alive") == "alive\n"); }

// The error that a call has to throw.
template <class Body>
sandbox::Error thrown_by(Body body) {
  try {
    body();
  } catch (const sandbox::Error& error) {
    return error;
  }
  FAIL("nothing was thrown");
  return {SBX_OK, ""};
}

struct Finished {
  int status;  // 128 + n for signal n
  std::string output;
};

inline int exit_status_of(int pidfd) {
  siginfo_t ended{};
  REQUIRE(::waitid(static_cast<idtype_t>(3), static_cast<id_t>(pidfd), &ended, WEXITED) == 0);
  return ended.si_status + (ended.si_code == CLD_EXITED ? 0 : 128);
}

// With no sandbox. `extra` becomes its descriptor 3.
inline Finished run_on_host(const std::vector<std::string>& argv,
                            const std::vector<std::string>& env = {}, int extra = -1) {
  FdPair pipe = must(make_pipe());
  std::vector<int> fds{-1, pipe.second.get(), STDERR_FILENO};
  if (extra >= 0) fds.push_back(extra);
  const Fd process = must(link::spawn_program(argv[0], argv, env, fds));
  pipe.second.reset();
  std::string output = must(read_all(pipe.first.get()));
  return {exit_status_of(process.get()), std::move(output)};
}

inline std::vector<pid_t> children_of(pid_t parent) {
  const Fd proc = must(open_at(AT_FDCWD, "/proc", O_RDONLY));
  std::vector<pid_t> children;
  for (const auto& [pid, process] : must(read_processes(proc.get()))) {
    if (process.parent == parent && !process.dead()) children.push_back(pid);
  }
  return children;
}

// The daemons beneath a host whose only child is its launcher.
inline std::vector<pid_t> daemons_of(pid_t host) {
  const auto launchers = children_of(host);
  return launchers.empty() ? launchers : children_of(launchers.front());
}

}  // namespace sbx::test
