// Follows the framing of requests, so as to find each one's head. Whatever two servers could read
// in two ways is refused, or a request could hide inside another.
#include <algorithm>

#include "base/text.hpp"
#include "net/allowlist.hpp"
#include "net/screen.hpp"

namespace sbx::net {
namespace {

using Verdict = std::optional<Objection>;

constexpr std::string_view kSwitching = "HTTP/1.1 101";

bool is_token(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char letter) {
    return letter > ' ' && letter < 0x7f &&
           std::string_view(R"("(),/:;<=>?@[\]{})").find(letter) == std::string_view::npos;
  });
}

bool is_control(char letter) {
  return static_cast<unsigned char>(letter) < ' ' && letter != '\t' && letter != '\r' &&
         letter != '\n';
}

Objection not_http() { return {"port 80 carries only well-formed HTTP/1"}; }

class HttpScreen final : public Screen {
 public:
  explicit HttpScreen(Permits permits) : permits_(std::move(permits)) {}

  Verdict inspect(std::string_view bytes, std::string& passed) override {
    if (!wants_requests()) {
      passed.append(std::exchange(held_, {})).append(bytes);
      return std::nullopt;
    }
    while (!bytes.empty()) {
      if (body_left_ > 0) {
        const std::string_view body = bytes.substr(0, body_left_);
        passed += body;
        body_left_ -= body.size();
        bytes.remove_prefix(body.size());
        continue;
      }
      const std::string_view piece = bytes.substr(0, std::min(bytes.find('\n'), bytes.size()) + 1);
      bytes.remove_prefix(piece.size());
      if (Verdict objection = inspect_piece(piece, passed)) return objection;
    }
    return std::nullopt;
  }

  // Only the first reply is read: finding a later one would take the framing of replies too, and
  // clients open a connection of its own for a WebSocket.
  void inspect_reply(std::string_view bytes) override {
    reply_ += bytes.substr(0, kSwitching.size() - reply_.size());
  }

  [[nodiscard]] bool wants_requests() const override { return reply_ != kSwitching; }
  [[nodiscard]] bool wants_replies() const override { return reply_.size() < kSwitching.size(); }

  [[nodiscard]] std::string farewell(bool refused, std::string_view reason) const override {
    const std::string body = "sandbox network: " + std::string(reason) + "\n";
    return std::string(refused ? "HTTP/1.1 403 Forbidden" : "HTTP/1.1 502 Bad Gateway") +
           "\r\nContent-Type: text/plain\r\nConnection: close\r\nContent-Length: " +
           std::to_string(body.size()) + "\r\n\r\n" + body;
  }

 private:
  enum class Expect : std::uint8_t { Request, Header, ChunkSize, ChunkEnd, Trailer };
  struct Head {
    bool version_1_1 = false;
    bool has_host = false;
    bool chunked = false;
    std::optional<std::uint64_t> length;
  };

  // `piece` is a line, or a part of one.
  Verdict inspect_piece(std::string_view piece, std::string& passed) {
    if (held_.size() + piece.size() > kMostHeld) return Objection{"the HTTP head is too long"};
    if (std::ranges::any_of(piece, is_control)) return not_http();
    held_ += piece;
    if (!piece.ends_with('\n')) return std::nullopt;

    const std::string_view line = std::string_view(held_).substr(line_start_);
    if (line.size() < 2 || line.find('\r') != line.size() - 2) return not_http();
    const bool spare = expect_ == Expect::Request && line.size() == 2;
    if (Verdict objection = inspect_line(line.substr(0, line.size() - 2))) return objection;
    // A spare line waits for the request that follows it, so that nothing is dialled for it.
    if (expect_ != Expect::Header && !spare) passed += std::exchange(held_, {});
    line_start_ = held_.size();
    return std::nullopt;
  }

