#include "net/secret_exchange.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "base/text.hpp"

namespace sbx::net {
namespace {

constexpr std::size_t kLongestRewritten = 4 * Screen::kMostHeld;
constexpr std::size_t kLongestReplyHead = 4 * Screen::kMostHeld;
// A shorter value could be in a reply by chance.
constexpr std::size_t kShortestDisguised = 8;

// False, with `text` as it was, if it would grow too long.
bool replace_each(std::string& text, std::string_view old, std::string_view with) {
  std::string result;
  std::size_t start = 0;
  // Unlike `find`, memmem takes linear time whatever it is given.
  while (const void* found =
             ::memmem(text.data() + start, text.size() - start, old.data(), old.size())) {
    const auto at = static_cast<std::size_t>(static_cast<const char*>(found) - text.data());
    result.append(text, start, at - start).append(with);
    if (result.size() > kLongestRewritten) return false;
    start = at + old.size();
  }
  if (start != 0) text = result.append(text, start);
  return true;
}

// A proxy before the server drops the headers that `Connection` names, and would then take a body
// for a request.
bool drops_framing(const HttpField& field) {
  if (field.name != "connection") return false;
  const std::string named = to_lower(field.value);
  return named.find("content-length") != std::string::npos ||
         named.find("transfer-encoding") != std::string::npos ||
         named.find("host") != std::string::npos;
}

Objection too_long() { return {"the HTTP head is too long"}; }

}  // namespace

SecretExchange::SecretExchange(const Secrets& secrets, std::string name, std::uint16_t port,
                               Used used)
    : secrets_(secrets),
      name_(std::move(name)),
      port_(port),
      used_(std::move(used)),
      requests_({.host = [this](const std::string& host, std::uint16_t at) -> Verdict {
                   if (host == name_ && (at == 0 || at == port_)) return std::nullopt;
                   return Objection{"the HTTP request's host is not the TLS server name", host};
                 },
                 .head = [this](std::string& head) { return rewrite(head); },
                 .malformed = "a host with a secret takes only well-formed HTTP/1"}) {}

Verdict SecretExchange::from_client(std::string_view bytes, std::string& to_server) {
  Verdict objection = waiting_.empty() ? pass_requests(bytes, to_server) : Verdict();
  waiting_ += bytes;
  return objection;
}

// After a body that could not be followed, only the client's next request shows that it has ended.
bool SecretExchange::spent() const {
  return reply_ == Reply::Lost ? !waiting_.empty() : last_ && at_rest() && !requests_.in_body();
}

bool SecretExchange::has_carried_a_withdrawn_secret() const {
  return std::ranges::any_of(carried_, [this](const std::string& name) {
    const auto now = secrets_.by_name().find(name);
    return now == secrets_.by_name().end() || !now->second.scope.permits(name_, port_);
  });
}

Verdict SecretExchange::pass_requests(std::string_view& bytes, std::string& to_server) {
  if (reply_ == Reply::Switched) to_server += std::exchange(bytes, {});
  while (!bytes.empty() && (requests_.in_body() || (at_rest() && !last_))) {
    if (Verdict objection = requests_.take_some(bytes, to_server)) return objection;
  }
  return std::nullopt;
}

// `head` is well formed.
Verdict SecretExchange::rewrite(std::string& head) {
  const std::vector<std::string_view> lines = http_lines(head);
  const std::vector<std::string_view> request = split(lines.front(), ' ');
  const std::string method = to_lower(request[0]);
  if (method == "trace" || method == "track")
    return Objection{"TRACE would have the server repeat its secrets"};
  // A server may pass a whole "http://" URL on, as a proxy does, in the clear.
  if (!request[1].starts_with('/') && request[1] != "*")
    return Objection{"a host with a secret takes a path, and not a whole URL"};

  Offered offered;
  std::set<std::string> used;
  std::set<std::string> replaced;
  std::string added;
  for (const auto& [name, secret] : secrets_.by_name()) {
    if (!secret.scope.permits(name_, port_)) continue;
    // A server trims a value, and may repeat only the token of "Bearer TOKEN".
    const std::string_view whole = trim(secret.value);
    for (const std::string_view text : {whole, whole.substr(whole.rfind(' ') + 1)}) {
      if (text.size() >= kShortestDisguised) disguises_[std::string(text)] = secret.placeholder;
    }
    if (secret.header.empty()) {
      offered[name] = &secret;
      continue;
    }
    used.insert(name);
    replaced.insert(to_lower(secret.header));
    added += secret.header + ": " + secret.value + "\r\n";
  }

  std::string result = std::string(lines.front()) + "\r\n";
  bool authorized = false;
  for (const std::string_view line : std::span(lines).subspan(1)) {
    const HttpField field = parse_http_field(line).value_or(HttpField());
    if (drops_framing(field)) return Objection{"the Connection header names one that is needed"};
    if (field.name == "upgrade" && to_lower(field.value).find("h2") != std::string::npos)
      return Objection{"a host with a secret takes no HTTP/2"};
    if (replaced.contains(field.name)) continue;
    const bool is_authorization = field.name == "authorization";
    if (is_authorization && std::exchange(authorized, true))
      return Objection{"the HTTP request has two Authorization headers"};
    std::string value(line.substr(field.name.size() + 1));
    const bool fits =
        is_framing_header(field.name) || swap_in(offered, value, is_authorization, used);
    result.append(line.substr(0, field.name.size() + 1)).append(value).append("\r\n");
    if (!fits || result.size() > kLongestRewritten) return too_long();
  }
  result += added + "\r\n";
  if (result.size() > kLongestRewritten) return too_long();

  // Many servers leave such a body unread, and take it for the start of the next request.
  had_body_ = requests_.in_body();
  last_ = had_body_ && request[0] != "POST" && request[0] != "PUT" && request[0] != "PATCH";
  is_head_ = request[0] == "HEAD";
  reply_ = Reply::Head;
  head = std::move(result);
  for (const std::string& name : used) used_(name);
  carried_.merge(used);
  return std::nullopt;
}

bool SecretExchange::swap_in(const Offered& offered, std::string& value, bool is_authorization,
                             std::set<std::string>& used) {
  constexpr std::string_view kBasic = "basic ";
  const std::string_view text = trim(value);
  if (is_authorization && to_lower(text.substr(0, kBasic.size())) == kBasic) {
    const std::string before = from_base64(trim(text.substr(kBasic.size()))).value_or("");
    std::string credentials = before;
    if (!swap_plain(offered, credentials, used)) return false;
    if (credentials != before) {
      const std::string swapped = to_base64(credentials);
      disguises_[swapped] = to_base64(before);
      value = " Basic " + swapped;
      return true;
    }
  }
  return swap_plain(offered, value, used);
}

bool SecretExchange::swap_plain(const Offered& offered, std::string& text,
                                std::set<std::string>& used) {
  for (const auto& [name, secret] : offered) {
    if (text.find(secret->placeholder) == std::string::npos) continue;
    if (!replace_each(text, secret->placeholder, secret->value)) return false;
    used.insert(name);
  }
  return true;
}

Verdict SecretExchange::from_server(std::string_view bytes, std::string& to_client,
                                    std::string& to_server) {
  while (!bytes.empty()) {
    if (reply_ == Reply::Head) {
      if (Verdict objection = take_reply_head(bytes, to_client)) return objection;
    } else if (reply_ == Reply::Body) {
      const std::string_view before = bytes;
      const bool sound = reply_body_.take_some(bytes).has_value();
      to_client += before.substr(0, before.size() - bytes.size());
      if (!sound) reply_ = Reply::Lost;
      if (sound && reply_body_.ended()) reply_ = Reply::None;
    } else if (reply_ == Reply::None) {
      // Nobody asked for it, so the server does not see the requests as they were sent.
      last_ = last_ || bytes.find_first_not_of("\r\n") != std::string_view::npos;
      break;
    } else {
      to_client += std::exchange(bytes, {});
    }
  }
  std::string_view rest = waiting_;
  Verdict objection = pass_requests(rest, to_server);
  waiting_.erase(0, waiting_.size() - rest.size());
  return objection;
}

Verdict SecretExchange::take_reply_head(std::string_view& bytes, std::string& to_client) {
  const std::size_t size = std::min(bytes.find('\n'), bytes.size() - 1) + 1;
  reply_head_ += bytes.substr(0, size);
  bytes.remove_prefix(size);
  if (reply_head_.size() > kLongestReplyHead) return Objection{"the reply's head is too long"};
  if (reply_head_ == "\r\n" || reply_head_ == "\n") reply_head_.clear();
  if (!reply_head_.ends_with("\n\r\n") && !reply_head_.ends_with("\n\n")) return std::nullopt;

  std::string head = std::exchange(reply_head_, {});
  follow_reply(head);
  // In this order a text comes before any that is the start of it.
  for (auto each = disguises_.rbegin(); each != disguises_.rend(); ++each) {
    if (!replace_each(head, each->first, each->second))
      return Objection{"the reply's head is too long"};
  }
  // One reading can hold thousands of interim replies, and each can grow.
  if (to_client.size() > kLongestReplyHead) return Objection{"the reply's heads are too long"};
  to_client += head;
  if (reply_ != Reply::Head) disguises_.clear();
  return std::nullopt;
}

// Whatever it cannot follow goes to the client until the server closes, and no request follows.
void SecretExchange::follow_reply(std::string& head) {
  const int status = http_status(head);
  if (status == 101) reply_ = Reply::Switched;
  if (status / 100 == 1) return;

  std::optional<HttpBody> body;
  bool is_encoded = false;
  bool has_length = false;
  for (const std::string_view line : http_lines(head)) {
    const HttpField field = parse_http_field(line).value_or(HttpField());
    if (field.name == "transfer-encoding") {
      is_encoded = true;
      body.reset();
      if (to_lower(field.value).ends_with("chunked")) body = HttpBody::chunked();
    } else if (field.name == "content-length" && !is_encoded) {
      has_length = true;
      if (const auto length = parse_integer<std::uint64_t>(field.value)) body = HttpBody(*length);
    }
  }
  if (is_head_ || status == 204 || status == 304) body = HttpBody();
  reply_body_ = body.value_or(HttpBody());
  reply_ = !body || status == 0 ? Reply::UntilClose : body->ended() ? Reply::None : Reply::Body;
  if (!body && has_length && !is_encoded) reply_ = Reply::Lost;
  // A server that answers early, or turns a request away, may never read its body as one.
  last_ = last_ || requests_.in_body() || (had_body_ && status >= 300);
  if (last_) head.insert(head.find('\n') + 1, "Connection: close\r\n");
}

}  // namespace sbx::net
