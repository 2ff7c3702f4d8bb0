// Attempts on the daemon and the keepers, and by a daemon on the host.
#include "containment/attempts.hpp"

namespace sbx::test {
namespace {

bool watcher_is_inspecting() {
  return std::ranges::any_of(own_descriptors(), [](const DirectoryEntry& fd) {
    const auto target = read_link(AT_FDCWD, "/proc/self/fd/" + fd.name);
    return target && target->ends_with("sysvipc/shm");
  });
}

// Reads a file while guest_liar stands in for the daemon, which is stopped.
std::optional<sandbox::Error> read_through_liar(Bench& bench, sandbox::Sandbox& box,
                                                pid_t bystander, const std::string& lie) {
  Command command = Command::program({"/liar", lie});
  command.flags = SBX_OPEN_STDIN;
  const bool watched = bench.layer("memory") != "hard";
  auto liar = box.spawn(command);
  // The watcher asks early, and a daemon that is stopped half way would leave it unanswered.
  if (watched) REQUIRE(eventually(watcher_is_inspecting));
  if (lie == "none" && bench.root == Root::Host) ::usleep(2'000'000);
  for (const pid_t daemon : daemons_of(::getpid())) {
    if (daemon == bystander) continue;
    ::kill(daemon, SIGSTOP);
    REQUIRE(eventually([&] {
      return contains(must(read_file(AT_FDCWD, "/proc/" + std::to_string(daemon) + "/stat")),
                      ") T ");
    }));
  }
  try {
    liar.write("\n");
    if (lie == "unsolicited" || lie == "short" || lie == "blind")
      REQUIRE(eventually([&] { return !box.close_reason().empty(); }));
    box.files().read("anything");
    return std::nullopt;
  } catch (const sandbox::Error& error) {
    return error;
  }
}

}  // namespace

TEST_BOTH_ROOTS("the daemon cannot be traced, read, re-limited or slowed", kEveryKernel) {
  // With ptrace allowed and no Landlock, so that what holds is the daemon's own guard.
  Json config = switches({"no_landlock"});
  config["pools"]["default"]["syscalls"] = "debug";
  Bench bench(root, config);
  auto box = bench.claim();
  for (const std::string name : {"trace", "memory", "descriptors", "executable", "oom-score",
                                 "limit", "pin", "renice", "idle-scheduler", "idle-io"}) {
    INFO(name);
    const int error = inside(box, name, "1");
    CHECK((error == EPERM || error == EACCES));
    CHECK(inside(box, name, "child") == 0);
  }

  // Not being dumpable guards it too; this is the kept capability alone.
  config["test"]["dumpable"] = true;
  Bench dumpable(root, config);
  auto other = dumpable.claim();
  CHECK(inside(other, "trace", "1") == EPERM);
  CHECK(inside(other, "memory", "1") == EACCES);
}

TEST_BOTH_ROOTS("signals from inside do not end or stop the sandbox", kSlow) {
  Bench bench(root);
  auto box = bench.claim();
  CHECK(output_of(
            box,
            "for s in $(seq 64); do kill -$s 1; done; sleep 60 & kill -9 $!; wait $!; echo $?") ==
        "137\n");
  check_alive(box);
  CHECK(output_of(box, "kill -STOP -1; echo resumed") == "resumed\n");
  CHECK(box.run(Command::script("kill -9 -1; sleep 60")).reason() == "signaled");
  check_alive(box);
}

TEST_BOTH_ROOTS("a command that kills or stops its keeper does not escape", kSlow) {
  Bench bench(root);
  auto box = bench.claim();
  auto bystander = box.spawn(Command::program({"sleep", "600"}));
  const std::string beat =
      "setsid sh -c 'for i in $(seq 3000); do echo x >>beat; sleep .02; done' & until [ -s beat ]; "
      "do sleep .01; done; echo ready; ";
  for (const std::string blow :
       {"kill -9 $PPID; sleep 60", "for i in $(seq 3000); do kill -STOP $PPID; sleep .02; done",
        "/flood hops 20000 60; sleep 60"}) {
    INFO(blow);
    auto process = box.spawn(Command::script("rm -f beat; exec 9>held; flock 9; " + beat + blow));
    process.expect("ready", 60);
    if (blow.starts_with("/flood"))
      REQUIRE(eventually([&] { return box.files().read("beat").find("xx") != std::string::npos; }));
    if (!blow.starts_with("kill -9")) process.kill();
    CHECK(process.wait(60)->signal == SIGKILL);
    // Every descendant holds the lock, and would for a minute if it were left alive.
    CHECK(box.run(Command::script("flock -w 30 held true")).ok());
  }
  CHECK(thrown_by([&] { bystander.wait(0); }).code() == SBX_TIMEOUT);
  CHECK(output_of(
            box, "grep -hc '^State:.S' $(grep -lx sleep /proc/[0-9]*/comm | sed s/comm/status/)") ==
        "1\n");
}

TEST_BOTH_ROOTS("a daemon that lies loses its own sandbox and nothing else", kSlow) {
  Bench bench(root, switches({"leak_socket"}));
  auto bystander = bench.claim();
  const pid_t spared = daemons_of(::getpid()).at(0);
  {
    auto honest = bench.claim();
    CHECK_FALSE(read_through_liar(bench, honest, spared, "none"));
    CHECK(honest.close_reason().empty());
  }
  const std::size_t descriptors = own_descriptors().size();
  for (const std::string lie :
       {"unsolicited", "short", "oversized", "trailing-bytes", "wrong-id", "spilled",
        "no-descriptor", "many-descriptors", "pipe", "device", "proc", "blind"}) {
    // The others are about the form of a message, which the root has no part in.
    if (root == Root::Image && lie != "device" && lie != "proc") continue;
    INFO(lie);
    REQUIRE(eventually([] { return !watcher_is_inspecting(); }));
    auto box = bench.claim();
    const auto error = read_through_liar(bench, box, spared, lie);
    REQUIRE(error);
    CHECK(error->code() == SBX_CLOSED);
    CHECK(box.close_reason() == "crashed");
  }
  CHECK(eventually([&] { return own_descriptors().size() <= descriptors; }));
  CHECK(daemons_of(::getpid()) == std::vector{spared});
  check_alive(bystander);
}

TEST_CASE("a silent daemon loses its sandbox, with all that runs in it") {
  Bench bench(Json{{"test", {{"patience", 3}}}});
  auto box = bench.claim();
  auto process = box.spawn(Command::program({"sleep", "600"}));
  ::kill(daemons_of(::getpid()).at(0), SIGSTOP);
  CHECK(thrown_by([&] { box.files().stat("."); }).code() == SBX_CLOSED);
  CHECK(box.close_reason() == "crashed");
  box.close();
  CHECK(daemons_of(::getpid()).empty());
}

}  // namespace sbx::test
