#include "base/text.hpp"

#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

namespace sbx {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr std::string_view kBase64Digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

// The first character of some bytes: how many it needs, and how many of those are there and right.
struct Sequence {
  std::size_t needed;
  std::size_t good;
};

Sequence first_sequence(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {1, 1};
  if (lead < 0xC2 || lead > 0xF4) return {1, 0};
  const std::size_t needed = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates, and values past U+10FFFF.
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  std::size_t good = 1;
  for (; good < needed && good < bytes.size(); ++good, low = 0x80, high = 0xBF) {
    const auto byte = static_cast<unsigned char>(bytes[good]);
    if (byte < low || byte > high) break;
  }
  return {needed, good};
}

std::size_t valid_prefix(std::string_view bytes) {
  std::size_t at = 0;
  while (at < bytes.size()) {
    std::uint64_t word = 0;
    if (bytes.size() - at >= sizeof word) {
      std::memcpy(&word, bytes.data() + at, sizeof word);
      if ((word & 0x8080808080808080U) == 0) {
        at += sizeof word;
        continue;
      }
    }
    const Sequence sequence = first_sequence(bytes.substr(at));
    if (sequence.good < sequence.needed) break;
    at += sequence.needed;
  }
  return at;
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

bool is_utf8(std::string_view bytes) { return valid_prefix(bytes) == bytes.size(); }

std::string_view without_bom(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

std::string to_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  for (;;) {
    const std::size_t valid = valid_prefix(bytes);
    text.append(bytes.substr(0, valid));
    bytes.remove_prefix(valid);
    if (bytes.empty()) return text;
    text.append("\xEF\xBF\xBD");
    bytes.remove_prefix(std::max<std::size_t>(1, first_sequence(bytes).good));
  }
}

std::size_t unfinished_utf8(std::string_view bytes) {
  for (std::size_t back = 1; back <= 3 && back <= bytes.size(); ++back) {
    const Sequence sequence = first_sequence(bytes.substr(bytes.size() - back));
    if (sequence.good == back && sequence.needed > back) return back;
  }
  return 0;
}

std::string to_hex(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size() * 2);
  for (const unsigned char byte : bytes) {
    text += kHexDigits[byte >> 4];
    text += kHexDigits[byte & 15];
  }
  return text;
}

std::optional<std::string> from_hex(std::string_view text) {
  if (text.size() % 2 != 0) return std::nullopt;
  std::string bytes;
  for (; !text.empty(); text.remove_prefix(2)) {
    const auto byte = parse_integer<unsigned char>(text.substr(0, 2), 16);
    if (!byte) return std::nullopt;
    bytes += static_cast<char>(*byte);
  }
  return bytes;
}

std::string to_base64(std::string_view bytes) {
  std::string text;
  unsigned held = 0;
  int bits = 0;
  for (const unsigned char byte : bytes) {
    held = held << 8 | byte;
    for (bits += 8; bits >= 6; bits -= 6) text += kBase64Digits[held >> (bits - 6) & 63];
  }
  if (bits > 0) text += kBase64Digits[held << (6 - bits) & 63];
  text.append((4 - text.size() % 4) % 4, '=');
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  while (text.ends_with('=')) text.remove_suffix(1);
  if (text.size() % 4 == 1) return std::nullopt;
  std::string bytes;
  unsigned held = 0;
  int bits = 0;
  for (const char digit : text) {
    const std::size_t value = kBase64Digits.find(digit);
    if (value == std::string_view::npos) return std::nullopt;
    held = held << 6 | static_cast<unsigned>(value);
    bits += 6;
    if (bits >= 8) bytes += static_cast<char>(held >> (bits -= 8));
  }
  return bytes;
}

Result<std::string> random_hex(std::size_t bytes) {
  std::string random(bytes, '\0');
  SBX_TRY(check(::getentropy(random.data(), bytes), "getentropy"));
  return to_hex(random);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    if (end > 0) pieces.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string text;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) text += separator;
    text += piece;
  }
  return text;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  const std::size_t start = text.find_first_not_of(kBlank);
  if (start == std::string_view::npos) return {};
  return text.substr(start, text.find_last_not_of(kBlank) - start + 1);
}

