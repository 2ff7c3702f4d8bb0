// Kills a process, or fills its disk, at each call that writes. The faults come from outside the
// store's code: seccomp hands each such call to a thread that decides its fate.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "store/rig.hpp"

namespace sbx::test {
namespace {

enum class Fault : std::uint8_t { Kill, DiskFull };
constexpr int kSucceeded = 0;
constexpr int kFailed = 1;
constexpr int kBroken = 2;
constexpr int kRanOutOfPoints = 3;

int intercept_writes() {
  std::vector<sock_filter> program{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)};
  for (const unsigned call : {SYS_write, SYS_pwrite64, SYS_fsync, SYS_fdatasync, SYS_ftruncate,
                              SYS_renameat, SYS_unlinkat, SYS_mkdirat, SYS_linkat, SYS_symlinkat,
                              SYS_mknodat, SYS_fchmod, SYS_utimensat}) {
    program.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
    program.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF));
  }
  program.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  return static_cast<int>(
      ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter));
}

// Sanitizers write to pipes of their own, to probe memory.
bool is_pipe_write(const seccomp_data& call) {
  struct stat status{};
  return call.nr == SYS_write && ::fstat(static_cast<int>(call.args[0]), &status) == 0 &&
         S_ISFIFO(status.st_mode);
}

using StoreCall = std::function<bool(store::Store&)>;

[[noreturn]] void run_until_fault(const std::string& state, Fault fault, int point,
                                  const StoreCall& call) {
  auto store = store::Store::open(state);
  std::atomic<int> listener = -1;
  std::atomic<int> seen = 0;
  std::thread([&] {
    while (listener < 0) std::this_thread::yield();
    for (;;) {
      seccomp_notif asked{};
      if (::ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &asked) < 0) continue;
      seccomp_notif_resp answer{asked.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};
      if (!is_pipe_write(asked.data) && seen++ >= point) {
        if (fault == Fault::Kill) ::kill(::getpid(), SIGKILL);
        if (asked.data.nr != SYS_unlinkat) answer = {asked.id, 0, -ENOSPC, 0};
      }
      ::ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
  }).detach();
  listener = intercept_writes();
  if (!store || listener < 0) ::_exit(kBroken);
  const bool succeeded = call(**store);
  if (seen <= point) ::_exit(succeeded ? kRanOutOfPoints : kBroken);
  ::_exit(succeeded ? kSucceeded : kFailed);
}

int wait_for(pid_t child) {
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  if (WIFSIGNALED(status)) REQUIRE(WTERMSIG(status) == SIGKILL);
  return WIFSIGNALED(status) ? kFailed : WEXITSTATUS(status);
}

