// Attempts on the kernel. The control is the same attempt with the filter off.
#include "isolation/syscalls.hpp"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/syscall.h>

#include "containment/attempts.hpp"
#include "isolation/filter.hpp"

namespace sbx::test {
namespace {

// What the compiled filter says by itself, for calls that the kernel would refuse anyway.
std::uint32_t verdict_of(const std::string& program, int call) {
  const seccomp_data data{call, ::seccomp_arch_native(), 0, {}};
  std::uint32_t loaded = 0;
  for (std::size_t at = 0;; ++at) {
    sock_filter step{};
    program.copy(reinterpret_cast<char*>(&step), sizeof step, at * sizeof step);
    const auto branch = [&](bool taken) { at += taken ? step.jt : step.jf; };
    switch (step.code) {
      case BPF_RET | BPF_K:
        return step.k;
      case BPF_LD | BPF_W | BPF_ABS:
        std::memcpy(&loaded, reinterpret_cast<const char*>(&data) + step.k, 4);
        break;
      case BPF_ALU | BPF_AND | BPF_K:
        loaded &= step.k;
        break;
      case BPF_JMP | BPF_JA:
        at += step.k;
        break;
      case BPF_JMP | BPF_JEQ:
        branch(loaded == step.k);
        break;
      case BPF_JMP | BPF_JGT:
        branch(loaded > step.k);
        break;
      case BPF_JMP | BPF_JGE:
        branch(loaded >= step.k);
        break;
      case BPF_JMP | BPF_JSET:
        branch((loaded & step.k) != 0);
        break;
      default:
        FAIL("an instruction that this test does not know: ", step.code);
    }
  }
}

// Of two filters the stricter wins, and between two refusals the later.
std::uint32_t verdict_in_sandbox(int call) {
  static const std::string common = must(isolation::compile_common_filter());
  static const std::string own = must(isolation::compile_sandbox_filter(false));
  const std::uint32_t verdict = verdict_of(own, call);
  return verdict == SECCOMP_RET_ALLOW ? verdict_of(common, call) : verdict;
}

int call_number(std::string_view name) {
  return ::seccomp_syscall_resolve_name(std::string(name).c_str());
}

}  // namespace

TEST_BOTH_ROOTS("the filter refuses calls that would otherwise work", kSlow) {
  Bench bench(root);
  Bench unfiltered(root, switches({"no_filter"}));
  auto box = bench.claim();
  auto control = unfiltered.claim();
  const std::vector<std::pair<std::string, int>> attempts{{"clone3", ENOSYS},
                                                          {"io-uring", ENOSYS},
                                                          {"open-tree", EPERM},
                                                          {"keyring", EPERM},
                                                          {"userfaultfd", EPERM},
                                                          {"read-memory", EPERM},
                                                          {"take-descriptor", EPERM},
                                                          {"clock", EPERM},
                                                          {"device-events", EPROTONOSUPPORT},
                                                          {"personality", EPERM},
                                                          {"type-into-terminal", EPERM},
                                                          {"line-discipline", EPERM},
                                                          {"trace", EPERM},
                                                          {"splice", EINVAL},
                                                          {"sendfile", EINVAL},
                                                          {"lease", EINVAL},
                                                          {"linger", ENODATA},
                                                          {"preallocate", EOPNOTSUPP}};
  std::size_t controlled = 0;
  for (const auto& attempt : attempts) {
    INFO(attempt.first);
    CHECK(inside(box, attempt.first, "child") == attempt.second);
    const int without = inside(control, attempt.first, "child");
    // A kernel may be built or set without one of these.
    if (without != 0) MESSAGE("no control: this kernel itself gives errno ", without);
    controlled += without == 0;
  }
  CHECK(controlled >= attempts.size() - 3);
}

TEST_BOTH_ROOTS(
    "every denied call is refused by the filter alone, and by the kernel alone if it needs a "
    "capability",
    kSlow) {
  CHECK(verdict_in_sandbox(SYS_read) == SECCOMP_RET_ALLOW);
  CHECK(verdict_in_sandbox(4000) == (SECCOMP_RET_ERRNO | ENOSYS));
  std::string script = "for call in";
  std::string expected;
  std::vector groups(isolation::kDenied.begin(), isolation::kDenied.end());
  groups.insert(groups.end(), isolation::kBuilding.begin(), isolation::kBuilding.end());
  groups.push_back(isolation::kDebugging);
  for (const isolation::SyscallGroup& group : groups) {
    for (const std::string_view name : split(group.names, ' ')) {
      INFO(std::string(name));
      REQUIRE(call_number(name) != __NR_SCMP_ERROR);
      if (call_number(name) < 0) continue;  // not on this architecture
      CHECK(verdict_in_sandbox(call_number(name)) == (SECCOMP_RET_ERRNO | EPERM));
      script += " " + std::to_string(call_number(name));
      expected += "1\n";
    }
  }
  Bench bench(root);
  auto box = bench.claim();
  CHECK(output_of(box, script + "; do /attempt syscall $call; echo $?; done") == expected);

  Bench unfiltered(root, switches({"no_filter", "no_landlock"}));
  auto bare = unfiltered.claim();
  for (const std::string name : {"mount", "chroot", "hostname", "packet-socket"}) {
    INFO(name);
    CHECK(inside(box, name) == EPERM);
    CHECK(inside(bare, name) == EPERM);
    CHECK(outside(name, "unshared") == 0);
  }
}

TEST_BOTH_ROOTS("the filter and a quota of none each refuse a user namespace alone", kSlow) {
  Bench bench(root);
  Bench unfiltered(root, switches({"no_filter"}));
  auto box = bench.claim();
  auto bare = unfiltered.claim();
  for (const char* name : {"user-namespace", "clone-user-namespace"}) {
    CHECK(inside(box, name) == EPERM);
    CHECK(inside(bare, name) == ENOSPC);
    CHECK(outside(name) == 0);
  }
}

TEST_BOTH_ROOTS("a call through a foreign ABI kills the process", kSlow) {
  Bench bench(root);
  Bench unfiltered(root, switches({"no_filter"}));
  auto box = bench.claim();
  auto control = unfiltered.claim();
#ifdef __x86_64__
  CHECK(inside(box, "x32") == 128 + SIGSYS);
  const int x32 = inside(control, "x32");
  CHECK((x32 == 0 || x32 == ENOSYS));
  const std::string narrow = "i386";
#else
  const std::string narrow = "arm32";
#endif
  if (inside(control, narrow) == 0) {
    CHECK(inside(box, narrow) == 128 + SIGSYS);
  } else {
    MESSAGE(narrow, " not tried: this machine has no such ABI");
  }
  check_alive(box);
}

}  // namespace sbx::test
