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

// The moments are spread over the time that a host takes to open, work and close.
void strike(int rounds) {
  const TempDir state;
  const std::string config = configuration({{"pools", {{"default", {{"min", 2}, {"max", 2}}}}}});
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

TEST_CASE("a few kills leave nothing behind") { strike(4); }

TEST_CASE("200 kills leave nothing behind" * doctest::test_suite("slow")) { strike(202); }

TEST_CASE("a dead launcher is replaced") {
  Bench bench(Json{{"pools", {{"default", {{"min", 2}, {"max", 2}}}}}});
  bench.runtime.call("wait_ready", R"({"timeout": 60})");
  auto before = bench.claim();
  ::kill(children_of(::getpid()).at(0), SIGKILL);
  CHECK(eventually([&] { return before.close_reason() == "crashed"; }));
  CHECK(thrown_by([&] { before.run(Command::script("true")); }).code() == SBX_CLOSED);
  auto after = bench.claim();
  check_alive(after);
}

}  // namespace sbx::test
