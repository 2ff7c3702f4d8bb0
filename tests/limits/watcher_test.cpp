#include "limits/watcher.hpp"

#include <spawn.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "limits/cpu_clocks.hpp"
#include "support/support.hpp"

namespace sbx::test {
namespace {

TEST_CASE("a turn comes early if the machine takes more memory than its respite") {
  const TempDir disk;
  std::atomic<int> turns = 0;
  std::atomic<bool> patient_woken = false;
  const auto watcher = must(limits::Watcher::start(disk.path()));
  watcher->schedule(&patient_woken, {3600, std::uint64_t{1} << 60}, [&] { patient_woken = true; });
  // The first has no reading to count from.
  for (const int round : {1, 2}) {
    watcher->schedule(&turns, {3600, 8 << 20}, [&] { ++turns; });
    CHECK(eventually([&] {
      must(write_file(disk.fd(), "grows", std::string(1 << 20, 'x')));
      return turns == round;
    }));
  }
  CHECK_FALSE(patient_woken);
}

TEST_CASE("looks that compute or block hold up no other") {
  const TempDir disk;
  std::atomic<bool> released = false;
  std::atomic<int> begun = 0;
  const auto watcher = must(limits::Watcher::start(disk.path()));
  for (const bool computes : {true, false, true}) {
    watcher->post_look([&, computes] {
      ++begun;
      while (!released) computes ? std::this_thread::yield() : void(::usleep(100'000));
    });
  }
  CHECK(eventually([&] { return begun == 3; }));
  released = true;
}

TEST_CASE("a look that waits for its stand-in is not given the patience of a slow machine") {
  const TempDir disk;
  const std::string fifo = disk.path() + "/fifo";
  REQUIRE(::mkfifo(fifo.c_str(), 0600) == 0);
  // posix_spawn suspends its caller as Launcher::as_owner does, here until the FIFO is opened.
  const auto stand_in = [&] {
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_addopen(&actions, 0, fifo.c_str(), O_RDONLY, 0);
    std::vector<std::string> argv{"true"};
    pid_t child = 0;
    if (::posix_spawnp(&child, "true", &actions, nullptr, c_strings(argv).data(), environ) == 0)
      ::waitpid(child, nullptr, 0);
    ::posix_spawn_file_actions_destroy(&actions);
  };
  CHECK(eventually([&] {
    std::atomic<double> waited = 0;
    const double began = monotonic_now();
    const auto watcher = must(limits::Watcher::start(disk.path()));
    watcher->post_look(stand_in);
    watcher->post_look([&] { waited = monotonic_now() - began; });
    const bool served = eventually([&] { return waited > 0; });
    must(open_at(AT_FDCWD, fifo, O_WRONLY));
    return served && waited < 0.5;
  }));
}

TEST_CASE("the clocks stand while a descendant sleeps, and move when it runs or ends") {
  const FdPair nudge = must(make_pipe());
  const pid_t child = ::fork();
  if (child == 0) {
    for (char byte = 0; ::read(nudge.first.get(), &byte, 1) == 1;) continue;
    ::_exit(0);
  }
  std::optional<limits::CpuClocks> clocks;
  const auto settle = [&] {
    clocks = must(limits::CpuClocks::beneath(::getpid()));
    const std::string status =
        must(read_file(AT_FDCWD, "/proc/" + std::to_string(child) + "/stat"));
    return contains(status, ") S ") && !clocks->moved();
  };
  CHECK(eventually(settle));
  must(write_all(nudge.second.get(), "x"));
  CHECK(eventually([&] { return clocks->moved(); }));
  CHECK(eventually(settle));
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  CHECK(clocks->moved());
}

}  // namespace
}  // namespace sbx::test
