#include "net/allowlist.hpp"
#include "net/reader.hpp"
#include "net/screen.hpp"

namespace sbx::net {
namespace {

constexpr char kHandshakeRecord = 22;
constexpr char kClientHello = 1;
constexpr std::uint32_t kServerNameExtension = 0;

// Nothing if the message is malformed, and empty if it names no server. Two names count as
// malformed, since the server might read the other one.
std::optional<std::string_view> server_name_of(std::string_view hello) {
  Reader reader(hello);
  reader.bytes(2 + 32);  // version and random
  reader.counted(1);     // session
  reader.counted(2);     // cipher suites
  reader.counted(1);     // compression methods
  Reader extensions(reader.left() == 0 ? std::string_view() : reader.counted(2));
  std::string_view name;
  while (extensions.left() > 0) {
    const std::uint32_t type = extensions.number(2);
    Reader extension(extensions.counted(2));
    if (type != kServerNameExtension) continue;
    Reader list(extension.counted(2));
    if (!name.empty() || list.number(1) != 0) return std::nullopt;
    name = list.counted(2);
    if (name.empty() || list.left() > 0 || extension.left() > 0) return std::nullopt;
  }
  if (reader.overran() || reader.left() > 0 || extensions.overran()) return std::nullopt;
  return name;
}

Objection not_tls() { return {"this port carries only TLS"}; }

class TlsScreen final : public Screen {
 public:
  explicit TlsScreen(Permits permits) : permits_(std::move(permits)) {}

  Verdict inspect(std::string_view bytes, std::string& passed) override {
    held_ += bytes;
    // A ClientHello may be cut into any number of records.
    while (!satisfied_ && parsed_ < held_.size()) {
      if (held_[parsed_] != kHandshakeRecord) return not_tls();
      Reader record(std::string_view(held_).substr(parsed_));
      record.bytes(3);  // type and version
      message_ += record.counted(2);
      if (record.overran()) break;
      parsed_ = held_.size() - record.left();
      if (parsed_ > kMostHeld) break;
      if (auto objection = inspect_message()) return objection;
    }
    if (satisfied_) {
      passed += std::exchange(held_, {});
    } else if (held_.size() > kMostHeld) {
      return Objection{"the TLS ClientHello is too long"};
    }
    return std::nullopt;
  }

  [[nodiscard]] bool wants_requests() const override { return !satisfied_; }

  [[nodiscard]] std::string farewell(bool refused, std::string_view /*reason*/) const override {
    // A fatal alert: access_denied, or internal_error.
    return {21, 3, 3, 0, 2, 2, refused ? char{49} : char{80}};
  }

 private:
  Verdict inspect_message() {
    if (!message_.empty() && message_[0] != kClientHello) {
      return not_tls();
    }
    Reader reader(message_);
    reader.bytes(1);
    const std::string_view hello = reader.counted(3);
    if (reader.overran()) return std::nullopt;
    const auto given = server_name_of(hello);
    if (!given) return Objection{"the TLS ClientHello is malformed"};
    const auto name = canonical_name(*given);
    if (!name) return Objection{"the TLS ClientHello names no server"};
    if (!permits_(*name)) return Objection{"the TLS server name is not allowed", *name};
    satisfied_ = true;
    return std::nullopt;
  }

  Permits permits_;
  std::string held_;
  std::size_t parsed_ = 0;  // how much of `held_` is whole records
  std::string message_;     // what those records carry
  bool satisfied_ = false;
};

}  // namespace

std::unique_ptr<Screen> make_tls_screen(Screen::Permits permits) {
  return std::make_unique<TlsScreen>(std::move(permits));
}

}  // namespace sbx::net
