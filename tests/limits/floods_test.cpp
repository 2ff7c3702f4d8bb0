// Bounded floods. The control is the same flood in a sandbox whose limit is higher.
#include <set>

#include "support/sandboxes.hpp"

namespace sbx::test {
namespace {

// One that holds on gives a watcher time to see it; a limit that works ends it long before.
sandbox::Result flood(sandbox::Sandbox& box, const std::string& kind, int amount, int hold = 0) {
  return box.run(Command::program({"/flood", kind, std::to_string(amount), std::to_string(hold)}));
}

int number_in(std::string_view output) { return parse_integer<int>(trim(output)).value_or(-1); }

}  // namespace

TEST_BOTH_ROOTS("a flood of memory ends its command, and only that", kSlow) {
  Bench bench(root);
  auto box = bench.claim({{"memory", "24M"}});
  auto bystander = box.spawn(Command::program({"sleep", "600"}));
  for (const std::string kind : {"memory", "shared", "memfd", "segments"}) {
    INFO(kind);
    const sandbox::Result result = flood(box, kind, 48, 30);
    CHECK(result.reason() == "out_of_memory");
    CHECK(result.exit_code() == 137);
    check_alive(box);
    CHECK(flood(box, "memory", 4).ok());
    // In a cgroup the kernel kills the largest process, and the later kinds make none large.
    if (kind == "shared") CHECK(thrown_by([&] { bystander.wait(0); }).code() == SBX_TIMEOUT);
    auto control = bench.claim();
    CHECK(flood(control, kind, 48).ok());
  }
}

TEST_CASE("processes that share their pages are not charged twice") {
  Bench bench;
  auto box = bench.claim({{"memory", "64M"}});
  output_of(
      box,
      "printf -v big '%8000000s' x; for i in $(seq 12); do (read -t 1 <> <(:); true) & done; wait");
}

TEST_BOTH_ROOTS("a flood of tmpfs leaves room to empty it", kSlow) {
  Bench bench(root);
  auto box = bench.claim({{"memory", "32M"}});
  CHECK(number_in(flood(box, "tmpfs", 48).out()) == 16);
  CHECK(output_of(box, "rm /dev/shm/*; ls /dev/shm").empty());
  auto control = bench.claim();
  CHECK(flood(control, "tmpfs", 48).ok());
}

TEST_BOTH_ROOTS("a flood of processes or threads stops at the limit, and commands still start",
                kSlow) {
  Bench bench(root);
  auto box = bench.claim({{"processes", 16}});
  auto control = bench.claim();
  for (const std::string kind : {"threads", "processes"}) {
    INFO(kind);
    const int got = number_in(flood(box, kind, 64, 60).out());
    CHECK(got >= 14);
    CHECK(got <= 16);
    check_alive(box);
    CHECK(control.spawn(Command::program({"/flood", kind, "64", "60"})).expect("\n", 60) == "64\n");
  }
}

TEST_BOTH_ROOTS("a flood of disk ends its command, and deleting makes room again", kSlow) {
  Bench bench(root);
  for (const auto& [name, amount] :
       {std::pair{"files", 40}, {"tmp", 40}, {"nameless", 40}, {"buried", 40}, {"inodes", 2000}}) {
    const std::string kind = name;
    INFO(kind);
    auto box = bench.claim({{"disk", kind == "buried" ? "36M" : "4M"}});
    CHECK(flood(box, kind, amount, 30).reason() == "disk_full");
    if (kind != "nameless") CHECK(box.run(Command::script("echo x >more")).reason() == "disk_full");
    output_of(box, "chmod -R u+rwX .; rm -rf ./* /tmp/*");
    CHECK(flood(box, "files", 1).ok());
    auto control = bench.claim();
    CHECK(flood(control, kind, amount).ok());
  }
}

TEST_CASE("the users of an image share one allowance of processes and of inotify") {
  Bench bench(Root::Image);
  const auto check_bounds = [](sandbox::Sandbox& box) {
    auto holder = box.spawn(Command::program({"/flood", "spread-processes", "64", "60"}));
    const int got = number_in(holder.expect("\n", 60));
    CHECK(got >= 14);
    CHECK(got <= 21);  // the limit, and the room that is kept for more commands
    holder.kill();
    CHECK(eventually(
        [&] { return output_of(box, "grep -lx flood /proc/[0-9]*/comm; true").empty(); }));
    CHECK(number_in(flood(box, "spread-inotify", 40).out()) == 32);
  };
  auto box = bench.claim({{"processes", 16}});
  check_bounds(box);
  restore(box, checkpoint_of(box));
  check_bounds(box);
  auto warm = bench.claim_warm({{"processes", 16}});
  check_bounds(warm);

  auto control = bench.claim();
  CHECK(control.spawn(Command::program({"/flood", "spread-processes", "64", "60"}))
            .expect("\n", 60) == "64\n");
  CHECK(run_on_host({built("guest_flood"), "inotify", "40"}).output == "40\n");
}

TEST_CASE("the users of an image share one allowance of memory" * doctest::test_suite(kSlow)) {
  Bench bench(Root::Image);
  auto box = bench.claim({{"memory", "24M"}});
  auto control = bench.claim();
  for (const std::string kind : {"spread-memory", "spread-memfd", "spread-segments"}) {
    INFO(kind);
    CHECK(flood(box, kind, 48, 30).reason() == "out_of_memory");
    CHECK(flood(control, kind, 48).ok());
    // No user's segments are left to fill it.
    CHECK(eventually([&] { return output_of(box, "grep -c . /proc/sysvipc/shm") == "1\n"; }));
  }
  const auto four_users = [](const std::string& seconds) {
    return Command::script("for user in 1 2 3 4; do setpriv --reuid $user /flood memory 12 " +
                           seconds + " & done; wait -n && wait");
  };
  CHECK(box.run(four_users("30")).reason() == "out_of_memory");
  CHECK(control.run(four_users("0")).out() == "12\n12\n12\n12\n");
}

TEST_CASE("the disk limit covers the whole root of an image, whoever writes" *
          doctest::test_suite(kSlow)) {
  Bench bench(Root::Image);
  for (const std::string kind : {"spread-files", "spread-nameless"}) {
    INFO(kind);
    // Behind a directory that only another user may open. The spinning shows the watcher that
    // something runs, which so small a flood might not.
    const std::string start =
        "mkdir -p /etc/closed/open; cd /etc/closed/open; chmod 777 .; chmod 700 ..; chown 7 ..; "
        "/flood " +
        kind;
    const Command fill = Command::script(start + " 16 30 & /flood spin 3000");
    auto box = bench.claim({{"disk", "4M"}});
    const std::string empty = checkpoint_of(box);
    CHECK(box.run(fill).reason() == "disk_full");
    restore(box, empty);
    CHECK(flood(box, "files", 1).ok());
    CHECK(box.run(fill).reason() == "disk_full");
    auto control = bench.claim();
    output_of(control, start + " 16");
  }
  // A change to a file of the image copies it.
  auto box = bench.claim({{"disk", "1M"}});
  CHECK(box.run(Command::script("touch /bin/*; /flood spin 3000")).reason() == "disk_full");
}

TEST_CASE("a command that fills the disk after a quiet spell is ended too") {
  Bench bench;
  auto box = bench.claim({{"disk", "4M"}});
  auto late = box.spawn(
      Command::script("sleep 2; /flood spin 5; /flood files 40 0; /flood spin 5; exec sleep 600"));
  CHECK(late.wait(60).reason() == "disk_full");
}

TEST_BOTH_ROOTS("a command that fills the disk and exits at once is still told", kSlow) {
  Bench bench(root);
  auto box = bench.claim({{"disk", "1M"}});
  CHECK(box.run(Command::script("head -c 600K /dev/zero | tee a >b")).reason() == "disk_full");
  CHECK(thrown_by([&] { box.files().write("c", "x"); }).number() == ENOSPC);
}

TEST_BOTH_ROOTS("one file that passes the disk limit ends its writer", kSlow) {
  Bench bench(root);
  auto box = bench.claim({{"disk", "4M"}});
  CHECK(box.run(Command::script("head -c 40M /dev/zero >f; sleep 30")).reason() == "disk_full");
}

TEST_BOTH_ROOTS("no call allocates more than the disk limit, whether a pool or a claim sets it",
                kSlow) {
  Bench bench(root, Json{{"pools", {{"small", {{"max", 0}, {"disk", "1M"}}}}}});
  const std::string allocate = "fallocate -l 16M big 2>&1; stat -c %b big";
  for (const Json& options : {Json{{"disk", "1M"}}, Json{{"pool", "small"}}}) {
    auto box = bench.claim(options);
    CHECK(output_of(box, allocate).ends_with("No space left on device\n0\n"));
    CHECK(contains(output_of(box, "fallocate -l 4G big 2>&1; true"), "No space left"));
    output_of(box, "fallocate -l 512K big && fallocate --punch-hole -l 16M big");
  }
  auto control = bench.claim({{"pool", "small"}, {"disk", "5G"}});
  CHECK(number_in(output_of(control, allocate)) >= 32768);
}

TEST_CASE("what takes no disk is not held to the disk limit") {
  Bench bench;
  auto box = bench.claim({{"disk", "1M"}});
  output_of(box, "truncate -s 1T sparse && dd if=/dev/zero of=far bs=1 count=1 seek=20G");
  output_of(box, "head -c 4M /dev/zero >/dev/shm/large");
  const sandbox::Result own_limit = box.run(Command::script("ulimit -f 0; echo x >f"));
  CHECK(own_limit.reason() == "signaled");
  CHECK(own_limit.exit_code() == 128 + SIGXFSZ);
}

TEST_BOTH_ROOTS("only what a sandbox adds to a host directory counts", kSlow) {
  const TempDir host;
  must(write_file(host.fd(), "old", std::string(8 << 20, 'x')));
  ::usleep(50'000);  // file times are coarse
  Bench bench(root);
  auto box = bench.claim({{"disk", "4M"}, {"directory", host.path()}});
  CHECK(flood(box, "files", 1, 1).ok());
  CHECK(flood(box, "files", 16, 30).reason() == "disk_full");
}

TEST_CASE("the host keeps its floor of free space") {
  Bench bench(Json{{"disk_floor", "1000T"}});
  auto box = bench.claim();
  CHECK(flood(box, "files", 16, 30).reason() == "disk_full");
  CHECK(thrown_by([&] { box.files().write("c", "x"); }).number() == ENOSPC);
  check_alive(box);
}

TEST_BOTH_ROOTS("a flood of output keeps its head, its tail and its true size", kSlow) {
  Bench bench(root);
  auto box = bench.claim();
  Command command = Command::program({"/flood", "output", "32"});
  command.max_output = 1000;
  const sandbox::Result result = box.run(command);
  CHECK(result.out() == "32\n");
  CHECK(result->err.total == 32 << 20);
  CHECK(result->err.size == 1000);
}

TEST_CASE("nproc and the thread and heap variables follow the limits") {
  Bench bench;
  auto box = bench.claim({{"cpus", 1}, {"memory", "400M"}});
  CHECK(
      output_of(box, "env -i nproc; echo $OMP_NUM_THREADS $GOMAXPROCS $GOMEMLIMIT $NODE_OPTIONS") ==
      "1\n1 1 300MiB --max-old-space-size=300\n");
}

TEST_CASE("without a limit, every command has all of the host's processors") {
  Bench bench;
  auto box = bench.claim();
  const std::string all = run_on_host({"/usr/bin/nproc"}).output;
  for (int i = 0; i < 3; ++i) {
    CHECK(output_of(box, "env -i nproc") == all);
    CHECK(thrown_by([&] { box.run(Command::program({"/absent"})); }).number() == ENOENT);
  }
}

TEST_BOTH_ROOTS("a command cannot keep more processors than its limit", kSlow) {
  Bench bench(root);
  if (bench.layer("cpu") == "hard") {
    auto box = bench.claim({{"cpus", 0.1}});
    const sandbox::Result result = flood(box, "spin", 30);
    // A lower bound on the time, which no load can break.
    CHECK(result->duration > 4 * result->cpu_time);
    return;
  }
  auto box = bench.claim({{"cpus", 1}});
  auto control = bench.claim();
  const std::string all = output_of(control, "env -i nproc");
  if (all == "1\n") skip("the control needs a second processor");
  box.spawn(Command::script("echo $$ >pid; exec /flood spin 6000"));
  const auto spinner_has_one = [&] {
    return output_of(box,
                     "until [ $(cut -d' ' -f14,15 /proc/$(cat pid)/stat | tr -d ' ') -gt 9 ]; do "
                     "sleep .02; done 2>/dev/null; "
                     "grep -cE '^Cpus_allowed_list:.[0-9]+$' /proc/$(cat pid)/status; true") ==
           "1\n";
  };
  CHECK(eventually(spinner_has_one));
}

TEST_CASE("a result has the command's processor time and peak memory") {
  Bench bench;
  auto box = bench.claim();
  const sandbox::Result spun = flood(box, "spin", 10);
  CHECK(spun->cpu_time >= 0.1);
  CHECK(spun->peak_memory < 16 << 20);
  CHECK(flood(box, "memory", 32)->peak_memory >= 30 << 20);
  auto held = box.spawn(Command::program({"/flood", "memory", "32", "60"}));
  held.expect("32", 60);
  held.kill();
  CHECK(held.wait()->peak_memory >= 30 << 20);
}

TEST_CASE("five endings give five results, and the sandbox survives them") {
  Bench bench;
  auto box = bench.claim({{"memory", "24M"}});
  std::set<std::pair<std::string, int>> endings;
  for (const std::string script :
       {"exit 137", "exit 124", "kill -9 $$", "/flood memory 48 30", "sleep 60"}) {
    Command command = Command::script(script);
    command.timeout = script == "sleep 60" ? 0.2 : 0;
    const sandbox::Result result = box.run(command);
    endings.emplace(result.reason(), result.exit_code());
  }
  CHECK(endings == decltype(endings){{"exited", 137},
                                     {"exited", 124},
                                     {"signaled", 137},
                                     {"out_of_memory", 137},
                                     {"timeout", 137}});
  check_alive(box);
}

TEST_CASE("busy work under small limits does not starve files or kill") {
  Bench bench;
  auto box = bench.claim({{"memory", "32M"}, {"cpus", 0.5}, {"processes", 16}});
  auto work =
      box.spawn(Command::script("/flood spin 3000 & /flood spin 3000 & echo ready; for i in $(seq "
                                "500); do /flood memory 16; done"));
  work.expect("ready", 60);
  CHECK(box.files().exists("/workspace"));
  work.kill();
  CHECK(work.wait().reason() == "killed");
}

TEST_CASE("a sandbox closes itself when idle, or at the end of its life") {
  Bench bench;
  auto idle = bench.claim({{"idle_timeout", 0.5}});
  // A call in flight is not idleness.
  output_of(idle, "sleep 1");
  CHECK(eventually([&] { return idle.close_reason() == "idle"; }));
  auto brief = bench.claim({{"max_lifetime", 0.3}});
  CHECK(thrown_by([&] { brief.run(Command::script("sleep 60")); }).code() == SBX_CLOSED);
  CHECK(brief.close_reason() == "lifetime");
}

}  // namespace sbx::test
