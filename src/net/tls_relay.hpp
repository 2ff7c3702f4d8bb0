// Carries a connection to a host that has a secret: it ends the client's TLS, and has its own with
// the server. The client hears nothing until the server has proved its name.
#pragma once

#include "net/context.hpp"
#include "net/secret_exchange.hpp"
#include "net/tls_stream.hpp"

namespace sbx::net {

class TlsRelay {
 public:
  struct Options {
    Fd& client;         // taken once the server has proved its name
    std::string hello;  // what has been read from it
    Fd server;
    // How much one direction may move in one turn of the loop.
    std::function<std::size_t()> quantum;
    // Gets an objection, an error or neither. May destroy the relay.
    std::function<void(const Result<Verdict>&)> done;
  };

  TlsRelay(Context& context, const Route& route, Options options);
  TlsRelay(const TlsRelay&) = delete;
  TlsRelay& operator=(const TlsRelay&) = delete;
  // Resets both connections, unless the client's had ended in order.
  ~TlsRelay();

  // `done` may be called before it returns.
  void start();
  // Tells the client why it is refused, if that cannot land inside a server's reply.
  void say_farewell(std::string_view reason);
  [[nodiscard]] const SecretExchange& exchange() const { return exchange_; }
  [[nodiscard]] std::uint64_t bytes_to_server() const { return server_ ? server_->written() : 0; }
  [[nodiscard]] std::uint64_t bytes_to_client() const { return client_ ? client_->written() : 0; }

 private:
  enum class Stage : std::uint8_t { GreetingServer, GreetingClient, Relaying };

  Status begin(std::optional<TlsStream>& stream, loop::Watch& watch, Result<OpenSsl<SSL>> session,
               Fd socket, std::string_view early);
  void on_ready(const TlsStream& stream);
  Status greet();
  Verdict carry_from(const TlsStream& stream);
  [[nodiscard]] bool reads_client() const;
  [[nodiscard]] bool server_is_done() const;
  bool pass_endings();
  void watch_for_loss();
  void finish(const Result<Verdict>& ending);

  Context& context_;
  const Route& route_;
  Options options_;
  SecretExchange exchange_;
  Stage stage_ = Stage::GreetingServer;
  std::optional<TlsStream> client_;
  std::optional<TlsStream> server_;
  loop::Watch client_watch_;
  loop::Watch server_watch_;
  loop::Timer timer_;
};

}  // namespace sbx::net
