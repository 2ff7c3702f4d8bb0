// kill -9, at random moments, of each of the three kinds of process.
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <random>

#include "support/sandboxes.hpp"

namespace sbx::test {
namespace {

std::size_t directories_in(const std::string& path) {
  std::size_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(path))
    count += entry.is_directory() ? 1 : 0;
  return count;
}

void import_into(const TempDir& state) {
  sandbox::Runtime runtime({state.path(), configuration(), {}});
  import_guest_image(runtime);
  runtime.close();
}

// The moments are spread over the time that a host takes to open, work and close.
void strike(Root root, int rounds) {
  const TempDir state;
  Json pool{{"min", 2}, {"max", 2}};
  if (root == Root::Image) {
    import_into(state);
    pool["image"] = kGuestImage;
  }
  const std::string config = configuration({{"pools", {{"default", pool}}}});
  const std::vector<std::string> once{built("host_embedder"), "once", state.path(), config};
  const double began = monotonic_now();
  REQUIRE(run_on_host(once).status == 0);
  const double life = monotonic_now() - began;
  const std::string mounts = must(read_file(AT_FDCWD, "/proc/self/mountinfo"));
  // Whatever outlives its parent comes to this process, and so cannot go unseen.
  REQUIRE(::prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): the same blows each time

  for (int round = 0; round < rounds; ++round) {
    INFO("round ", round);
    FdPair input = must(make_pipe());
    const Fd host = must(link::spawn_program(once[0], {once[0], "churn", state.path(), config}, {},
                                             {input.first.get(), -1, STDERR_FILENO}));
    const pid_t pid = children_of(::getpid()).at(0);
    std::vector<pid_t> targets{pid};
    // A launcher that dies while the runtime opens only fails the opening.
    if (round % 3 != 0) REQUIRE(eventually([&] { return daemons_of(pid).size() >= 2; }));
    ::usleep(static_cast<useconds_t>(std::uniform_real_distribution(0.0, life * 1e6)(random)));
    if (round % 3 != 0)
      REQUIRE(eventually([&] {
        return !(targets = round % 3 == 1 ? children_of(pid) : daemons_of(pid)).empty();
      }));
    ::kill(targets[random() % targets.size()], SIGKILL);
    input.second.reset();
    // A host that lives must have gone on to run a command.
    CHECK(exit_status_of(host.get()) == (round % 3 == 0 ? 128 + SIGKILL : 0));
    REQUIRE(eventually([] { return ::waitpid(-1, nullptr, WNOHANG) < 0; }));
    if (round % 3 != 0) CHECK(directories_in(state.path() + "/scratch") == 0);
    if (cgroup_parent() != nullptr) CHECK(directories_in(cgroup_parent()) == 0);
  }
  ::prctl(PR_SET_CHILD_SUBREAPER, 0);
  REQUIRE(run_on_host(once).status == 0);
  CHECK(directories_in(state.path() + "/scratch") == 0);
  CHECK(must(read_file(AT_FDCWD, "/proc/self/mountinfo")) == mounts);
}

}  // namespace

TEST_BOTH_ROOTS("a few kills leave nothing behind", kSlow) { strike(root, 4); }

TEST_CASE("200 kills leave nothing behind" * doctest::test_suite("slow")) {
  strike(Root::Host, 202);
}

// A change of user makes the kernel forget that the daemon is to die with its parent.
TEST_CASE("a killed launcher ends the daemon of an image that has acted for another user" *
          doctest::test_suite(kSlow)) {
  const TempDir state;
  import_into(state);
  const std::string config =
      configuration({{"pools", {{"default", {{"image", kGuestImage}, {"user", "7:7"}}}}}});
  FdPair input = must(make_pipe());
  FdPair output = must(make_pipe());
  const std::string program = built("host_embedder");
  const Fd host =
      must(link::spawn_program(program, {program, "hold", state.path(), config}, {},
                               {input.first.get(), output.second.get(), STDERR_FILENO}));
  output.second.reset();
  REQUIRE(wait_readable(output.first.get(), 60));
  const pid_t pid = children_of(::getpid()).at(0);
  const Fd daemon = must(own(::syscall(SYS_pidfd_open, daemons_of(pid).at(0), 0), "pidfd_open"));

  // A host that ran would end the daemon itself.
  ::kill(pid, SIGSTOP);
  REQUIRE(::waitpid(pid, nullptr, WUNTRACED) == pid);
  CHECK_FALSE(wait_readable(daemon.get(), 0));
  ::kill(children_of(pid).at(0), SIGKILL);
  CHECK(wait_readable(daemon.get(), 30));
  ::kill(pid, SIGCONT);
  input.second.reset();
  CHECK(exit_status_of(host.get()) == 0);
}

TEST_BOTH_ROOTS("a dead launcher is replaced", kSlow) {
  Bench bench(root, Json{{"pools", {{"default", {{"min", 2}, {"max", 2}}}}}});
  bench.runtime.call("wait_ready", R"({"timeout": 60})");
  auto before = bench.claim();
  ::kill(children_of(::getpid()).at(0), SIGKILL);
  CHECK(eventually([&] { return before.close_reason() == "crashed"; }));
  CHECK(thrown_by([&] { before.run(Command::script("true")); }).code() == SBX_CLOSED);
  auto after = bench.claim();
  check_alive(after);
}

}  // namespace sbx::test
