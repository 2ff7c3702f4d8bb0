#include "net/tls_relay.hpp"

#include <algorithm>

namespace sbx::net {
namespace {

constexpr double kGreetingSeconds = 60;
constexpr double kLossCheckSeconds = 30;
constexpr std::size_t kLargestTurn = 128 << 10;
// Enough to notice a client that leaves while it waits for a reply.
constexpr std::size_t kMostReadAhead = 16384;

}  // namespace

TlsRelay::TlsRelay(Context& context, const Route& route, Options options)
    : context_(context),
      route_(route),
      options_(std::move(options)),
      exchange_(context.access.secrets, route.name, route.port, [this](const std::string& secret) {
        context_.events.record({Event::Kind::SecretUsed, route_.text(), secret});
      }) {}

TlsRelay::~TlsRelay() {
  if (client_ && client_->finished()) return;
  if (client_) reset_on_close(client_->fd());
  if (server_) reset_on_close(server_->fd());
}

void TlsRelay::start() {
  timer_.start(context_.loop, kGreetingSeconds,
               [this] { finish(system_error("TLS handshake", {}, ETIMEDOUT)); });
  const Status begun = begin(server_, server_watch_, context_.authority->session_to(route_.name),
                             std::move(options_.server), {});
  begun ? on_ready(*server_) : finish(begun.error());
}

Status TlsRelay::begin(std::optional<TlsStream>& stream, loop::Watch& watch,
                       Result<OpenSsl<SSL>> session, Fd socket, std::string_view early) {
  stream = SBX_TRY(TlsStream::open(SBX_TRY(std::move(session)), std::move(socket), early));
  watch = SBX_TRY(loop::Watch::open(context_.loop, stream->fd(), 0,
                                    [this, &stream](int) { on_ready(*stream); }));
  return {};
}

void TlsRelay::on_ready(const TlsStream& stream) {
  if (stage_ != Stage::Relaying) {
    if (const Status greeted = greet(); !greeted) return finish(greeted.error());
    if (stage_ != Stage::Relaying) return;
  } else if (Verdict objection = carry_from(stream)) {
    return finish(std::move(objection));
  }
  server_->flush();
  client_->flush();
  if (pass_endings()) return finish(Verdict());
  if (exchange_.at_rest()) {
    server_->backlog.shrink_to_fit();
    client_->backlog.shrink_to_fit();
  }
  client_watch_.want(client_->awaited(reads_client()));
  server_watch_.want(server_->awaited(client_->backlog.empty() && !server_is_done()));
}

Status TlsRelay::greet() {
  if (stage_ == Stage::GreetingServer) {
    const bool proved = SBX_TRY(server_->shake_hands());
    server_watch_.want(server_->awaited(!proved));
    if (!proved) return {};
    stage_ = Stage::GreetingClient;
    SBX_TRY(begin(client_, client_watch_, context_.authority->session_as(route_.name),
                  std::move(options_.client), std::exchange(options_.hello, {})));
  }
  const auto greeted = client_->shake_hands();
  if (!greeted) return greeted.error().within("the client, which may not trust the sandbox's CA");
  client_watch_.want(client_->awaited(true));
  if (!*greeted) return {};
  stage_ = Stage::Relaying;
  timer_.stop();
  return {};
}

Verdict TlsRelay::carry_from(const TlsStream& stream) {
  const std::span room(context_.buffers.buffer.data(), std::min(options_.quantum(), kLargestTurn));
  if (&stream == &*server_) {
    if (!client_->backlog.empty() || server_is_done()) return std::nullopt;
    return exchange_.from_server(server_->read(room), client_->backlog, server_->backlog);
  }
  if (!reads_client()) return std::nullopt;
  const std::string_view bytes = client_->read(room);
  return server_is_done() ? Verdict() : exchange_.from_client(bytes, server_->backlog);
}

// Once the server is done, only to see the client leave.
bool TlsRelay::reads_client() const {
  return server_is_done() || (server_->backlog.empty() && exchange_.waiting() < kMostReadAhead);
}

bool TlsRelay::server_is_done() const {
  return server_->ended() || (exchange_.spent() && server_->backlog.empty());
}

// Says whether the connection is over.
bool TlsRelay::pass_endings() {
  using enum TlsStream::Input;
  if (client_->input() == Failed || client_->broken()) return true;
  if (server_->input() == Failed && !exchange_.at_rest()) return client_->backlog.empty();
  if (server_is_done()) client_->finish(server_->input() == Notified || exchange_.at_rest());
  if (client_->ended() && exchange_.waiting() == 0) server_->finish(client_->input() == Notified);
  if (client_->ended() && !timer_.pending()) watch_for_loss();
  return client_->ended() && client_->finished();
}

// As in Relay: only a keep-alive probe shows that a client that has ended is gone for good.
void TlsRelay::watch_for_loss() {
  timer_.start(context_.loop, kLossCheckSeconds, [this] {
    pending_error(client_->fd()) == 0 ? watch_for_loss() : finish(Verdict());
  });
}

void TlsRelay::say_farewell(std::string_view reason) {
  if (stage_ != Stage::Relaying || !exchange_.at_rest()) return;
  client_->backlog += http_farewell(true, reason);
  client_->flush();
  client_->finish(true);
  discard_input(client_->fd());
}

void TlsRelay::finish(const Result<Verdict>& ending) {
  std::exchange(options_.done, nullptr)(ending);
}

}  // namespace sbx::net