  Verdict inspect_line(std::string_view line) {
    switch (expect_) {
      case Expect::Request:
        return inspect_request(line);
      case Expect::Header:
        return line.empty() ? end_head() : inspect_header(line);
      case Expect::ChunkSize:
        return inspect_chunk_size(line);
      case Expect::ChunkEnd:
        expect_ = Expect::ChunkSize;
        return line.empty() ? Verdict() : not_http();
      case Expect::Trailer:
        if (line.empty()) expect_ = Expect::Request;
        return line.empty() || is_trailer(line) ? Verdict() : not_http();
    }
    return not_http();
  }

  Verdict inspect_request(std::string_view line) {
    if (line.empty()) return std::nullopt;  // some clients end a body with a spare line
    const std::vector<std::string_view> words = split(line, ' ');
    if (words.size() != 3 || std::ranges::count(line, ' ') != 2 || !is_token(words[0]) ||
        line.find('\t') != std::string_view::npos ||
        (words[2] != "HTTP/1.1" && words[2] != "HTTP/1.0")) {
      return not_http();
    }
    if (to_lower(words[0]) == "connect") return Objection{"CONNECT is not relayed"};
    expect_ = Expect::Header;
    head_ = {.version_1_1 = words[2] == "HTTP/1.1"};

    std::string_view target = words[1];
    if (target.starts_with('/') || target == "*") return std::nullopt;
    // A server takes the host of a whole URL in place of the header's.
    constexpr std::string_view kScheme = "http://";
    if (to_lower(target.substr(0, kScheme.size())) != kScheme) return not_http();
    target.remove_prefix(kScheme.size());
    return inspect_authority(target.substr(0, target.find('/')));
  }

  Verdict inspect_header(std::string_view line) {
    const std::size_t colon = line.find(':');
    if (colon == std::string_view::npos || !is_token(line.substr(0, colon))) return not_http();
    const std::string field = to_lower(line.substr(0, colon));
    const std::string_view value = trim(line.substr(colon + 1));
    if (field == "host") {
      return std::exchange(head_.has_host, true) ? not_http() : inspect_authority(value);
    }
    if (field == "content-length") {
      const auto length = parse_integer<std::uint64_t>(value);
      if (head_.length || !length) return not_http();
      head_.length = length;
    } else if (field == "transfer-encoding") {
      if (head_.chunked || !head_.version_1_1 || to_lower(value) != "chunked") return not_http();
      head_.chunked = true;
    }
    return std::nullopt;
  }

  Verdict end_head() {
    if (!head_.has_host) return Objection{"the HTTP request has no Host header"};
    if (head_.chunked && head_.length) return not_http();
    body_left_ = head_.length.value_or(0);
    expect_ = head_.chunked ? Expect::ChunkSize : Expect::Request;
    return std::nullopt;
  }

  Verdict inspect_chunk_size(std::string_view line) {
    const auto size = parse_integer<std::uint32_t>(line.substr(0, line.find(';')), 16);
    if (!size) return not_http();
    body_left_ = *size;
    expect_ = *size == 0 ? Expect::Trailer : Expect::ChunkEnd;
    return std::nullopt;
  }

  static bool is_trailer(std::string_view line) {
    const std::string field = to_lower(line.substr(0, line.find(':')));
    return is_token(field) && field != "host";
  }

  [[nodiscard]] Verdict inspect_authority(std::string_view authority) const {
    const std::size_t colon = authority.find(':');
    const auto name = canonical_name(authority.substr(0, colon));
    if (!name || (colon != std::string_view::npos && !parse_port(authority.substr(colon + 1)))) {
      return Objection{"the HTTP request's host is not a name"};
    }
    if (!permits_(*name)) return Objection{"the HTTP request's host is not allowed", *name};
    return std::nullopt;
  }

  Permits permits_;
  Expect expect_ = Expect::Request;
  Head head_;
  std::string held_;  // the head so far, or a part of a line of the framing
  std::size_t line_start_ = 0;
  std::uint64_t body_left_ = 0;
  std::string reply_;  // its first bytes
};

}  // namespace

std::unique_ptr<Screen> make_http_screen(Screen::Permits permits) {
  return std::make_unique<HttpScreen>(std::move(permits));
}

}  // namespace sbx::net
