// A client inside an enclosure that has a network, and blocking sockets to test it with.
#pragma once

#include <poll.h>

#include "base/clock.hpp"
#include "net/enclosure.hpp"
#include "net/network.hpp"
#include "net/packets.hpp"
#include "net/reader.hpp"

namespace sbx::test {

inline constexpr int kPatienceSeconds = 20;

inline net::Address loopback() { return net::Address::v4(INADDR_LOOPBACK); }

inline Fd blocking(Fd socket) {
  const timeval patience{kPatienceSeconds, 0};
  ::fcntl(socket.get(), F_SETFL, 0);
  ::setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  return socket;
}

inline Result<Fd> connect_to(const net::SocketMaker& make, const net::Address& address,
                             std::uint16_t port, int type = SOCK_STREAM) {
  Fd socket = blocking(SBX_TRY(make(address.family(), type, 0, std::nullopt)));
  const sockaddr_storage to = address.with_port(port);
  SBX_TRY(
      check(::connect(socket.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to), "dial"));
  return socket;
}

inline bool say(const Fd& socket, std::string_view bytes) {
  return ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

inline std::string hear(const Fd& socket, std::size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(std::max<ssize_t>(::recv(socket.get(), bytes.data(), size, MSG_WAITALL), 0));
  return bytes;
}

inline bool is_reset(const Fd& socket) {
  char byte = 0;
  return ::recv(socket.get(), &byte, 1, 0) < 0 && errno == ECONNRESET;
}

inline bool is_readable(const Fd& socket, int milliseconds = 0) {
  pollfd wanted{socket.get(), POLLIN};
  return ::poll(&wanted, 1, milliseconds) == 1;
}

struct Server {
  explicit Server(const net::SocketMaker& make = net::host_socket,
                  const net::Address& address = loopback(), std::uint16_t at = 0)
      : listener(blocking(must(net::make_listener(make, address, at)))),
        port(must(net::local_port(listener.get()))) {}

  [[nodiscard]] Fd accept() const {
    return blocking(must(own(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept")));
  }

  Fd listener;
  std::uint16_t port;
};

struct Answer {
  std::uint32_t code = 0;
  std::optional<net::Address> address;
};

class Guest {
 public:
  Guest(net::Service& service, const std::vector<std::string>& allow,
        std::set<std::uint16_t> host_ports = {}) {
    const auto observe = [this](const net::Event& event) {
      const std::lock_guard lock(mutex_);
      events_.push_back(event);
    };
    net::Access access{must(net::Allowlist::parse(allow)), std::move(host_ports)};
    network = must(service.attach({inside, inside}, observe));
    must(network->set_access(std::move(access)));
  }
  ~Guest() { network->close(); }

  [[nodiscard]] Fd resolver() const {
    return must(connect_to(inside, net::Range().resolver(), 53, SOCK_DGRAM));
  }

  [[nodiscard]] Answer ask(std::string_view name, std::size_t type = 1) const {
    const Fd socket = resolver();
    REQUIRE(say(socket, dns_query(name, type)));
    const std::string packet = hear(socket, 512);
    REQUIRE(packet.size() > 12);
    Answer answer{static_cast<std::uint32_t>(packet[3] & 15)};
    const std::string_view tail = std::string_view(packet).substr(packet.size() - 4);
    if (packet[7] == 1) answer.address = net::Address::v4(net::Reader(tail).number(4));
    return answer;
  }

  [[nodiscard]] Result<Fd> dial(std::string_view name, std::uint16_t port) const {
    const Answer answer = ask(name);
    REQUIRE(answer.address);
    return connect_to(inside, *answer.address, port);
  }

  std::vector<net::Event> events() {
    const std::lock_guard lock(mutex_);
    return events_;
  }

  net::Event first_event() {
    REQUIRE(eventually([this] { return !events().empty(); }));
    return events().front();
  }

  [[nodiscard]] std::string denied() const { return join(network->denied_since(0), " "); }

  const net::SocketMaker inside = [enclosure = std::make_shared<Enclosure>()](auto... arguments) {
    return enclosure->socket(arguments...);
  };
  std::shared_ptr<net::Network> network;

 private:
  std::mutex mutex_;
  std::vector<net::Event> events_;
};

// No test asks the host's name service for anything but "localhost".
inline net::Addresses resolve_nothing(const std::string&) {
  return Error{Code::NotFound, "no such name"};
}

// "origin.test" is this machine.
inline net::Settings pinned() { return {.hosts = {{"origin.test", loopback()}}}; }

}  // namespace sbx::test
