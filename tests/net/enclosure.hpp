// Stands in for a sandbox: a real network namespace, held by a child that makes sockets in it.
#pragma once

#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <mutex>

#include "net/settings.hpp"
#include "net/sockets.hpp"
#include "support/support.hpp"

namespace sbx::test {

class Enclosure {
 public:
  Enclosure() {
    FdPair pair = must(make_socket_pair(SOCK_SEQPACKET));
    // Not fork and unshare: a sanitizer starts a thread in the child, which unshare refuses.
    const long flags = CLONE_NEWUSER | CLONE_NEWNET | SIGCHLD;
    child_ = static_cast<pid_t>(::syscall(SYS_clone, flags, 0, 0, 0, 0));
    REQUIRE_MESSAGE(child_ >= 0, "this host refuses user and network namespaces");
    if (child_ == 0) serve(pair.second.get());
    channel_ = std::move(pair.first);
  }
  Enclosure(const Enclosure&) = delete;
  Enclosure& operator=(const Enclosure&) = delete;
  ~Enclosure() {
    ::kill(child_, SIGKILL);
    ::waitpid(child_, nullptr, 0);
  }

  Result<Fd> socket(int domain, int type, int protocol,
                    const std::optional<sockaddr_storage>& bind_to) {
    const std::lock_guard lock(mutex_);
    const Request request{domain, type, protocol, bind_to.value_or(sockaddr_storage{})};
    Reply reply;
    if (::send(channel_.get(), &request, sizeof request, MSG_NOSIGNAL) < 0 ||
        ::recvmsg(channel_.get(), &reply.message, MSG_CMSG_CLOEXEC) <= 0) {
      return Error{Code::Closed, "the enclosure has ended"};
    }
    if (reply.number != 0) return system_error("make socket", {}, reply.number);
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&reply.message)), sizeof fd);
    return Fd(fd);
  }

 private:
  struct Request {
    int domain, type, protocol;
    sockaddr_storage bind_to;
  };
  struct Reply {
    int number = 0;
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
    iovec data{&number, sizeof number};
    msghdr message{nullptr, 0, &data, 1, control, sizeof control};
  };

  // The parent may have threads, so the child makes system calls only.
  [[noreturn]] static void serve(int inherited) {
    constexpr int kChannel = 3;
    ::dup2(inherited, kChannel);
    ::close_range(kChannel + 1, ~0U, 0);
    if (!raise_loopback()) ::_exit(1);
    for (Request request{}; ::recv(kChannel, &request, sizeof request, 0) > 0;) {
      const Fd made(::socket(request.domain, request.type | SOCK_NONBLOCK, request.protocol));
      const int fd = made.get();
      const int on = 1;
      if (made) ::setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
      Reply reply;
      if (!made ||
          (request.bind_to.ss_family != 0 &&
           ::bind(fd, reinterpret_cast<sockaddr*>(&request.bind_to), sizeof request.bind_to) < 0)) {
        reply.number = errno;
        reply.message.msg_controllen = 0;
      } else {
        cmsghdr* header = CMSG_FIRSTHDR(&reply.message);
        *header = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
        std::memcpy(CMSG_DATA(header), &fd, sizeof fd);
      }
      ::sendmsg(kChannel, &reply.message, 0);
    }
    ::_exit(0);
  }

  static bool raise_loopback() {
    const Fd control(::socket(AF_INET, SOCK_DGRAM, 0));
    const auto set = [&](unsigned long what, std::uint32_t address) {
      ifreq request{{"lo:0"}};
      const sockaddr_storage value = net::Address::v4(address).with_port(0);
      std::memcpy(&request.ifr_addr, &value, sizeof request.ifr_addr);
      return ::ioctl(control.get(), what, &request) == 0;
    };
    ifreq up{{"lo"}};
    up.ifr_flags = IFF_UP;
    const net::Range range;
    return ::ioctl(control.get(), SIOCSIFFLAGS, &up) == 0 &&
           set(SIOCSIFADDR, range.resolver().number()) && set(SIOCSIFNETMASK, ~(range.size() - 1));
  }

  pid_t child_ = -1;
  Fd channel_;
  std::mutex mutex_;
};

}  // namespace sbx::test
