#include "net/http_framing.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "net/allowlist.hpp"

namespace sbx::net {
namespace {

bool is_control(char letter) {
  return static_cast<unsigned char>(letter) < ' ' && letter != '\t' && letter != '\r' &&
         letter != '\n';
}

// A line, or as much of one as there is.
std::string_view take_piece(std::string_view& bytes) {
  const std::string_view piece = bytes.substr(0, std::min(bytes.find('\n'), bytes.size()) + 1);
  bytes.remove_prefix(piece.size());
  return piece;
}

// Nothing unless it ends in CR LF, and has no other CR.
std::optional<std::string_view> without_line_end(std::string_view line) {
  if (line.size() < 2 || line.find('\r') != line.size() - 2) return std::nullopt;
  return line.substr(0, line.size() - 2);
}

// Of a Transfer-Encoding, in which the last coding frames the body.
bool is_chunked(std::string_view value, bool takes_codings) {
  std::string codings = to_lower(value);
  for (std::size_t comma = 0; takes_codings && (comma = codings.find(',')) != std::string::npos;) {
    const std::string_view first = trim(std::string_view(codings).substr(0, comma));
    if (first != "gzip" && first != "x-gzip" && first != "deflate" && first != "compress")
      return false;
    codings.erase(0, comma + 1);
    takes_codings = value.size() - codings.size() < 64;
  }
  return trim(codings) == "chunked";
}

}  // namespace

bool is_http_token(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char letter) {
    return letter > ' ' && letter < 0x7f &&
           std::string_view(R"("(),/:;<=>?@[\]{})").find(letter) == std::string_view::npos;
  });
}

bool is_framing_header(std::string_view name) {
  return name == "host" || name == "content-length" || name == "transfer-encoding" ||
         name == "connection" || name == "upgrade" || name == "expect";
}

std::vector<std::string_view> http_lines(std::string_view head) {
  std::vector<std::string_view> lines = split(head, '\n');
  for (std::string_view& line : lines) {
    if (line.ends_with('\r')) line.remove_suffix(1);
  }
  std::erase(lines, "");
  return lines;
}

int http_status(std::string_view head) {
  if (!head.starts_with("HTTP/1.") || head.size() < 12) return 0;
  return parse_integer<int>(head.substr(9, 3)).value_or(0);
}

std::optional<HttpField> parse_http_field(std::string_view line) {
  const std::size_t colon = line.find(':');
  if (colon == std::string_view::npos || !is_http_token(line.substr(0, colon))) return std::nullopt;
  return HttpField{to_lower(line.substr(0, colon)), trim(line.substr(colon + 1))};
}

std::string http_farewell(bool refused, std::string_view reason) {
  const std::string body = "sandbox network: " + std::string(reason) + "\n";
  return std::string(refused ? "HTTP/1.1 403 Forbidden" : "HTTP/1.1 502 Bad Gateway") +
         "\r\nContent-Type: text/plain\r\nConnection: close\r\nContent-Length: " +
         std::to_string(body.size()) + "\r\n\r\n" + body;
}

HttpBody HttpBody::chunked(bool takes_extensions) {
  HttpBody body;
  body.takes_extensions_ = takes_extensions;
  body.expect_ = Expect::ChunkSize;
  return body;
}

std::optional<std::string_view> HttpBody::take_some(std::string_view& bytes) {
  if (left_ > 0) {
    const std::string_view data = bytes.substr(0, left_);
    left_ -= data.size();
    bytes.remove_prefix(data.size());
    return data;
  }
  if (line_.ends_with('\n')) line_.clear();
  const std::string_view piece = take_piece(bytes);
  if (line_.size() + piece.size() > Screen::kMostHeld || std::ranges::any_of(piece, is_control))
    return std::nullopt;
  line_ += piece;
  if (!line_.ends_with('\n')) return std::string_view();
  const auto line = without_line_end(line_);
  if (!line || !follow(*line)) return std::nullopt;
  return line_;
}

