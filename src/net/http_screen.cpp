#include "net/http_framing.hpp"
#include "net/screen.hpp"

namespace sbx::net {
namespace {

constexpr std::string_view kSwitching = "HTTP/1.1 101";

class HttpScreen final : public Screen {
 public:
  explicit HttpScreen(Permits permits)
      : requests_({.host = [permits = std::move(permits)](const std::string& name,
                                                          std::uint16_t) -> Verdict {
                     if (permits(name)) return std::nullopt;
                     return Objection{"the HTTP request's host is not allowed", name};
                   },
                   .malformed = "port 80 carries only well-formed HTTP/1",
                   .takes_codings = true}) {}

  Verdict inspect(std::string_view bytes, std::string& passed) override {
    if (!wants_requests()) {
      passed.append(requests_.take_held()).append(bytes);
      return std::nullopt;
    }
    while (!bytes.empty()) {
      if (Verdict objection = requests_.take_some(bytes, passed)) return objection;
    }
    return std::nullopt;
  }

  // Only the first reply is read: finding a later one would take the framing of replies too, and
  // clients open a connection of its own for a WebSocket.
  void inspect_reply(std::string_view bytes, std::string& passed) override {
    passed += bytes;
    reply_ += bytes.substr(0, kSwitching.size() - reply_.size());
  }

  [[nodiscard]] bool wants_requests() const override { return reply_ != kSwitching; }
  [[nodiscard]] bool wants_replies() const override { return reply_.size() < kSwitching.size(); }

  [[nodiscard]] std::string farewell(bool refused, std::string_view reason) const override {
    return http_farewell(refused, reason);
  }

 private:
  HttpRequests requests_;
  std::string reply_;  // its first bytes
};

}  // namespace

std::unique_ptr<Screen> make_http_screen(Screen::Permits permits) {
  return std::make_unique<HttpScreen>(std::move(permits));
}

}  // namespace sbx::net