std::string environment(const char* name) {
  const char* value = ::secure_getenv(name);
  return value == nullptr ? "" : value;
}

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (std::size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::uint64_t number_after(std::string_view report, std::string_view key) {
  for (const std::string_view line : split(report, '\n')) {
    if (!line.starts_with(key)) continue;
    const std::string_view rest = trim(line.substr(key.size()));
    return parse_integer<std::uint64_t>(rest.substr(0, rest.find(' '))).value_or(0);
  }
  return 0;
}

Result<std::uint64_t> parse_size(std::string_view text) {
  const auto refusal = [&] {
    return invalid(quote(text) + R"( is not a size above zero, such as "512M" or "1.5GiB")");
  };
  const std::string_view trimmed = trim(text);
  const char* const end = trimmed.data() + trimmed.size();
  double number = 0;
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): `end` bounds it
  const auto [rest, error] = std::from_chars(trimmed.data(), end, number, std::chars_format::fixed);
  if (error != std::errc()) return refusal();

  const std::string unit = to_lower(trim({rest, end}));
  if (!unit.empty() && unit != "b") {
    const std::size_t power = std::string_view("kmgtp").find(unit[0]);
    const std::string suffix = unit.substr(1);
    const bool known = suffix.empty() || suffix == "b" || suffix == "i" || suffix == "ib";
    if (power == std::string_view::npos || !known) return refusal();
    number = std::ldexp(number, 10 * static_cast<int>(power + 1));
  } else if (number != std::floor(number)) {
    return refusal();
  }
  if (!(number >= 1 && number < 0x1p63)) return refusal();
  return static_cast<std::uint64_t>(number);
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < 1024) return std::to_string(bytes) + " bytes";
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  std::size_t unit = 0;
  double value = static_cast<double>(bytes) / 1024;
  for (; value >= 1024; ++unit) value /= 1024;
  const long tenths = std::lround(value * 10);
  const std::string fraction = tenths % 10 == 0 ? "" : "." + std::to_string(tenths % 10);
  return std::to_string(tenths / 10) + fraction + " " + kUnits.at(unit);
}

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 300;
  std::string quoted = "\"";
  for (const char letter : to_utf8(text.substr(0, kLongest))) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    if (static_cast<unsigned char>(letter) < 0x20 || letter == 0x7F) {
      quoted += "\\x" + to_hex({&letter, 1});
    } else {
      quoted += letter;
    }
  }
  return quoted + (text.size() > kLongest ? "...\"" : "\"");
}

std::optional<std::string> nearest(std::string_view word,
                                   const std::vector<std::string>& candidates) {
  const std::string lower = to_lower(word.substr(0, 100));
  // A swap of two letters is two edits. A word that begins the other is as near as a slip.
  const auto distance = [&](const std::string& name) -> std::size_t {
    const bool begins = std::min(lower.size(), name.size()) >= 3 &&
                        (name.starts_with(lower) || lower.starts_with(name));
    return std::min<std::size_t>(edit_distance(lower, name), begins ? 2 : SIZE_MAX);
  };
  const auto best = std::ranges::min_element(candidates, {}, distance);
  if (best == candidates.end() || distance(*best) > std::max<std::size_t>(2, lower.size() / 3))
    return std::nullopt;
  return *best;
}

std::string suggest(std::string_view noun, std::string_view word,
                    std::vector<std::string> candidates) {
  if (const auto near = nearest(word, candidates))
    return "the nearest valid " + std::string(noun) + " is " + quote(*near);
  std::ranges::sort(candidates);
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
  return "the valid " + std::string(noun) + "s are " + join(candidates, ", ");
}

}  // namespace sbx
