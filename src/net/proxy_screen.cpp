// A stock Squid opens tunnels only to port 443. For port 80 it wants the request itself, with a
// whole URL. A connection then carries one request, so that only one reply has to be looked at.
#include "base/text.hpp"
#include "net/http_framing.hpp"
#include "net/screen.hpp"

namespace sbx::net {
namespace {

class ProxyScreen final : public Screen {
 public:
  ProxyScreen(std::string name, std::string credentials)
      : name_(std::move(name)),
        credentials_(std::move(credentials)),
        requests_({.host = [this](const std::string& host, std::uint16_t) -> Verdict {
                     // The proxy would look the other name up, and nobody has checked its address.
                     if (host == name_) return std::nullopt;
                     return Objection{"the HTTP request's host is not the one connected to", host};
                   },
                   .head = [this](std::string& head) { return rewrite(head); },
                   .malformed = "the proxy takes only well-formed HTTP/1"}) {}

  // A client sends its later requests again once the connection has closed.
  Verdict inspect(std::string_view bytes, std::string& passed) override {
    while (!bytes.empty() && (!asked_ || requests_.in_body())) {
      if (Verdict objection = requests_.take_some(bytes, passed)) return objection;
    }
    return std::nullopt;
  }

  // The proxy's error pages may repeat its credentials, and nothing tells them from the server's.
  void inspect_reply(std::string_view bytes, std::string& passed) override {
    if (reply_ == Reply::Withheld) return;
    held_ += bytes;
    std::string_view rest = held_;
    while (reply_ == Reply::Awaited) {
      const std::size_t end = rest.find("\r\n\r\n");
      if (end == std::string::npos && rest.size() <= kMostHeld) break;
      const int status = end == std::string::npos ? 0 : http_status(rest.substr(0, end));
      if (status < 100 || status == 407 || (status >= 400 && !credentials_.empty())) {
        passed += withheld(status);
        reply_ = Reply::Withheld;
      } else if (status < 200) {
        passed += rest.substr(0, end + 4);
        rest.remove_prefix(end + 4);
      } else {
        passed += rest;
        reply_ = Reply::Passing;
      }
    }
    held_ = std::string(reply_ == Reply::Awaited ? rest : "");
  }

  [[nodiscard]] bool wants_requests() const override { return true; }
  [[nodiscard]] bool wants_replies() const override { return reply_ != Reply::Passing; }

  [[nodiscard]] std::string farewell(bool refused, std::string_view reason) const override {
    return http_farewell(refused, reason);
  }

 private:
  enum class Reply : std::uint8_t { Awaited, Passing, Withheld };

  static std::string withheld(int status) {
    const std::string number = std::to_string(status);
    if (status < 100 || status == 407)
      return http_farewell(false, "upstream proxy: the request got status " + number);
    return "HTTP/1.1 " + number + " Error\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
  }

  // `head` is well formed.
  Verdict rewrite(std::string& head) {
    const std::vector<std::string_view> lines = http_lines(head);
    const std::vector<std::string_view> request = split(lines.front(), ' ');
    const std::string method = to_lower(request[0]);
    if (method == "trace" || method == "track" || !request[1].starts_with('/'))
      return Objection{"the proxy is given no TRACE, and no target but a path"};
    std::string result = std::string(request[0]) + " http://" + name_ + std::string(request[1]) +
                         " " + std::string(request[2]) + "\r\n";
    for (const std::string_view line : lines) {
      const auto field = parse_http_field(line);
      if (!field || field->name == "connection" || field->name == "upgrade" ||
          field->name.starts_with("proxy-"))
        continue;
      result.append(line).append("\r\n");
    }
    if (!credentials_.empty())
      result += "Proxy-Authorization: Basic " + to_base64(credentials_) + "\r\n";
    head = result + "Connection: close\r\n\r\n";
    asked_ = true;
    return std::nullopt;
  }

  std::string name_;
  std::string credentials_;
  HttpRequests requests_;
  bool asked_ = false;
  Reply reply_ = Reply::Awaited;
  std::string held_;
};

}  // namespace

std::unique_ptr<Screen> make_proxy_screen(std::string name, std::string credentials) {
  return std::make_unique<ProxyScreen>(std::move(name), std::move(credentials));
}

}  // namespace sbx::net