bool HttpBody::follow(std::string_view line) {
  if (expect_ == Expect::ChunkSize) {
    const auto size =
        parse_integer<std::uint32_t>(takes_extensions_ ? line.substr(0, line.find(';')) : line, 16);
    left_ = size.value_or(0);
    expect_ = left_ == 0 ? Expect::Trailer : Expect::ChunkEnd;
    return size.has_value();
  }
  if (expect_ == Expect::ChunkEnd) {
    expect_ = Expect::ChunkSize;
    return line.empty();
  }
  if (line.empty()) expect_ = Expect::Nothing;
  const std::string trailer = to_lower(line.substr(0, line.find(':')));
  return line.empty() || (is_http_token(trailer) && trailer != "host");
}

Verdict HttpRequests::take_some(std::string_view& bytes, std::string& passed) {
  if (in_body()) {
    const auto sound = body_.take_some(bytes);
    if (!sound) return malformed();
    passed += *sound;
    return std::nullopt;
  }
  const std::string_view piece = take_piece(bytes);
  if (held_.size() + piece.size() > Screen::kMostHeld)
    return Objection{"the HTTP head is too long"};
  if (std::ranges::any_of(piece, is_control)) return malformed();
  held_ += piece;
  if (!piece.ends_with('\n')) return std::nullopt;

  const auto line =
      without_line_end(std::string_view(held_).substr(std::exchange(line_start_, held_.size())));
  if (!line) return malformed();
  if (head_) return line->empty() ? end_head(passed) : inspect_header(*line);
  // Some clients end a body with a spare line. It waits for the request that follows it, so that
  // nothing is dialled for it.
  return line->empty() ? Verdict() : inspect_request(*line);
}

Verdict HttpRequests::inspect_request(std::string_view line) {
  const std::vector<std::string_view> words = split(line, ' ');
  if (words.size() != 3 || std::ranges::count(line, ' ') != 2 || !is_http_token(words[0]) ||
      line.find('\t') != std::string_view::npos ||
      (words[2] != "HTTP/1.1" && words[2] != "HTTP/1.0")) {
    return malformed();
  }
  if (to_lower(words[0]) == "connect") return Objection{"CONNECT is not relayed"};
  head_ = {.version_1_1 = words[2] == "HTTP/1.1"};

  std::string_view target = words[1];
  if (target.starts_with('/') || target == "*") return std::nullopt;
  // A server takes the host of a whole URL in place of the header's.
  constexpr std::string_view kScheme = "http://";
  if (to_lower(target.substr(0, kScheme.size())) != kScheme) return malformed();
  target.remove_prefix(kScheme.size());
  return inspect_authority(target.substr(0, target.find('/')));
}

Verdict HttpRequests::inspect_header(std::string_view line) {
  const auto field = parse_http_field(line);
  if (!field) return malformed();
  if (field->name == "host")
    return std::exchange(head_->has_host, true) ? malformed() : inspect_authority(field->value);
  if (field->name == "content-length") {
    const auto length = parse_integer<std::uint64_t>(field->value);
    if (head_->length || !length) return malformed();
    head_->length = length;
  } else if (field->name == "transfer-encoding") {
    if (head_->chunked || !head_->version_1_1 || !is_chunked(field->value, rules_.takes_codings))
      return malformed();
    head_->chunked = true;
    head_->coded = field->value.find(',') != std::string_view::npos;
  }
  return std::nullopt;
}

Verdict HttpRequests::end_head(std::string& passed) {
  const Head head = *std::exchange(head_, std::nullopt);
  if (!head.has_host) return Objection{"the HTTP request has no Host header"};
  if (head.chunked && head.length) return malformed();
  // A server that overlooks such chunks could take one with an extension for a request line.
  body_ = head.chunked ? HttpBody::chunked(!head.coded) : HttpBody(head.length.value_or(0));
  std::string text = take_held();
  line_start_ = 0;
  if (Verdict objection = rules_.head ? rules_.head(text) : Verdict()) return objection;
  passed += text;
  return std::nullopt;
}

Verdict HttpRequests::inspect_authority(std::string_view authority) const {
  const std::size_t colon = authority.find(':');
  const auto name = canonical_name(authority.substr(0, colon));
  const auto port = colon == std::string_view::npos ? std::optional<std::uint16_t>(0)
                                                    : parse_port(authority.substr(colon + 1));
  if (!name || !port) return Objection{"the HTTP request's host is not a name"};
  return rules_.host(*name, *port);
}

}  // namespace sbx::net
