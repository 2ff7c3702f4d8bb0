// Many sites share one address, so on ports 80 and 443 the name that a client asks the server for
// must be allowed too. A screen holds a client's bytes back until it has seen that name.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace sbx::net {

struct Objection {
  std::string reason;
  std::string name = {};  // the canonical name asked for, where that is what is wrong
};

using Verdict = std::optional<Objection>;

class Screen {
 public:
  static constexpr std::size_t kMostHeld = 65536;
  // Gets a canonical name.
  using Permits = std::function<bool(std::string_view name)>;

  virtual ~Screen() = default;
  // Appends to `passed` what may go to the server. After an objection nothing more may.
  virtual Verdict inspect(std::string_view bytes, std::string& passed) = 0;
  // The same, for what may go to the client.
  virtual void inspect_reply(std::string_view bytes, std::string& passed) { passed += bytes; }
  // Whether each direction still has to be shown to it.
  [[nodiscard]] virtual bool wants_requests() const = 0;
  [[nodiscard]] virtual bool wants_replies() const { return false; }
  // What tells the client, in its own protocol, that it was refused or that the server is down.
  [[nodiscard]] virtual std::string farewell(bool refused, std::string_view reason) const = 0;
};

// Checks the server name of the ClientHello.
std::unique_ptr<Screen> make_tls_screen(Screen::Permits permits);
// Checks the Host of every HTTP/1 request, until the server switches protocols.
std::unique_ptr<Screen> make_http_screen(Screen::Permits permits);
// Has a proxy that opens no tunnel to port 80 fetch one request for `name`. `credentials` may be
// empty.
std::unique_ptr<Screen> make_proxy_screen(std::string name, std::string credentials);

}  // namespace sbx::net
