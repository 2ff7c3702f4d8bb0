// The HTTP of one decrypted connection. It puts secrets into the heads of requests, and takes them
// out of the heads of replies. Bodies pass as they are. Everything here is pure.
//
// The server gets a request only once it has answered the last. So a client cannot have a head,
// with its secrets, arrive where the server takes it for the data of a WebSocket.
#pragma once

#include "net/http_framing.hpp"
#include "net/secrets.hpp"

namespace sbx::net {

class SecretExchange {
 public:
  // Gets a secret's name, once for each request that carries it.
  using Used = std::function<void(const std::string& secret)>;
  // `secrets` must outlive it, and may change between calls.
  SecretExchange(const Secrets& secrets, std::string name, std::uint16_t port, Used used);
  SecretExchange(const SecretExchange&) = delete;
  SecretExchange& operator=(const SecretExchange&) = delete;

  // Both append to what they are given. After an objection nothing more may be passed.
  Verdict from_client(std::string_view bytes, std::string& to_server);
  Verdict from_server(std::string_view bytes, std::string& to_client, std::string& to_server);

  // How many of the client's bytes wait for the server's answer to an earlier request.
  [[nodiscard]] std::size_t waiting() const { return waiting_.size(); }
  // Whether the client has had all of every reply that it is owed.
  [[nodiscard]] bool at_rest() const { return reply_ == Reply::None; }
  // Whether it has carried the last request that it safely can, and the reply.
  [[nodiscard]] bool spent() const;
  [[nodiscard]] bool has_carried_a_withdrawn_secret() const;

 private:
  enum class Reply : std::uint8_t { None, Head, Body, UntilClose, Lost, Switched };
  using Offered = std::map<std::string, const Secret*>;

  Verdict pass_requests(std::string_view& bytes, std::string& to_server);
  Verdict rewrite(std::string& head);
  bool swap_in(const Offered& offered, std::string& value, bool is_authorization,
               std::set<std::string>& used);
  static bool swap_plain(const Offered& offered, std::string& text, std::set<std::string>& used);
  Verdict take_reply_head(std::string_view& bytes, std::string& to_client);
  void follow_reply(std::string& head);

  const Secrets& secrets_;
  std::string name_;
  std::uint16_t port_;
  Used used_;
  HttpRequests requests_;
  std::string waiting_;
  bool last_ = false;
  std::set<std::string> carried_;  // the secrets' names

  // Of the request that is under way.
  std::map<std::string, std::string> disguises_;  // by what the server may have been sent
  bool is_head_ = false;
  bool had_body_ = false;
  Reply reply_ = Reply::None;
  std::string reply_head_;
  HttpBody reply_body_;
};

}  // namespace sbx::net
