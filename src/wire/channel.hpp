// One message is one packet on a SEQPACKET socket: a type, an id, a body and some descriptors.
#pragma once

#include <span>

#include "base/fd.hpp"
#include "wire/codec.hpp"
#include "wire/messages.hpp"

namespace sbx::wire {

// A larger body travels in a memory file, and only away from the host.
inline constexpr std::size_t kLargestPacket = 16384;
inline constexpr std::size_t kMostDescriptors = 16;

struct Packet {
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): zero is no message
  Type type = Type::Failure;
  std::uint32_t id = 0;
  std::string body;
  std::vector<Fd> fds;

  // The message, if it is a well-formed T with that many descriptors.
  template <class T>
  [[nodiscard]] std::optional<T> as(std::size_t descriptors = 0) const {
    if (type != T::kType || fds.size() != descriptors) return std::nullopt;
    return decode<T>(body);
  }
};

enum class Sender : std::uint8_t { Host, Untrusted };

// Never blocks on a non-blocking socket: a full one is the error EAGAIN.
Status send_packet(int socket, Type type, std::uint32_t id, std::string_view body,
                   std::span<const int> fds);

template <class T>
Status send(int socket, std::uint32_t id, const T& message, std::span<const int> fds = {}) {
  return send_packet(socket, T::kType, id, encode(message), fds);
}

Status send_failure(int socket, std::uint32_t id, const Error& error);
// The sender's words are cleaned, and it cannot choose the code.
Error to_error(const Failure& failure);

// The end of the socket is Code::Closed, and a malformed packet Code::Corrupt. If this process had
// no room for its descriptors, the packet comes with `lost` set.
struct Received : Packet {
  bool lost = false;
};
Result<Received> receive(int socket, Sender sender);
// The same, but Code::Timeout if nothing comes in time.
Result<Received> receive_within(int socket, double seconds);

// Splits the bytes of a packet.
std::optional<Packet> parse_packet(std::string_view bytes);

// A reply, with its descriptors.
template <class Reply>
struct Answer {
  Reply value;
  std::vector<Fd> fds;
};

// Code::Corrupt if the packet is neither a Reply nor a Failure.
template <class Reply>
Result<Answer<Reply>> to_answer(Received packet) {
  if (packet.lost) return system_error("receive descriptor", {}, EMFILE);
  if (const auto failure = packet.as<Failure>()) return to_error(*failure);
  auto value = packet.as<Reply>(Reply::kDescriptors);
  if (!value) return Error{Code::Corrupt, "a malformed reply"};
  return Answer<Reply>{std::move(*value), std::move(packet.fds)};
}

}  // namespace sbx::wire
