#include "net/dns_server.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <array>

#include "base/clock.hpp"

namespace sbx::net {
namespace {

// A range's first addresses are its own, the resolver's and the host's, and its last are the
// sandbox's and the broadcast. Names get the rest.
constexpr std::uint32_t kHostOffset = 2;
constexpr std::uint32_t kFirstNameOffset = 3;
constexpr std::size_t kMostListeners = 512;
constexpr std::size_t kMostWaiting = 128;

}  // namespace

Result<FirstSockets> FirstSockets::make(const SocketMakers& makers, const Range& range,
                                        const Access& access) {
  FirstSockets first_sockets;
  first_sockets.resolver =
      SBX_TRY(makers.beside(AF_INET, SOCK_DGRAM, 0, range.resolver().with_port(53)));
  auto listener = make_listener(makers.beside, range.resolver(), 53);
  if (listener || listener.error().number != EADDRINUSE)
    first_sockets.stream_resolver = SBX_TRY(std::move(listener));
  first_sockets.tap = SBX_TRY(make_reset_tap(makers.inside, range));
  for (const std::uint16_t port : access.host_ports) {
    first_sockets.host_ports[port] =
        SBX_TRY(make_listener(makers.beside, Address::v4(range.base + kHostOffset), port));
  }
  return first_sockets;
}

DnsServer::DnsServer(Context& context, Connections& connections)
    : context_(context),
      connections_(connections),
      share_(context.budget, kMostListeners),
      streams_(context, [this](std::string_view packet, DnsStreams::Send send) {
        serve(packet, std::move(send));
      }) {}

DnsServer::~DnsServer() {
  loop::contain([this] { report_closed_ports(); });
  context_.denials->set_tap(-1);
}

Status DnsServer::start(FirstSockets first_sockets) {
  std::vector<std::unique_ptr<PacedSocket>> host_ports;
  for (auto& [port, listener] : first_sockets.host_ports) {
    const Route route{Route::Kind::HostPort, std::string(kHostName), port};
    host_ports.push_back(SBX_TRY(connections_.serve(std::move(listener), route)));
  }
  auto resolver =
      SBX_TRY(PacedSocket::open(context_.loop, context_.pace, std::move(first_sockets.resolver),
                                [this](int fd) { return take_query(fd); }));
  std::unique_ptr<PacedSocket> stream_resolver;
  if (first_sockets.stream_resolver)
    stream_resolver = SBX_TRY(streams_.accept_from(std::move(first_sockets.stream_resolver)));
  tap_ = SBX_TRY(
      PacedSocket::open(context_.loop, context_.pace, std::move(first_sockets.tap), [this](int) {
        report_closed_ports();
        return true;
      }));
  host_ports_ = std::move(host_ports);
  resolver_ = std::move(resolver);
  stream_resolver_ = std::move(stream_resolver);
  context_.denials->set_name(context_.settings.range.base + kHostOffset, std::string(kHostName));
  context_.denials->set_tap(tap_->fd());
  return {};
}

// One that is still being opened is dropped as it arrives.
void DnsServer::drop_outdated() {
  for (auto& named : names_) {
    std::erase_if(named.second.listeners, [&](const auto& listener) {
      return listener.second.socket && !context_.access.allow.permits(named.first, listener.first);
    });
  }
}

void DnsServer::report_closed_ports() {
  for (std::string& destination : context_.denials->take_tapped()) {
    context_.events.record(
        {Event::Kind::Refused, std::move(destination), "the port is not allowed"});
  }
}

bool DnsServer::take_query(int fd) {
  std::array<char, 512> packet{};
  sockaddr_in from{};
  socklen_t from_size = sizeof from;
  const ssize_t size = ::recvfrom(fd, packet.data(), packet.size(), 0,
                                  reinterpret_cast<sockaddr*>(&from), &from_size);
  if (size < 0) return false;
  serve({packet.data(), static_cast<std::size_t>(size)}, [fd, from](const std::string& reply) {
    ::sendto(fd, reply.data(), reply.size(), 0, reinterpret_cast<const sockaddr*>(&from),
             sizeof from);
  });
  return true;
}

void DnsServer::serve(std::string_view packet, DnsStreams::Send send) {
  auto query = parse_query(packet);
  if (!query) return;
  Asker asker{std::move(*query), std::move(send)};
  const std::string name = asker.query.name;
  if (name == kHostName && !host_ports_.empty()) {
    return answer(asker, Rcode::NoError, context_.settings.range.base + kHostOffset);
  }
  const auto ports =
      canonical_name(name) ? context_.access.allow.ports_of(name) : std::set<std::uint16_t>();
  if (ports.empty() || name == kHostName) {
    // Programs look addresses up in reverse of their own accord; that is no destination.
    const bool reverse = name.ends_with(".in-addr.arpa") || name.ends_with(".ip6.arpa");
    if (!reverse && !name.empty()) context_.refuse(name, "the name is not allowed");
    return answer(asker, Rcode::NoSuchName);
  }
  if (!asker.query.wants_address) return answer(asker, Rcode::NoError);

  Name* entry = find_or_add(name);
  if (entry == nullptr) {
    context_.refuse(name, "too many names in use");
    return answer(asker, Rcode::ServerFailure);
  }
  entry->used = monotonic_now();
  if (entry->waiting.size() == kMostWaiting) return answer(asker, Rcode::ServerFailure);
  entry->waiting.push_back(std::move(asker));
  if (entry->opening > 0) return;
  for (const std::uint16_t port : ports) {
    if (!entry->listeners.contains(port)) open_listener(name, *entry, port);
  }
  answer_waiting(*entry);
}

DnsServer::Name* DnsServer::find_or_add(const std::string& name) {
  if (const auto found = names_.find(name); found != names_.end()) return &found->second;
  if (names_.size() == kMost && !retire_one()) return nullptr;
  const std::uint32_t address = free_address();
  Name& entry = names_[name];
  entry.address = address;
  context_.denials->set_name(address, name);
  return &entry;
}

// Goes round the range, so that a client that kept a retired address is refused, and is not led to
// another name.
std::uint32_t DnsServer::free_address() {
  const Range& range = context_.settings.range;
  for (;;) {
    const std::uint32_t address =
        range.base + kFirstNameOffset + addresses_given_++ % (range.size() - kFirstNameOffset - 2);
    const auto has_it = [&](const auto& name) { return name.second.address == address; };
    if (std::ranges::none_of(names_, has_it)) return address;
  }
}

bool DnsServer::retire_one() {
  auto oldest = names_.end();
  double before = monotonic_now() - 2 * kAnswerSeconds;
  for (auto name = names_.begin(); name != names_.end(); ++name) {
    if (name->second.waiting.empty() && name->second.used < before) {
      oldest = name;
      before = name->second.used;
    }
  }
  if (oldest == names_.end()) return false;
  context_.denials->set_name(oldest->second.address, std::nullopt);
  names_.erase(oldest);
  return true;
}

// `entry` has askers waiting until this is done, which keeps it from being retired.
void DnsServer::open_listener(const std::string& name, Name& entry, std::uint16_t port) {
  const Route route{Route::Kind::Allowed, name, port};
  Share::Lease lease = share_.take(1);
  while (!lease && retire_one()) lease = share_.take(1);
  if (!lease) return context_.refuse(route.text(), "too many names in use");
  entry.listeners[port].lease = std::move(lease);
  ++entry.opening;

  const auto make = [address = Address::v4(entry.address), port](const SocketMaker& beside) {
    return make_listener(beside, address, port);
  };
  context_.beside.request(lifetime_, make, [this, &entry, route](Result<Fd> listener) {
    const auto used = [&entry] { entry.used = monotonic_now(); };
    auto socket = listener ? connections_.serve(listener.take(), route, used) : listener.error();
    if (!context_.access.allow.permits(route.name, route.port)) {
      entry.listeners.erase(route.port);
    } else if (socket) {
      entry.listeners[route.port].socket = socket.take();
    } else {
      entry.listeners.erase(route.port);
      context_.refuse(route.text(), socket.error().number == EADDRINUSE
                                        ? "a server in the sandbox has this port on every address"
                                        : socket.error().message);
    }
    --entry.opening;
    answer_waiting(entry);
  });
}

void DnsServer::answer_waiting(Name& entry) {
  if (entry.opening > 0) return;
  entry.used = monotonic_now();
  for (const Asker& asker : std::exchange(entry.waiting, {})) {
    if (entry.listeners.empty()) {
      answer(asker, Rcode::ServerFailure);
    } else {
      answer(asker, Rcode::NoError, entry.address);
    }
  }
}

void DnsServer::answer(const Asker& asker, Rcode code, std::optional<std::uint32_t> address) {
  asker.send(make_answer(asker.query, code, address));
}

}  // namespace sbx::net
