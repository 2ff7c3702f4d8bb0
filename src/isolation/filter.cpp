#include "isolation/filter.hpp"

#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <memory>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "isolation/syscalls.hpp"

namespace sbx::isolation {
namespace {

constexpr std::uint32_t kRefuse = SCMP_ACT_ERRNO(EPERM);

// The kernel reads an int argument from the low half of its register, so the high half must not
// take part in a comparison.
constexpr scmp_arg_cmp int_is(unsigned argument, std::uint32_t value) {
  return {argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value};
}

constexpr scmp_arg_cmp has_bits(unsigned argument, std::uint64_t bits) {
  return {argument, SCMP_CMP_MASKED_EQ, bits, bits};
}

class Rules {
 public:
  explicit Rules(std::uint32_t otherwise) : context_(::seccomp_init(otherwise), ::seccomp_release) {
    if (!context_) return;
    failure_ = ::seccomp_attr_set(context_.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    // A tree, for the one list that is long.
    if (otherwise != SCMP_ACT_ALLOW)
      ::seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2);
  }

  void add(std::uint32_t action, std::string_view names,
           std::initializer_list<scmp_arg_cmp> when = {}) {
    for (const std::string_view name : split(names, ' ')) {
      const int number = ::seccomp_syscall_resolve_name(std::string(name).c_str());
      if (number < 0 || failure_ != 0) continue;
      failure_ = ::seccomp_rule_add_array(context_.get(), action, number,
                                          static_cast<unsigned>(when.size()), when.begin());
    }
  }

  Result<std::string> program() {
    const Fd file =
        SBX_TRY(own([&] { return ::memfd_create("filter", MFD_CLOEXEC); }, "memfd_create"));
    if (failure_ == 0) failure_ = ::seccomp_export_bpf(context_.get(), file.get());
    if (failure_ != 0) return system_error("seccomp", "filter cannot be compiled", -failure_);
    SBX_TRY(check(::lseek(file.get(), 0, SEEK_SET), "seek"));
    return read_all(file.get());
  }

 private:
  std::unique_ptr<void, void (*)(scmp_filter_ctx)> context_;
  int failure_ = -ENOMEM;
};

// libseccomp cannot say "allow, except for these values", so such exceptions are instructions that
// run before its program. There they never let a call through, so they need no check of the
// architecture.
class Exceptions {
 public:
  // When an int argument is (or is not) one of `values`.
  void refuse_if(long call, unsigned argument, std::initializer_list<std::uint32_t> values,
                 std::uint32_t error = EPERM) {
    begin(call, argument, values.size() + 2);
    auto left = static_cast<std::uint8_t>(values.size());
    for (const std::uint32_t value : values) jump(BPF_JEQ, value, left--, 0);
    code_.push_back(BPF_STMT(BPF_JMP | BPF_JA, 1));
    refuse(error);
  }

  void refuse_unless(long call, unsigned argument, std::initializer_list<std::uint32_t> values,
                     std::uint32_t error = EPERM) {
    begin(call, argument, values.size() + 1);
    auto left = static_cast<std::uint8_t>(values.size());
    for (const std::uint32_t value : values) jump(BPF_JEQ, value, left--, 0);
    refuse(error);
  }

  // Success, and no effect.
  void ignore_socket_option(std::uint32_t level, std::uint32_t option) {
    begin(SYS_setsockopt, 1, 4);
    jump(BPF_JEQ, level, 0, 3);
    load(offsetof(seccomp_data, args) + 2 * sizeof(std::uint64_t));
    jump(BPF_JEQ, option, 0, 1);
    refuse(0);
  }

  // When each of these pointer arguments is null.
  void refuse_if_null(long call, std::initializer_list<unsigned> arguments, std::uint32_t error) {
    auto left = static_cast<std::uint8_t>(4 * arguments.size() + 1);
    load(offsetof(seccomp_data, nr));
    jump(BPF_JEQ, static_cast<std::uint32_t>(call), 0, left);
    for (const unsigned argument : arguments) {
      for (const std::size_t half : {0, 4}) {
        load(offsetof(seccomp_data, args) + argument * sizeof(std::uint64_t) + half);
        left -= 2;
        jump(BPF_JEQ, 0, 0, left);
      }
    }
    refuse(error);
  }

