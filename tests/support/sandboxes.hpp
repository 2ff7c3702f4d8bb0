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

// What a sandbox's root is made of: the host's system directories, or guests/image.sh's image.
enum class Root { Host, Image };

// It names the loopback, so that a pull by mistake would not leave the machine.
inline constexpr const char* kGuestImage = "127.0.0.1/guest:1";

inline void import_guest_image(sandbox::Runtime& runtime) {
  runtime.call("images.import",
               dump_json({{"path", built("guest_image.tar")}, {"name", kGuestImage}}));
}

// A claim's options, for that root.
inline Json on_root(Root root, Json options) {
  if (root == Root::Image) options.update({{"image", kGuestImage}, {"pull", "never"}});
  return options;
}

// The emulated kernels of scripts/kernels.sh leave out the suite "slow".
inline constexpr const char* kEveryKernel = "";
inline constexpr const char* kSlow = "slow";

// Two test cases with one body, which gets `root`. The one with an image is in `suite`.
#define TEST_BOTH_ROOTS(name, suite) SBX_BOTH_ROOTS(DOCTEST_ANONYMOUS(on_both_roots_), name, suite)
// NOLINTBEGIN(bugprone-macro-parentheses): literals are joined
#define SBX_BOTH_ROOTS(body, name, suite)                                              \
  static void body(Root root);                                                         \
  TEST_CASE(name) { body(Root::Host); }                                                \
  TEST_CASE(name " (in an image)" * doctest::test_suite(suite)) { body(Root::Image); } \
  static void body(Root root)
// NOLINTEND(bugprone-macro-parentheses)

struct Bench {
  explicit Bench(const Json& changes = Json::object()) : Bench(Root::Host, changes) {}
  explicit Bench(Root kind, const Json& changes = Json::object())
      : root(kind), runtime({state.path(), configuration(changes), {}}) {
    if (root == Root::Image) import_guest_image(runtime);
  }
  ~Bench() { runtime.close(); }
  sandbox::Sandbox claim(const Json& options = Json::object()) {
    return runtime.claim(dump_json(on_root(root, options)));
  }
  std::string layer(const char* name) {
    return Json::parse(runtime.call("doctor"))["layers"][name]["state"];
  }
  // Whether an image has users besides root. If not, whatever asks for another stays root.
  bool has_users() {
    const std::string users = Json::parse(runtime.call("doctor"))["images"]["users"];
    if (const char* expected = ::secure_getenv("SBX_TEST_EXPECT_USERS")) REQUIRE(users == expected);
    return users == "real";
  }
  // Claims a warm member of a new pool that has the image, and is otherwise like the default one.
  sandbox::Sandbox claim_warm(Json options = Json::object()) {
    Json pool = Json::parse(configuration())["pools"]["default"];
    options["pool"] = pool["name"] = "warm-" + must(random_hex(4));
    pool.update({{"image", kGuestImage}, {"min", 1}, {"max", 1}});
    runtime.call("pools.add", dump_json(pool));
    runtime.call("wait_ready", R"({"timeout": 60})");
    return runtime.claim(dump_json(options));
  }

  Root root;
  TempDir state;
  sandbox::Runtime runtime;
};

inline Command as_user(std::string user, Command command) {
  command.user = std::move(user);
  return command;
}

inline std::string output_of(sandbox::Sandbox& box, const std::string& script,
                             const std::string& user = {}) {
  const sandbox::Result result = box.run(as_user(user, Command::script(script)));
  INFO(script, ": ", std::string(result.err()));
  REQUIRE(result.ok());
  return std::string(result.out());
}

inline void check_alive(sandbox::Sandbox& box) { CHECK(output_of(box, "echo alive") == "alive\n"); }

// Returns its id.
inline std::string checkpoint_of(sandbox::Sandbox& box) {
  return Json::parse(box.call("checkpoint"))["id"];
}

inline void restore(sandbox::Sandbox& box, const std::string& checkpoint) {
  box.call("restore", dump_json({{"checkpoint", checkpoint}, {"overwrite_host", true}}));
}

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
