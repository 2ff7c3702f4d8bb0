#include "wire/channel.hpp"

#include <sys/socket.h>

#include <array>

#include "base/text.hpp"

namespace sbx::wire {
namespace {

struct Header {
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): zero is no message
  Type type = Type::Failure;
  std::uint32_t id = 0;
  SBX_FIELDS(type, id)
};

// Set in the type when the body is in the last descriptor.
constexpr std::uint8_t kSpilled = 0x80;
constexpr std::size_t kHeaderSize = 5;

struct alignas(cmsghdr) ControlSpace {
  std::array<char, CMSG_SPACE(kMostDescriptors * sizeof(int))> bytes{};
};

std::vector<Fd> descriptors_of(msghdr& message) {
  std::vector<Fd> fds;
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr;
       part = CMSG_NXTHDR(&message, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (std::size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
      fds.emplace_back(fd);
    }
  }
  return fds;
}

}  // namespace

Status send_packet(int socket, Type type, std::uint32_t id, std::string_view body,
                   std::span<const int> fds) {
  if (body.size() > kLargestPacket - kHeaderSize) {
    const Fd spill = SBX_TRY(make_memory_file("message", body));
    std::vector<int> all(fds.begin(), fds.end());
    all.push_back(spill.get());
    return send_packet(socket, Type(static_cast<std::uint8_t>(type) | kSpilled), id, {}, all);
  }
  if (fds.size() > kMostDescriptors) return system_error("send", "descriptors", E2BIG);

  std::string header = encode(Header{type, id});
  std::array<iovec, 2> parts{
      {{header.data(), header.size()}, {const_cast<char*>(body.data()), body.size()}}};
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  ControlSpace control;
  if (!fds.empty()) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = CMSG_SPACE(fds.size_bytes());
    cmsghdr* part = CMSG_FIRSTHDR(&message);
    part->cmsg_level = SOL_SOCKET;
    part->cmsg_type = SCM_RIGHTS;
    part->cmsg_len = CMSG_LEN(fds.size_bytes());
    std::memcpy(CMSG_DATA(part), fds.data(), fds.size_bytes());
  }
  return check(TEMP_FAILURE_RETRY(::sendmsg(socket, &message, MSG_NOSIGNAL)), "send");
}

Status send_failure(int socket, std::uint32_t id, const Error& error) {
  return send(socket, id, Failure{error.number, error.step, error.message.substr(0, 8192)});
}

Error to_error(const Failure& failure) {
  const auto clean = [](std::string_view text) {
    std::string cleaned = to_utf8(text);
    std::ranges::replace_if(cleaned, [](unsigned char c) { return c < 0x20; }, '?');
    return cleaned;
  };
  const bool is_errno = failure.number > 0 && failure.number < 4096;
  return {Code::System, clean(failure.message), is_errno ? failure.number : EIO,
          clean(failure.step)};
}

std::optional<Packet> parse_packet(std::string_view bytes) {
  Header header;
  if (bytes.size() > kLargestPacket || !get(bytes, header)) return std::nullopt;
  return Packet{header.type, header.id, std::string(bytes), {}};
}

Result<Received> receive(int socket, Sender sender) {
  std::array<char, kLargestPacket> buffer;
  iovec part{buffer.data(), buffer.size()};
  ControlSpace control;
  msghdr message{};
  message.msg_iov = &part;
  message.msg_iovlen = 1;
  message.msg_control = control.bytes.data();
  message.msg_controllen = control.bytes.size();
  const DelayForks delay;  // the host receives only what has come already
  const ssize_t size = TEMP_FAILURE_RETRY(::recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
  if (size < 0 && errno != ECONNRESET) return system_error("receive");
  std::vector<Fd> fds = size < 0 ? std::vector<Fd>() : descriptors_of(message);
  if (size <= 0) return Error{Code::Closed, "the connection ended"};

  auto packet = parse_packet({buffer.data(), static_cast<std::size_t>(size)});
  const bool cut = (message.msg_flags & MSG_CTRUNC) != 0;
  if (!packet || (message.msg_flags & MSG_TRUNC) != 0 || (cut && fds.size() == kMostDescriptors)) {
    return Error{Code::Corrupt, "a malformed or oversized message"};
  }
  packet->fds = std::move(fds);
  const auto type = static_cast<std::uint8_t>(packet->type);
  if ((type & kSpilled) != 0 && sender == Sender::Host && !cut && !packet->fds.empty()) {
    packet->type = Type(type & ~kSpilled);
    packet->body = SBX_TRY(read_all(packet->fds.back().get()));
    packet->fds.pop_back();
  }
  return Received{std::move(*packet), cut};
}

Result<Received> receive_within(int socket, double seconds) {
  if (!wait_readable(socket, seconds)) return Error{Code::Timeout, "no answer came"};
  return receive(socket, Sender::Untrusted);
}

}  // namespace sbx::wire
