#include "net/dial.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "net/http_framing.hpp"

namespace sbx::net {
namespace {

constexpr double kPatience = 30;
// For a look-up that only advises.
constexpr double kShortPatience = 2;
// How long an address is tried alone, as in RFC 8305.
constexpr double kHeadStart = 0.25;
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
  deadline_.start(context_.loop, kPatience,
                  [this] { finish(system_error("connect", {}, ETIMEDOUT)); });
  try_next();
}

// Earlier attempts go on beside it, so a slow address is not given up for a dead one.
void Dial::try_next() {
  head_start_.stop();
  if (candidates_.empty()) {
    if (!attempts_.empty()) return;
    return finish(first_failure_.value_or(Error{Code::NotFound, "the name has no address"}));
  }
  Share::Lease lease = attempts_.empty() ? Share::Lease() : share_.take(1);
  if (!attempts_.empty() && !lease)
    return head_start_.start(context_.loop, kHeadStart, [this] { try_next(); });
  const auto attempt = attempts_.insert(attempts_.end(), {std::move(lease)});
  const auto make = [family = candidates_.front().family()](const SocketMaker& maker) {
    return maker(family, SOCK_STREAM, 0, std::nullopt);
  };
  if (route_.kind != Route::Kind::Exposed) return connect(attempt, make(host_socket));
  context_.inside.request(lifetime_, make,
                          [this, attempt](Result<Fd> made) { connect(attempt, std::move(made)); });
}

void Dial::connect(Attempts::iterator attempt, Result<Fd> socket) {
  const sockaddr_storage address = candidates_.front().with_port(port_);
  candidates_.pop_front();
  if (!socket) return attempt_failed(attempt, socket.error());
  attempt->socket = socket.take();
  const int fd = attempt->socket.get();
  tune_stream(fd);
  if (::connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0 &&
      errno != EINPROGRESS) {
    return attempt_failed(attempt, system_error("connect"));
  }
  auto watch = loop::Watch::open(context_.loop, fd, loop::Watch::kWrite,
                                 [this, attempt](int) { on_connected(attempt); });
  if (!watch) return finish(watch.error());
  attempt->watch = watch.take();
  // A local server is slow to accept only when it is busy, and its other address is no better.
  if (route_.kind == Route::Kind::Allowed)
    head_start_.start(context_.loop, kHeadStart, [this] { try_next(); });
}

void Dial::on_connected(Attempts::iterator attempt) {
  // A server may answer and reset before this runs. Its bytes are still to be had, so the error
  // is left for the relay to find after them.
  char first = 0;
  if (::recv(attempt->socket.get(), &first, 1, MSG_PEEK) < 0 && errno != EAGAIN) {
    return attempt_failed(attempt, system_error("connect"));
  }
  socket_ = std::move(attempt->socket);
  attempts_.clear();
  head_start_.stop();
  if (through_proxy_ && !tunnel_refused_) return ask_proxy();
  finish(Dialled{std::move(socket_), {}, tunnel_refused_});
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
    return finish(Error{Code::System, "the request could not be sent"});
  }
  auto watch = loop::Watch::open(context_.loop, socket_.get(), loop::Watch::kRead,
                                 [this](int) { hear_proxy(); });
  if (!watch) return finish(watch.error());
  watch_ = watch.take();
  deadline_.start(context_.loop, kPatience, [this] { finish(Error{Code::Timeout, "no answer"}); });
}

// Of the proxy's answer only the status goes further: its page might repeat the credentials.
void Dial::hear_proxy() {
  std::array<char, 4096> buffer{};
  const ssize_t size = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
  if (size < 0 && errno == EAGAIN) return;
  if (size <= 0 || heard_ > kMostProxyAnswer) {
    return finish(Error{Code::System, "no answer to CONNECT"});
  }
  heard_ += static_cast<std::size_t>(size);
  proxy_answer_.append(buffer.data(), static_cast<std::size_t>(size));
  int status = 100;
  while (status / 100 == 1) {
    const std::size_t end = proxy_answer_.find("\r\n\r\n");
    if (end == std::string::npos) return;
    status = http_status(std::string_view(proxy_answer_).substr(0, end));
    proxy_answer_.erase(0, end + 4);
  }
  if (status / 100 == 2) return finish(Dialled{std::move(socket_), std::move(proxy_answer_)});
  if (route_.port != kHttpPort || (status != 403 && status != 405))
    return finish(Error{Code::System, "CONNECT got status " + std::to_string(status)});
  tunnel_refused_ = true;
  watch_.reset();
  socket_.reset();
  find_proxy();
}

void Dial::attempt_failed(Attempts::iterator attempt, const Error& error) {
  if (!first_failure_) first_failure_ = error;
  attempts_.erase(attempt);
  try_next();
}

void Dial::finish(Result<Dialled> result) {
  watch_.reset();
  attempts_.clear();
  head_start_.stop();
  deadline_.stop();
  if (!result && through_proxy_ && result.error().code != Code::Forbidden) {
    result = result.error().within("upstream proxy");
  }
  std::exchange(done_, nullptr)(std::move(result));
}

}  // namespace sbx::net
