#include "net/dial.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace sbx::net {
namespace {

constexpr double kPatience = 30;
// For an address that has others behind it, and for a look-up that only advises.
constexpr double kShortPatience = 2;
constexpr std::size_t kMostAttempts = 6;
constexpr std::size_t kMostProxyAnswer = 16384;

// A server that listens on "localhost" may have taken either.
std::vector<Address> loopback_addresses() {
  return {Address::v4(INADDR_LOOPBACK), *Address::parse("::1")};
}

Error guard_refusal(std::string_view kind) {
  return {Code::Forbidden, "the name resolves to a " + std::string(kind) + " address"};
}

}  // namespace

void Dial::start() {
  const auto pin = context_.settings.hosts.find(route_.name);
  if (route_.kind != Route::Kind::Allowed) {
    dial(loopback_addresses(), route_.port);
  } else if (pin != context_.settings.hosts.end()) {
    dial({pin->second}, route_.port);
  } else if (context_.settings.upstream_proxy) {
    vet_for_proxy();
  } else {
    deadline_.start(context_.loop, kPatience,
                    [this] { finish(system_error("look up the name", {}, ETIMEDOUT)); });
    context_.lookups.find(lifetime_, route_.name,
                          [this](const Addresses& found) { dial_public(found); });
  }
}

// The addresses that were checked are the ones dialled, so a second answer cannot change them.
void Dial::dial_public(const Addresses& found) {
  if (!found) return finish(found.error());
  std::vector<Address> open = *found;
  std::erase_if(open, [](const Address& address) { return guarded_kind(address).has_value(); });
  if (open.empty() && !found->empty()) return finish(guard_refusal(*guarded_kind(found->front())));
  dial(open, route_.port);
}

// The proxy resolves the name, and a host behind one often cannot. What the host does know is used.
void Dial::vet_for_proxy() {
  through_proxy_ = true;
  deadline_.start(context_.loop, kShortPatience, [this] { find_proxy(); });
  context_.lookups.find(lifetime_, route_.name, [this](const Addresses& found) {
    for (const Address& address : found ? *found : std::vector<Address>()) {
      if (const auto kind = guarded_kind(address)) return finish(guard_refusal(*kind));
    }
    find_proxy();
  });
}

void Dial::find_proxy() {
  lifetime_ = {};  // drops a late answer to the vetting
  const Proxy& proxy = *context_.settings.upstream_proxy;
  if (const auto address = Address::parse(proxy.host)) return dial({*address}, proxy.port);
  deadline_.start(context_.loop, kPatience,
                  [this] { finish(system_error("look up the name", {}, ETIMEDOUT)); });
  context_.lookups.find(lifetime_, proxy.host, [this, port = proxy.port](const Addresses& found) {
    if (!found) return finish(found.error());
    dial(*found, port);
  });
}

void Dial::dial(const std::vector<Address>& addresses, std::uint16_t port) {
  port_ = port;
  candidates_.assign(addresses.begin(), addresses.end());
  // The other family comes second, so that a host with one of them broken loses a single attempt.
  const auto other = std::ranges::find_if(candidates_, [&](const Address& address) {
    return address.family() != addresses.front().family();
  });
  if (other != candidates_.end()) std::rotate(candidates_.begin() + 1, other, other + 1);
  candidates_.resize(std::min(candidates_.size(), kMostAttempts));
  try_next();
}

void Dial::try_next() {
  if (candidates_.empty()) {
    return finish(first_failure_.value_or(Error{Code::NotFound, "the name has no address"}));
  }
  deadline_.stop();
  const auto make = [family = candidates_.front().family()](const SocketMaker& maker) {
    return maker(family, SOCK_STREAM, 0, std::nullopt);
  };
  if (route_.kind != Route::Kind::Exposed) return connect(make(host_socket));
  context_.inside.request(lifetime_, make, [this](Result<Fd> made) { connect(std::move(made)); });
}

void Dial::connect(Result<Fd> socket) {
  const sockaddr_storage address = candidates_.front().with_port(port_);
  candidates_.pop_front();
  if (!socket) return attempt_failed(socket.error());
  socket_ = socket.take();
  tune_stream(socket_.get());
  if (::connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0 &&
      errno != EINPROGRESS) {
    return attempt_failed(system_error("connect"));
  }
  auto watch = loop::Watch::open(
      context_.loop, socket_.get(), loop::Watch::kWrite,
      [this](int ready) { (ready & loop::Watch::kWrite) != 0 ? on_connected() : hear_proxy(); });
  if (!watch) return finish(watch.error());
  watch_ = watch.take();
  // A local server is slow to accept only when it is busy, and its other address is no better.
  const bool hurry = !candidates_.empty() && route_.kind == Route::Kind::Allowed;
  deadline_.start(context_.loop, hurry ? kShortPatience : kPatience,
                  [this] { attempt_failed(system_error("connect", {}, ETIMEDOUT)); });
}

void Dial::on_connected() {
  // A server may answer and reset before this runs. Its bytes are still to be had, so the error
  // is left for the relay to find after them.
  char first = 0;
  if (::recv(socket_.get(), &first, 1, MSG_PEEK) < 0 && errno != EAGAIN) {
    return attempt_failed(system_error("connect"));
  }
  if (through_proxy_) return ask_proxy();
  finish(Dialled{std::move(socket_)});
}

void Dial::ask_proxy() {
  const std::string& credentials = context_.settings.upstream_proxy->credentials;
  std::string request = "CONNECT " + route_.text() + " HTTP/1.1\r\nHost: " + route_.text() + "\r\n";
  if (!credentials.empty()) {
    request += "Proxy-Authorization: Basic " + to_base64(credentials) + "\r\n";
  }
  request += "\r\n";
  // A new socket takes this much whole.
  if (::send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL) != std::ssize(request)) {
    return attempt_failed({Code::System, "the request could not be sent"});
  }
  watch_.want(loop::Watch::kRead);
  deadline_.start(context_.loop, kPatience, [this] { finish(Error{Code::Timeout, "no answer"}); });
}

// Of the proxy's answer only the status goes further: its page might repeat the credentials.
void Dial::hear_proxy() {
  std::array<char, 4096> buffer{};
  const ssize_t size = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
  if (size < 0 && errno == EAGAIN) return;
  if (size <= 0 || proxy_answer_.size() > kMostProxyAnswer) {
    return finish(Error{Code::System, "no answer to CONNECT"});
  }
  proxy_answer_.append(buffer.data(), static_cast<std::size_t>(size));
  const std::size_t end = proxy_answer_.find("\r\n\r\n");
  if (end == std::string::npos) return;
  const bool http = proxy_answer_.starts_with("HTTP/1.") && end >= 12;
  const int status = http ? parse_integer<int>(proxy_answer_.substr(9, 3)).value_or(0) : 0;
  if (status / 100 != 2) {
    return finish(Error{Code::System, "CONNECT got status " + std::to_string(status)});
  }
  finish(Dialled{std::move(socket_), proxy_answer_.substr(end + 4)});
}

void Dial::attempt_failed(const Error& error) {
  if (!first_failure_) first_failure_ = error;
  watch_.reset();
  socket_.reset();
  try_next();
}

void Dial::finish(Result<Dialled> result) {
  watch_.reset();
  deadline_.stop();
  if (!result && through_proxy_ && result.error().code != Code::Forbidden) {
    result = result.error().within("upstream proxy");
  }
  std::exchange(done_, nullptr)(std::move(result));
}

}  // namespace sbx::net