// A store with a checkpoint to keep, and one that was deleted.
struct History : Rig {
  History() {
    write("goes", noise(150'000, 1));
    write("d/stays", noise(150'000, 2));
    const auto deleted = save();
    must(remove_tree(dir.fd(), "goes"));
    REQUIRE(::linkat(dir.fd(), "d/stays", dir.fd(), "hard", 0) == 0);
    REQUIRE(::symlinkat("d", dir.fd(), "soft") == 0);
    write("e/small", "small");
    kept = save();
    wanted = snapshot(dir.fd());
    must(store->remove(deleted.id));
    must(remove_tree(dir.fd(), "e"));
    must(remove_tree(dir.fd(), "soft"));
    write("e", "in the way");
    write("d/stays", noise(150'000, 3));
    store.reset();  // an SQLite connection must not cross a fork
  }
  store::Checkpoint kept;
  Snapshot wanted;
};

void at_each_write_point(const std::function<bool(store::Store&, const History&)>& call,
                         const std::function<void(const History&, bool succeeded)>& check = {}) {
  for (const Fault fault : {Fault::Kill, Fault::DiskFull}) {
    int point = 0;
    for (int outcome = kFailed; outcome != kRanOutOfPoints; ++point) {
      INFO("fault ", static_cast<int>(fault), " at write ", point);
      History history;
      const pid_t child = ::fork();
      if (child == 0) {
        run_until_fault(history.state.path(), fault, point,
                        [&](store::Store& store) { return call(store, history); });
      }
      outcome = wait_for(child);
      REQUIRE(outcome != kBroken);
      history.store = must(store::Store::open(history.state.path()));
      REQUIRE(must(history.store->verify()) == std::vector<std::string>());
      if (check) check(history, outcome != kFailed);
      history.restore(history.kept);
      REQUIRE(difference(snapshot(history.dir.fd()), history.wanted) == "");
    }
    CHECK(point > 10);
  }
}

// These three fork at every write, which under ThreadSanitizer takes longer than all other tests
// together. Every other build runs them.
#ifdef __SANITIZE_THREAD__
constexpr bool kForksCrawl = true;
#else
constexpr bool kForksCrawl = false;
#endif

TEST_CASE("a fault at any write of a checkpoint loses none that was returned" *
          doctest::skip(kForksCrawl)) {
  at_each_write_point([](store::Store& store,
                         const History& history) { return bool(store.save(history.files, {})); },
                      [](const History& history, bool succeeded) {
                        const auto checkpoints = must(history.store->list());
                        if (succeeded) REQUIRE(checkpoints.size() == 2);
                        if (checkpoints.size() == 2)
                          CHECK(checkpoints[1].digest == history.digest_from_scratch());
                      });
}

TEST_CASE("after a fault at any write of a restore, the same call finishes it" *
          doctest::skip(kForksCrawl)) {
  at_each_write_point([](store::Store& store, const History& history) {
    return bool(store.restore(history.kept.id, history.files, {}));
  });
}

TEST_CASE("a fault at any write of gc loses no checkpoint, and the next gc frees the rest" *
          doctest::skip(kForksCrawl)) {
  at_each_write_point([](store::Store& store, const History&) { return bool(store.collect()); },
                      [](const History& history, bool) {
                        must(history.store->collect());
                        std::uintmax_t bytes = 0;
                        for (const auto& pack :
                             std::filesystem::directory_iterator(history.state.path() + "/packs")) {
                          bytes += pack.file_size();
                        }
                        CHECK(bytes < 160'000);
                      });
}

TEST_CASE("one process saves and restores while another collects") {
  Rig rig;
  rig.store.reset();
  const pid_t child = ::fork();
  if (child == 0) {
    auto store = store::Store::open(rig.state.path());
    int collections = 0;
    while (store && ::faccessat(rig.state.fd(), "stop", F_OK, 0) < 0 && ::getppid() != 1) {
      const auto freed = (*store)->collect();
      if (!freed) ::_exit(kBroken);
      collections += *freed > 0 ? 1 : 0;
      if (collections == 10) (void)write_file(rig.state.fd(), "enough", "");
      ::usleep(5000);
    }
    ::_exit(store ? kSucceeded : kBroken);
  }
  const auto work = [&] {
    rig.store = must(store::Store::open(rig.state.path()));
    for (int round = 0; ::faccessat(rig.state.fd(), "enough", F_OK, 0) < 0; ++round) {
      REQUIRE(round < 2000);
      // The same few contents come back, so a checkpoint often shares what gc is about to take.
      rig.write("file", noise(200'000, round % 3));
      const auto checkpoint = rig.save();
      rig.write("file", "");
      rig.restore(checkpoint);
      REQUIRE(sha256(rig.read("file")) == sha256(noise(200'000, round % 3)));
      must(rig.store->remove(checkpoint.id));
    }
  };
  CHECK_NOTHROW(work());
  must(write_file(rig.state.fd(), "stop", ""));
  CHECK(wait_for(child) == kSucceeded);
  CHECK(must(rig.store->verify()).empty());
}

}  // namespace
}  // namespace sbx::test
