// Follows the framing of HTTP/1, so as to find each message's head. Whatever two servers could read
// in two ways is refused, or a request could hide inside another. Everything here is pure.
#pragma once

#include <cstdint>
#include <vector>

#include "net/screen.hpp"

namespace sbx::net {

bool is_http_token(std::string_view text);
// Whether it says where a request goes, or where it ends. `name` is in lower case.
bool is_framing_header(std::string_view name);

// Without their ends, and without the empty ones.
std::vector<std::string_view> http_lines(std::string_view head);
// Of a reply's head; 0 if it is not HTTP/1.
int http_status(std::string_view head);

struct HttpField {
  std::string name;  // in lower case
  std::string_view value;
};
// Of a line without its end.
std::optional<HttpField> parse_http_field(std::string_view line);

// A whole reply, which tells a client that it was refused or that the server is down.
std::string http_farewell(bool refused, std::string_view reason);

class HttpBody {
 public:
  HttpBody() = default;
  explicit HttpBody(std::uint64_t length) : left_(length) {}
  static HttpBody chunked(bool takes_extensions = true);

  [[nodiscard]] bool ended() const { return left_ == 0 && expect_ == Expect::Nothing; }
  // Takes some of the body from the front of `bytes`, and gives what of it has been found sound.
  // That lasts until the next call. Nothing if it is malformed.
  std::optional<std::string_view> take_some(std::string_view& bytes);

 private:
  enum class Expect : std::uint8_t { Nothing, ChunkSize, ChunkEnd, Trailer };
  bool follow(std::string_view line);

  std::uint64_t left_ = 0;
  Expect expect_ = Expect::Nothing;
  bool takes_extensions_ = true;
  std::string line_;
};

class HttpRequests {
 public:
  struct Rules {
    // Gets each host that a request names, canonical, and its port or 0.
    std::function<Verdict(const std::string& name, std::uint16_t port)> host;
    // Optional. Gets each head that is whole and sound, and may change it.
    std::function<Verdict(std::string& head)> head;
    std::string malformed;       // the reason to give
    bool takes_codings = false;  // as in "gzip, chunked", which some servers misread
  };
  explicit HttpRequests(Rules rules) : rules_(std::move(rules)) {}

  // Takes something from the front of `bytes`, and never of two requests. Appends to `passed` what
  // may go to the server. After an objection nothing more may.
  Verdict take_some(std::string_view& bytes, std::string& passed);
  [[nodiscard]] bool in_body() const { return !body_.ended(); }
  // What it has of a head that is not yet whole.
  std::string take_held() { return std::exchange(held_, {}); }

 private:
  struct Head {
    bool version_1_1 = false;
    bool has_host = false;
    bool chunked = false;
    bool coded = false;
    std::optional<std::uint64_t> length;
  };
  Verdict inspect_request(std::string_view line);
  Verdict inspect_header(std::string_view line);
  Verdict end_head(std::string& passed);
  [[nodiscard]] Verdict inspect_authority(std::string_view authority) const;
  [[nodiscard]] Objection malformed() const { return {rules_.malformed}; }

  Rules rules_;
  std::optional<Head> head_;  // from its first line on
  std::string held_;
  std::size_t line_start_ = 0;
  HttpBody body_;
};

}  // namespace sbx::net