  // When a 64-bit argument is above `most`.
  void refuse_above(long call, unsigned argument, std::uint64_t most, std::uint32_t error) {
    const auto high = static_cast<std::uint32_t>(most >> 32);
    const std::size_t offset = offsetof(seccomp_data, args) + argument * sizeof(std::uint64_t);
    load(offsetof(seccomp_data, nr));
    jump(BPF_JEQ, static_cast<std::uint32_t>(call), 0, 6);
    load(offset + 4);
    jump(BPF_JGT, high, 3, 0);
    jump(BPF_JEQ, high, 0, 3);
    load(offset);
    jump(BPF_JGT, static_cast<std::uint32_t>(most), 0, 1);
    refuse(error);
  }

  // Ends a program that has nothing after its exceptions.
  void allow_the_rest() { code_.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)); }

  // Lets a call through, whatever follows, unless an int argument is `value`.
  void allow_unless(long call, unsigned argument, std::uint32_t value) {
    begin(call, argument, 2);
    jump(BPF_JEQ, value, 1, 0);
    allow_the_rest();
  }

  void refuse_bits(long call, unsigned argument, std::uint32_t bits) {
    begin(call, argument, 2);
    jump(BPF_JSET, bits, 0, 1);
    refuse();
  }

  [[nodiscard]] std::string program() const {
    return {reinterpret_cast<const char*>(code_.data()), code_.size() * sizeof(sock_filter)};
  }

 private:
  void begin(long call, unsigned argument, std::size_t rest) {
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
                  "the low half of an argument is first");
    load(offsetof(seccomp_data, nr));
    jump(BPF_JEQ, static_cast<std::uint32_t>(call), 0, static_cast<std::uint8_t>(rest + 1));
    load(offsetof(seccomp_data, args) + argument * sizeof(std::uint64_t));
  }
  void load(std::size_t offset) {
    code_.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<std::uint32_t>(offset)));
  }
  void jump(std::uint16_t test, std::uint32_t value, std::uint8_t yes, std::uint8_t no) {
    code_.push_back({static_cast<std::uint16_t>(BPF_JMP | test | BPF_K), yes, no, value});
  }
  void refuse(std::uint32_t error = EPERM) {
    code_.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error));
  }

  std::vector<sock_filter> code_;
};

std::string exceptions() {
  Exceptions code;
  // These type into a terminal, or load a line discipline.
  code.refuse_if(SYS_ioctl, 1, {TIOCSTI, TIOCLINUX, TIOCSETD});
  // Preallocating past a file's end escapes the disk limit, and can fill the disk in one call. The
  // ioctls are FS_IOC_RESVSP, FS_IOC_RESVSP64 and FS_IOC_ZERO_RANGE, and XFS's ALLOCSP pair.
  code.refuse_unless(SYS_fallocate, 1, {0, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE}, EOPNOTSUPP);
  code.refuse_if(SYS_ioctl, 1, {0x40305828, 0x4030582A, 0x40305839, 0x4030580A, 0x40305824},
                 EOPNOTSUPP);
  // Between a pipe and a socket these sleep with the pipe locked, and the host's next read of it
  // would then block, whatever its flags. With an offset, the other end has to be a file. EINVAL
  // says that these descriptors cannot be spliced, and is the one error that callers fall back
  // from.
  code.refuse_if_null(SYS_splice, {1, 3}, EINVAL);
  code.refuse_if_null(SYS_sendfile, {2}, EINVAL);
  // A lease on a mounted file, even a read-only one, makes the host's own open wait. EINVAL is the
  // answer of a kernel with leases turned off.
  code.refuse_if(SYS_fcntl, 1, {F_SETLEASE}, EINVAL);
  // The last close of a lingering socket sleeps, and a session can pass one to the host to close.
  code.ignore_socket_option(SOL_SOCKET, SO_LINGER);
  // Any process of the same user could lower the daemon's limits.
  code.refuse_if(SYS_prlimit64, 0, {1});
  // Other sockets get the answers of a kernel that lacks them, which programs test for. A packet
  // socket takes privilege anywhere.
  code.refuse_if(SYS_socket, 0, {AF_PACKET});
  code.refuse_unless(SYS_socket, 0, {AF_UNIX, AF_INET, AF_INET6, AF_NETLINK}, EAFNOSUPPORT);
  code.refuse_unless(SYS_socketpair, 0, {AF_UNIX}, EOPNOTSUPP);
  // 0 is also NETLINK_ROUTE. The rest (SCTP, MPTCP, ...) would load modules on request.
  code.refuse_unless(SYS_socket, 2, {0, IPPROTO_ICMP, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMPV6},
                     EPROTONOSUPPORT);
  // Linux, 32-bit uname, no address randomisation, and the query.
  code.refuse_unless(SYS_personality, 0, {0, 0x8, 0x20000, 0x20008, 0x40000, UINT32_MAX});
  return code.program();
}

}  // namespace

