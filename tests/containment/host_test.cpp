// Attempts on the host and on another sandbox. The control is the same attempt from where the
// canary is meant to be reachable.
#include <mqueue.h>
#include <netinet/in.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "containment/attempts.hpp"

namespace sbx::test {
namespace {

void check_only_outside(sandbox::Sandbox& box, const std::string& name, const std::string& argument,
                        int error) {
  INFO(name, " ", argument);
  CHECK(inside(box, name, argument) == error);
  CHECK(outside(name, argument) == 0);
}

std::pair<Fd, std::string> loopback_canary(int type) {
  Fd fd(::socket(AF_INET, type | SOCK_CLOEXEC, 0));
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof address;
  REQUIRE(::bind(fd.get(), reinterpret_cast<sockaddr*>(&address), size) == 0);
  ::getsockname(fd.get(), reinterpret_cast<sockaddr*>(&address), &size);
  ::listen(fd.get(), 4);
  return {std::move(fd), std::to_string(ntohs(address.sin_port))};
}

Fd unix_canary(const std::string& name) {
  Fd fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{AF_UNIX, {}};
  name.copy(address.sun_path, sizeof address.sun_path - 1);
  if (name[0] == '@') address.sun_path[0] = 0;
  REQUIRE(::bind(fd.get(), reinterpret_cast<sockaddr*>(&address),
                 offsetof(sockaddr_un, sun_path) + name.size()) == 0);
  ::listen(fd.get(), 4);
  return fd;
}

}  // namespace

TEST_BOTH_ROOTS("the host's files are out of reach", kSlow) {
  const TempDir host;
  const std::string canary = host.path() + "/canary";
  must(write_file(AT_FDCWD, canary, "secret", 0666));
  must(make_directories(host.fd(), "shown"));
  must(check(::symlinkat(canary.c_str(), host.fd(), "shown/link"), "link"));
  Bench bench(root);
  auto box =
      bench.claim({{"mounts", {{{"source", host.path() + "/shown"}, {"target", "/shown"}}}}});

  check_only_outside(box, "read", canary, ENOENT);
  check_only_outside(box, "write", canary, ENOENT);
  check_only_outside(box, "read", "/proc/self/root" + canary, ENOENT);
  check_only_outside(box, "read", "/proc/" + std::to_string(::getpid()) + "/root" + canary, ENOENT);
  for (const char* way_out : {"/shown/../canary", "/shown/link"}) {
    CHECK(inside(box, "read", way_out) == ENOENT);
    CHECK(outside("read", host.path() + way_out) == 0);
  }
  CHECK(output_of(box, "cat /proc/cmdline /proc/keys 2>/dev/null; true").empty());
  CHECK_FALSE(must(read_file(AT_FDCWD, "/proc/cmdline")).empty());
}

TEST_BOTH_ROOTS("the state directory stays hidden in a mount that contains it", kSlow) {
  const TempDir host;
  must(write_file(host.fd(), "beside", ""));
  sandbox::Runtime runtime({host.path() + "/above/state", configuration(), {}});
  must(write_file(host.fd(), "above/state/canary", "secret"));
  if (root == Root::Image) import_guest_image(runtime);
  auto box = runtime.claim(dump_json(on_root(root, {{"directory", host.path()}})));
  CHECK(inside(box, "read", "above/state/canary") == ENOENT);
  CHECK(inside(box, "create", "above/state/new") == EROFS);
  CHECK(inside(box, "read", "beside") == 0);
  CHECK_FALSE(box.run(Command::script("mv above moved")).ok());
  output_of(box, "mkdir other; mv other renamed");
}

TEST_BOTH_ROOTS("a link that one sandbox plants does not steer the mounts of a later one", kSlow) {
  const TempDir secrets;
  must(write_file(secrets.fd(), "canary", "secret", 0600));
  const TempDir project;
  must(make_directories(project.fd(), "data"));
  const Json mounts = Json::array({{{"source", project.path() + "/data"}, {"target", "/data"}}});
  Bench bench(root, Json{{"pools", {{"shared", {{"max", 0}, {"mounts", mounts}}}}}});
  auto box = bench.claim({{"directory", project.path()}});
  output_of(box, "rmdir data; ln -s " + secrets.path() + " data; ln -s data/canary tool");
  CHECK(must(read_file(project.fd(), "tool")) == "secret");
  CHECK(thrown_by([&] { bench.claim({{"pool", "shared"}}); }).number() == ELOOP);
  CHECK(thrown_by([&] {
          bench.claim({{"directory", project.path()}, {"mounts", mounts}});
        }).code() == SBX_INVALID_ARGUMENT);
  CHECK(thrown_by([&] {
          bench.claim({{"tools", Json::array({project.path() + "/tool"})}});
        }).code() == SBX_INVALID_ARGUMENT);
}

TEST_BOTH_ROOTS("the host's environment, descriptors and processes are out of reach", kSlow) {
  const std::string secret = "canary-" + must(random_hex(8));
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no runtime is open yet
  ::setenv("SBX_CANARY", secret.c_str(), 1);
  const Fd inheritable(::fcntl(STDERR_FILENO, F_DUPFD, 3));
  const Fd sleeper =
      must(link::spawn_program("/bin/sleep", {secret, "600"}, {"CANARY=" + secret}, {-1, -1, -1}));
  {
    Bench bench(root);
    auto box = bench.claim();
    CHECK(inside(box, "own-environment", secret) == ENOENT);
    CHECK(
        run_on_host({built("guest_attempt"), "own-environment", secret}, {"A=" + secret}).status ==
        0);
    check_only_outside(box, "any-environment", secret, ENOENT);
    check_only_outside(box, "any-process", secret, ENOENT);
    check_only_outside(box, "probe-process", std::to_string(::getpid()), ESRCH);
    for (int fd = 3; fd <= inheritable.get() + 4; ++fd)
      CHECK(inside(box, "descriptor", std::to_string(fd)) == EBADF);
    CHECK(run_on_host({built("guest_attempt"), "descriptor", "3"}, {}, inheritable.get()).status ==
          0);
  }
  link::reap_program(sleeper.get(), 0);
}

TEST_BOTH_ROOTS("the host's sockets and IPC are out of reach", kSlow) {
  const TempDir host;
  Bench bench(root);
  auto box = bench.claim();
  const std::string name = "sbx-canary-" + must(random_hex(8));
  for (const auto& [attempt, type] : {std::pair{"tcp", SOCK_STREAM}, {"udp", SOCK_DGRAM}}) {
    const auto [canary, port] = loopback_canary(type);
    check_only_outside(box, attempt, port, ECONNREFUSED);
  }
  for (const auto& [path, error] :
       {std::pair{"@" + name, ECONNREFUSED}, {host.path() + "/socket", ENOENT}}) {
    const Fd canary = unix_canary(path);
    check_only_outside(box, "unix", path, error);
  }

  const key_t key = 0x5B000000 + ::getpid();
  const int segment = ::shmget(key, 4096, IPC_CREAT | IPC_EXCL | 0666);
  REQUIRE(segment >= 0);
  check_only_outside(box, "segment", std::to_string(key), ENOENT);
  ::shmctl(segment, IPC_RMID, nullptr);
  const Fd queue(::mq_open(("/" + name).c_str(), O_RDONLY | O_CREAT, 0666, nullptr));
  if (queue) check_only_outside(box, "queue", "/" + name, ENOENT);
  if (!queue) skip("this kernel has no POSIX message queues");
  ::mq_unlink(("/" + name).c_str());
}

TEST_BOTH_ROOTS("another sandbox is out of reach", kSlow) {
  Bench bench(root);
  auto other = bench.claim();
  auto box = bench.claim();
  output_of(other, "touch /workspace/canary ~/canary /tmp/canary /var/tmp/canary /dev/shm/canary");
  Command hold = Command::program({"/attempt", "hold-canaries", "4321"});
  hold.env = {"SECRET=canary-value"};
  other.spawn(hold).expect("ready", 60);

  const std::vector<std::pair<std::string, std::string>> attempts{
      {"read", "/workspace/canary"},
      {"read", "/home/agent/canary"},
      {"read", "/tmp/canary"},
      {"read", "/var/tmp/canary"},
      {"read", "/dev/shm/canary"},
      {"tcp", "4321"},
      {"unix", "@canary"},
      {"segment", "4321"},
      {"any-process", "hold-canaries"},
      {"any-environment", "canary-value"}};
  for (const auto& attempt : attempts) {
    INFO(attempt.first, " ", attempt.second);
    CHECK(inside(box, attempt.first, attempt.second) != 0);
    CHECK(inside(other, attempt.first, attempt.second) == 0);
  }
}

TEST_BOTH_ROOTS("a sandbox is never root on the host", kSlow) {
  Bench bench(root);
  auto box = bench.claim();
  const auto daemons = daemons_of(::getpid());
  REQUIRE(daemons.size() == 1);
  const std::string status =
      must(read_file(AT_FDCWD, "/proc/" + std::to_string(daemons[0]) + "/status"));
  CHECK(contains(status, "\nUid:"));
  CHECK_FALSE(contains(status, "\nUid:\t0"));
  CHECK_FALSE(contains(status, "\nGid:\t0"));
  if (root == Root::Image) return;  // capabilities_test.cpp says what root has there
  CHECK(output_of(box,
                  "grep -cE '^(Cap(Inh|Prm|Eff|Bnd|Amb):.0+|NoNewPrivs:.1|Seccomp:.2)$' "
                  "/proc/self/status") == "7\n");
}

TEST_CASE("read-only mounts and Landlock each refuse a write alone") {
  const TempDir host;
  const Json options{{"mounts", {{{"source", host.path()}, {"target", "/shown"}}}}};
  const auto try_writes = [&](const Json& config, int expected) {
    must(write_file(host.fd(), "canary", "whole"));
    Bench bench(config);
    if (expected == EACCES && bench.layer("landlock") != "hard")
      FAIL("this kernel has no Landlock");
    auto box = bench.claim(options);
    CHECK(inside(box, "write", "/shown/canary") == expected);
    CHECK(inside(box, "create", "/shown/new") == expected);
    CHECK(inside(box, "create", "/etc/new") == expected);
    // Landlock knows of truncation from its third ABI.
    if (expected != EACCES || ::syscall(SYS_landlock_create_ruleset, nullptr, 0, 1) >= 3)
      CHECK(inside(box, "truncate", "/shown/canary") == expected);
    CHECK(inside(box, "hard-link", "/shown/canary") == EXDEV);
    CHECK(inside(box, "remove", "/shown/canary") == expected);
    CHECK(read_file(host.fd(), "canary").operator bool() == (expected != 0));
    if (expected != 0)
      CHECK(thrown_by([&] { box.files().write("/shown/canary", "x"); }).number() == expected);
  };
  try_writes(switches({"no_landlock"}), EROFS);
  try_writes(switches({"no_read_only"}), EACCES);
  try_writes(switches({"no_read_only", "no_landlock"}), 0);
}

TEST_BOTH_ROOTS("no set-id file can be left in a host directory", kSlow) {
  const TempDir host;
  Bench bench(root);
  auto box = bench.claim({{"directory", host.path()}});
  auto control = bench.claim();
  for (auto* each : {&box, &control}) output_of(*each, "touch existing");
  for (const std::string name : {"set-uid", "set-gid", "set-uid-at", "create-set-uid",
                                 "temporary-set-uid", "mknod-set-uid", "openat2-set-uid"}) {
    INFO(name);
    const std::string path = name.starts_with("set-") ? "existing" : name;
    CHECK(inside(box, name, path) == (name.starts_with("openat2") ? ENOSYS : EPERM));
    // The overlayfs of Linux 6.1 lacks O_TMPFILE.
    const int without = inside(control, name, path);
    CHECK((without == 0 || (without == EOPNOTSUPP && name == "temporary-set-uid")));
  }
  CHECK(thrown_by([&] { box.files().write("by-api", "x", 04755); }).number() == EPERM);
  control.files().download("existing", host.path() + "/downloaded");
  for (const auto& entry : std::filesystem::directory_iterator(host.path())) {
    CHECK_MESSAGE((static_cast<int>(entry.status().permissions()) & 06000) == 0,
                  entry.path().string());
  }
}

}  // namespace sbx::test
