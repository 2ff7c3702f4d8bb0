#include "control/audit/detail.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.hpp"
#include "control/audit.hpp"
#include "control/principal.hpp"

namespace sbx::control {
namespace {

constexpr std::string_view kCutMark = "[cut]";

// Also the start of a token that the cut went through.
std::size_t token_length(std::string_view text) {
  if (!starts_as_token(text)) return 0;
  const std::string_view digits = text.substr(kTokenPrefix.size(), kTokenDigits);
  const std::size_t count = std::min(digits.find_first_not_of("0123456789abcdef"), digits.size());
  return count >= kTokenDigits / 2 ? kTokenPrefix.size() + count : 0;
}

// The bytes of a character that must be escaped, or 0. Beyond what JSON asks for, these are the
// ones that a terminal obeys or that some readers take for the end of a line.
std::size_t control_length(std::string_view text, unsigned& code) {
  const auto byte = [&](std::size_t at) -> unsigned {
    return static_cast<unsigned char>(text[at]);
  };
  code = byte(0);
  if (code < 0x20 || code == 0x7F) return 1;
  if (code == 0xC2 && byte(1) < 0xA0) {
    code = byte(1);
    return 2;
  }
  if (code == 0xE2 && byte(1) == 0x80 && byte(2) >= 0xA8 && byte(2) <= 0xAE) {
    code = 0x2000 + byte(2) - 0x80;
    return 3;
  }
  return 0;
}

void append_bounded(std::string& out, std::string_view value, std::size_t most) {
  const bool cut = value.size() > most;
  value = value.substr(0, most);
  if (cut) value.remove_suffix(unfinished_utf8(value));
  std::string repaired;
  if (!is_utf8(value)) value = repaired = to_utf8(value);

  out += '"';
  while (!value.empty()) {
    const char c = value[0];
    unsigned code = 0;
    std::size_t used = 1;
    if (c == '"' || c == '\\' || c == '\n') {
      out.append({'\\', c == '\n' ? 'n' : c});
    } else if (const std::size_t control = control_length(value, code)) {
      out.append("\\u").append(
          to_hex(std::string{static_cast<char>(code >> 8), static_cast<char>(code)}));
      used = control;
    } else if (const std::size_t token = token_length(value)) {
      out += "[token]";
      used = token;
    } else {
      out += c;
    }
    value.remove_prefix(used);
  }
  if (cut) out += kCutMark;
  out += '"';
}

}  // namespace

void append_text(std::string& out, std::string_view value) {
  append_bounded(out, value, Detail::kLongestText);
}

void append_real(std::string& out, double value) {
  char digits[32];
  const auto [end, error] =
      std::to_chars(digits, std::end(digits), value, std::chars_format::fixed, 6);
  if (error == std::errc() && std::isfinite(value)) {
    out.append(digits, end);
  } else {
    out += "null";
  }
}

void Detail::begin(std::string_view key) {
  if (members_.empty()) {
    members_.reserve(192);
  } else {
    members_ += ',';
  }
  append_text(members_, key);
  members_ += ':';
}

Detail& Detail::text(std::string_view key, std::string_view value) {
  begin(key);
  append_text(members_, value);
  return *this;
}

// The bound is on the whole list.
Detail& Detail::texts(std::string_view key, std::span<const std::string> values) {
  begin(key);
  members_ += '[';
  const std::size_t start = members_.size();
  for (const std::string& value : values) {
    const std::size_t used = members_.size() - start;
    if (used > 0) members_ += ',';
    append_bounded(members_, value, kLongestText - std::min(used, kLongestText));
    if (used + value.size() > kLongestText) break;
  }
  members_ += ']';
  return *this;
}

Detail& Detail::text_map(std::string_view key, const std::map<std::string, std::string>& values) {
  Detail inner;
  for (const auto& [name, value] : values) {
    if (inner.members_.size() > kLongestText) {
      inner.text(kCutMark, "");
      break;
    }
    inner.text(name, value);
  }
  begin(key);
  members_.append("{").append(inner.members_).append("}");
  return *this;
}

Detail& Detail::integer(std::string_view key, std::int64_t value) {
  begin(key);
  members_ += std::to_string(value);
  return *this;
}

Detail& Detail::real(std::string_view key, double value) {
  begin(key);
  append_real(members_, value);
  return *this;
}

Detail& Detail::flag(std::string_view key, bool value) {
  begin(key);
  members_ += value ? "true" : "false";
  return *this;
}

}  // namespace sbx::control