Result<std::string> compile_common_filter() {
  Rules rules(SCMP_ACT_ERRNO(ENOSYS));
  for (const SyscallGroup& group : kAllowed) rules.add(SCMP_ACT_ALLOW, group.names);
  for (const SyscallGroup& group : kDenied) rules.add(kRefuse, group.names);
  for (const SyscallGroup& group : kBuilding) rules.add(SCMP_ACT_ALLOW, group.names);
  rules.add(SCMP_ACT_ALLOW, kDebugging.names);
  rules.add(SCMP_ACT_ALLOW, "clone clone3");  // less what a sandbox's own filter refuses
  rules.add(SCMP_ACT_ALLOW, "socketpair personality splice sendfile");  // less the exceptions
  for (const std::uint32_t family : {AF_UNIX, AF_INET, AF_INET6}) {
    rules.add(SCMP_ACT_ALLOW, "socket", {int_is(0, family)});
  }
  rules.add(SCMP_ACT_ALLOW, "socket", {int_is(0, AF_NETLINK), int_is(2, NETLINK_ROUTE)});
  for (const int protocol :
       std::array<int, 4>{IPPROTO_ICMP, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMPV6}) {
    rules.add(SCMP_ACT_ERRNO(EPROTONOSUPPORT), "socket",
              {int_is(0, AF_NETLINK), int_is(2, protocol)});
  }
  const std::string program = SBX_TRY(rules.program());
  return exceptions() + program;
}

Result<std::string> compile_sandbox_filter(bool debug) {
  Rules rules(SCMP_ACT_ALLOW);
  for (const SyscallGroup& group : kBuilding) rules.add(kRefuse, group.names);
  if (!debug) rules.add(kRefuse, kDebugging.names);
  rules.add(SCMP_ACT_ERRNO(ENOSYS), "clone3");
  Exceptions code;
  code.refuse_bits(SYS_clone, 0,
                   CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                       CLONE_NEWUTS | CLONE_NEWCGROUP);
  const std::string program = SBX_TRY(rules.program());
  return code.program() + program;
}

std::string compile_allocation_filter(std::optional<std::uint64_t> disk) {
  if (!disk) return {};
  Exceptions code;
  code.allow_unless(SYS_fallocate, 1, 0);  // punching a hole takes no space
  code.refuse_above(SYS_fallocate, 3, *disk, ENOSPC);
  code.allow_the_rest();
  return code.program();
}

Result<std::string> compile_set_id_filter() {
  Rules rules(SCMP_ACT_ALLOW);
  for (const std::uint64_t bit : {S_ISUID, S_ISGID}) {
    rules.add(kRefuse, "chmod fchmod creat mknod", {has_bits(1, bit)});
    rules.add(kRefuse, "fchmodat mknodat", {has_bits(2, bit)});
    // Without one of these flags the mode is not read, and may hold anything.
    for (const std::uint64_t creates : {O_CREAT, O_TMPFILE & ~O_DIRECTORY}) {
      rules.add(kRefuse, "open", {has_bits(1, creates), has_bits(2, bit)});
      rules.add(kRefuse, "openat", {has_bits(2, creates), has_bits(3, bit)});
    }
  }
  rules.add(SCMP_ACT_ERRNO(ENOSYS), "openat2");  // its mode is behind a pointer
  return rules.program();
}

Result<std::string> compile_one_user_filter() {
  Rules rules(SCMP_ACT_ALLOW);
  rules.add(SCMP_ACT_ERRNO(0),
            "chown fchown lchown fchownat setuid setgid setreuid setregid setresuid setresgid "
            "setfsuid setfsgid setgroups");
  return rules.program();
}

}  // namespace sbx::isolation
