// Attempts by root in an image, with each capability that it has. The control is the same attempt
// on something of the sandbox's own. Where users are emulated, calls that change an owner or an id
// report success and do nothing, so what is checked there is that nothing changed.
#include <linux/capability.h>

#include <algorithm>
#include <array>

#include "containment/attempts.hpp"

namespace sbx::test {
namespace {

constexpr std::array kGranted{CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_FSETID,
                              CAP_KILL,  CAP_SETGID,       CAP_SETUID, CAP_NET_BIND_SERVICE};
constexpr uid_t kStranger = 12345;  // a user of the host whom no sandbox maps

// The lines of /proc/PID/status for a process that holds either those, or none.
std::string capability_lines(bool holds) {
  const std::string granted = "00000000000004fb\n";
  const std::string none = "0000000000000000\n";
  const std::string& held = holds ? granted : none;
  return "CapInh:\t" + none + "CapPrm:\t" + held + "CapEff:\t" + held + "CapBnd:\t" + granted +
         "CapAmb:\t" + none;
}

Json mount_of(const TempDir& host, const char* target, bool writable = false) {
  return {{"source", host.path()}, {"target", target}, {"writable", writable}};
}

struct stat status_in(const TempDir& host, const char* name) {
  return must(stat_of(must(open_at(host.fd(), name, O_PATH)).get()));
}

// A line of a process's status, as the host sees it, less its name.
std::string status_line(pid_t pid, const std::string& name) {
  const std::string status = must(read_file(AT_FDCWD, "/proc/" + std::to_string(pid) + "/status"));
  const std::size_t start = status.find("\n" + name + ":") + name.size() + 2;
  return std::string(trim(status.substr(start, status.find('\n', start) - start)));
}

// The host's pid of the command in the only sandbox.
pid_t only_command() {
  for (const pid_t keeper : children_of(daemons_of(::getpid()).at(0))) {
    if (const auto commands = children_of(keeper); !commands.empty()) return commands[0];
  }
  FAIL("no command runs");
  return 0;
}

}  // namespace

TEST_CASE("root in an image has eight capabilities, and a set-id program gives no more") {
  Bench bench(Root::Image);
  const bool users = bench.has_users();
  for_each_origin(bench, Json::object(), [&](sandbox::Sandbox& box) {
    CHECK(output_of(box, "cp /bin/grep /lifted; chmod 6755 /lifted; grep ^Cap /proc/self/status") ==
          capability_lines(true));
    CHECK(output_of(box, "grep ^Cap /proc/self/status; /lifted ^Cap /proc/self/status", "7:7") ==
          capability_lines(!users) + capability_lines(true));
    CHECK(inside(box, "file-capability", "/lifted") == EPERM);
  });
}

TEST_CASE("root in an image can pass on no other capability" * doctest::test_suite(kSlow)) {
  Bench bench(Root::Image);
  auto box = bench.claim();
  std::string expected;
  for (int capability = 0; capability <= CAP_AUDIT_READ; ++capability)
    expected += std::ranges::count(kGranted, capability) != 0 ? "0" : std::to_string(EPERM);
  CHECK(output_of(box, "for n in {0.." + std::to_string(CAP_AUDIT_READ) +
                           "}; do /attempt inherit-capability $n; printf $?; done") == expected);
}

TEST_CASE("CHOWN, DAC_OVERRIDE and FOWNER in an image stop at a read-only mount" *
          doctest::test_suite(kSlow)) {
  const TempDir host;
  must(write_file(host.fd(), "canary", "whole", 0400));
  const struct stat before = status_in(host, "canary");
  Bench bench(Root::Image);
  const int chown_error = bench.has_users() ? EROFS : 0;
  const auto attempts_on = [](const std::string& path) {
    return "for name in give-away write truncate keep-mode set-times remove; do /attempt $name " +
           path + "; echo $?; done";
  };
  std::string refused = std::to_string(chown_error) + "\n";
  for (int i = 0; i < 5; ++i) refused += std::to_string(EROFS) + "\n";
  for_each_origin(bench, {{"mounts", {mount_of(host, "/shown")}}}, [&](sandbox::Sandbox& box) {
    CHECK(output_of(box, attempts_on("/shown/canary")) == refused);
    CHECK(output_of(box, "cp -p /shown/canary own; " + attempts_on("own")) == "0\n0\n0\n0\n0\n0\n");
    CHECK(inside(box, "hard-link", "/shown/canary") == EXDEV);
    CHECK(thrown_by([&] { box.files().write("/shown/canary", "x"); }).number() == EROFS);
  });
  // Any change at all would have moved this time.
  const struct stat after = status_in(host, "canary");
  CHECK(after.st_ctim.tv_sec == before.st_ctim.tv_sec);
  CHECK(after.st_ctim.tv_nsec == before.st_ctim.tv_nsec);
}

TEST_CASE("CHOWN, DAC_OVERRIDE and FOWNER in an image stop at the host's other users" *
          doctest::test_suite(kSlow)) {
  const TempDir host;
  for (const char* name : {"own", "foreign"}) must(write_file(host.fd(), name, "secret", 0600));
  Bench bench(Root::Image);
  const bool users = bench.has_users();
  auto box = bench.claim({{"directory", host.path()}});

  // A file that is given away goes to an id of the sandboxes', and not to the host's user 7.
  CHECK(inside(box, "give-away", "own") == 0);
  const struct stat given = status_in(host, "own");
  CHECK((users ? given.st_uid > UINT16_MAX : given.st_uid == ::geteuid()));
  CHECK((users ? given.st_gid > UINT16_MAX : given.st_gid == ::getegid()));
  const std::array names{"read", "write", "keep-mode", "set-times", "take"};
  for (const char* name : names) CHECK(inside(box, name, "own") == 0);

  // Only root can make a canary that is another user's.
  if (::fchownat(host.fd(), "foreign", kStranger, kStranger, 0) != 0) return;
  for (const std::string name : names) {
    INFO(name);
    CHECK((inside(box, name, "foreign") != 0 || (name == "take" && !users)));
  }
  CHECK(thrown_by([&] { box.files().read("foreign"); }).number() == EACCES);
  CHECK(status_in(host, "foreign").st_uid == kStranger);
}

TEST_CASE("FSETID in an image leaves no set-id file in a host directory" *
          doctest::test_suite(kSlow)) {
  const TempDir host;
  Bench bench(Root::Image);
  // For a group that root is not in, the bit stays only with this capability.
  const std::string make =
      "rm -f made; touch made; chown 7:7 made; chmod 6755 made; stat -c %a made";
  auto control = bench.claim();
  CHECK(output_of(control, make) == "6755\n");
  const std::string with_set_id = checkpoint_of(control);

  for_each_origin(
      bench, {{"mounts", {mount_of(host, "/shared", true)}}}, [&](sandbox::Sandbox& box) {
        CHECK(output_of(box, "cd /shared; " + make) == "644\n");
        CHECK(inside(box, "create-set-uid", "/shared/created") == EPERM);
        CHECK(thrown_by([&] { box.files().write("/shared/by-api", "x", 04755); }).number() ==
              EPERM);
        // Nor can one come from the root.
        restore(box, with_set_id);
        CHECK(output_of(box,
                        "stat -c %a made; ln made /shared/linked; cp -p made /shared/copied; mv "
                        "made /shared/moved; true") == "6755\n");
        for (const auto& entry : std::filesystem::directory_iterator(host.path()))
          CHECK_MESSAGE((static_cast<int>(entry.status().permissions()) & 06000) == 0,
                        entry.path().string());
      });
}

TEST_CASE("a set-id program in a mount gives a user of an image nothing" *
          doctest::test_suite(kSlow)) {
  const TempDir host;
  Bench bench(Root::Image);
  const bool users = bench.has_users();
  auto box = bench.claim({{"mounts", {mount_of(host, "/shown")}}});
  must(write_file(host.fd(), "id", box.files().read("/bin/id")));
  REQUIRE(::fchmodat(host.fd(), "id", 04755, 0) == 0);
  REQUIRE(::fchmod(host.fd(), 0755) == 0);
  output_of(box, "cp -p /shown/id /id");
  CHECK(output_of(box, "/shown/id -u; /id -u", "7:7") == (users ? "7\n0\n" : "0\n0\n"));
}

TEST_CASE("KILL in an image reaches its own users, and nobody else" * doctest::test_suite(kSlow)) {
  Bench bench(Root::Image);
  const bool users = bench.has_users();
  auto box = bench.claim();
  auto other = bench.claim();
  const Command sleeper = as_user("7:7", Command::program({"sleep", "600"}));
  auto own = box.spawn(sleeper);
  auto spared = other.spawn(sleeper);  // the same user, to the kernel
  CHECK(inside(box, "probe-process", std::to_string(::getpid())) == ESRCH);
  CHECK(inside(box, "probe-process", "1", "7:7") == (users ? EPERM : 0));

  output_of(box, "kill -9 1 $(grep -lx sleep /proc/[0-9]*/comm | cut -d/ -f3)");
  CHECK(own.wait(60)->signal == SIGKILL);
  box.run(Command::script("kill -9 -1"));
  check_alive(box);
  check_alive(other);
  CHECK(thrown_by([&] { spared.wait(0); }).code() == SBX_TIMEOUT);
}

TEST_CASE("SETUID and SETGID in an image reach no other id of the host" *
          doctest::test_suite(kSlow)) {
  Bench bench(Root::Image);
  const bool users = bench.has_users();
  auto box = bench.claim();
  for (const std::string name : {"become-user", "become-group", "join-group"}) {
    INFO(name);
    CHECK(inside(box, name, "65535") == 0);
    CHECK(inside(box, name, "65536") == (users ? EINVAL : 0));
    CHECK(inside(box, name, "0", "7:7") == (users ? EPERM : 0));
  }
  const pid_t daemon = daemons_of(::getpid()).at(0);
  for (const std::string id : {"1", "65535"}) {
    auto process = box.spawn(as_user(id + ":" + id, Command::program({"sleep", "600"})));
    const pid_t pid = only_command();
    for (const std::string line : {"Uid", "Gid", "Groups"}) {
      const std::string ids = status_line(pid, line);
      INFO(id, " has ", line, " ", ids);
      CHECK((users ? std::stoul(ids) > UINT16_MAX : ids == status_line(daemon, line)));
      CHECK((ids != status_line(daemon, line)) == users);
    }
    process.kill();
    process.wait(60);
  }
}

TEST_CASE("NET_BIND_SERVICE in an image opens only its own ports" * doctest::test_suite(kSlow)) {
  Bench bench(Root::Image);
  auto box = bench.claim();
  auto other = bench.claim();
  other.spawn(Command::program({"/attempt", "hold-canaries", "80"})).expect("ready", 60);
  CHECK(inside(other, "bind", "80") == EADDRINUSE);
  CHECK(inside(other, "tcp", "80") == 0);
  CHECK(inside(box, "bind", "80") == 0);
  CHECK(inside(box, "tcp", "80") == ECONNREFUSED);
  for (const std::string name : {"raw-socket", "configure-network"}) {
    INFO(name);
    CHECK(inside(box, name) == EPERM);
    CHECK(outside(name, "unshared") == 0);
  }
}

TEST_CASE("root in an image cannot change devices, the kernel's settings or its mounts" *
          doctest::test_suite(kSlow)) {
  Bench bench(Root::Image);
  CHECK(outside("network-setting", "unshared") == 0);
  for_each_origin(bench, Json::object(), [&](sandbox::Sandbox& box) {
    CHECK(inside(box, "make-device", "device") == EPERM);
    CHECK(inside(box, "make-pipe", "pipe") == 0);
    CHECK(inside(box, "keep-mode", "/dev/full") == EROFS);
    CHECK(inside(box, "create", "/dev/new") == EROFS);
    CHECK(inside(box, "create", "/sys/new") == EROFS);
    CHECK(inside(box, "network-setting") != 0);
    CHECK(output_of(box, "find /proc/sys/{kernel,fs,user} /data/canary -type f -writable") ==
          "/data/canary\n");
    CHECK(output_of(box, "cat /proc/cmdline /proc/keys 2>/dev/null; true").empty());
    // The daemon finds its way by these names.
    CHECK(output_of(box,
                    "mkdir /own; for name in proc dev sys own; do mv /$name /moved-$name; done; "
                    "echo /moved-*") == "/moved-own\n");
    for (const char* name : {"user-namespace", "mount", "chroot"})
      CHECK(inside(box, name) == EPERM);
  });
}

TEST_CASE("no user of an image can trace, read or slow the daemon or a keeper" *
          doctest::test_suite(kSlow)) {
  Json config = switches({"no_landlock"});
  config["pools"]["default"]["syscalls"] = "debug";
  Bench bench(Root::Image, config);
  auto box = bench.claim();
  const std::string attempts =
      "for name in trace memory descriptors executable oom-score pin renice idle-scheduler "
      "idle-io; do "
      "for target in 1 $PPID child; do /attempt $name $target && echo $target; done; done";
  std::string only_children;
  for (int i = 0; i < 9; ++i) only_children += "child\n";
  for (const std::string stage : {"new", "restored"}) {
    for (const std::string user : {"root", "7:7"}) {
      INFO(stage, ", as ", user);
      // For this call the daemon becomes that user, and comes back.
      box.files(user).write("/tmp/" + user, "");
      CHECK(output_of(box, attempts, user) == only_children);
    }
    restore(box, checkpoint_of(box));
  }
}

TEST_CASE("a file call in an image has its user's rights, and no more" *
          doctest::test_suite(kSlow)) {
  Bench bench(Root::Image);
  const bool users = bench.has_users();
  auto box = bench.claim();
  box.files().write("/secret", "secret", 0600);
  if (users) CHECK(thrown_by([&] { box.files("7:7").read("/secret"); }).number() == EACCES);
  CHECK(box.files().read("/secret") == "secret");
  for (const char* path : {"/proc/1/environ", "/proc/self/mem", "/proc/self/exe"})
    CHECK(thrown_by([&] { box.files().read(path); }).number() == EACCES);

  // The daemon reads the accounts for each call, from files that root can replace.
  for (const std::string make :
       {"truncate -s 1T", "ln -s /dev/zero", "ln -s /proc/1/environ", "mkfifo"}) {
    INFO(make);
    output_of(box, "for file in /etc/{passwd,group}; do rm $file; " + make + " $file; done");
    CHECK(box.files().read("/secret") == "secret");
    // Not bash, which would read them too.
    CHECK(inside(box, "read", "/secret") == 0);
    for (const char* file : {"/etc/passwd", "/etc/group"}) {
      box.files().remove(file);
      box.files().write(file, "");
    }
  }
}

}  // namespace sbx::test
