// Text: UTF-8, encodings, sizes, and the wording of messages.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace sbx {

bool is_utf8(std::string_view bytes);
// Less UTF-8's byte order mark, if it starts with one.
std::string_view without_bom(std::string_view text);
// Each invalid sequence becomes U+FFFD.
std::string to_utf8(std::string_view bytes);
// How many bytes at the end start a character that is not yet whole: 0 to 3.
std::size_t unfinished_utf8(std::string_view bytes);

std::string to_hex(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view text);
std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);
// Twice `bytes` hex digits, from the kernel's generator.
Result<std::string> random_hex(std::size_t bytes);

// Drops empty pieces.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
// As exec takes them, ended by null.
std::vector<char*> c_strings(std::vector<std::string>& strings);

// One of this process's variables; empty if it is not set.
std::string environment(const char* name);

// The whole of `text`, or nothing.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// The number on the line that starts with `key`, in one of the kernel's reports; 0 if there is
// none.
std::uint64_t number_after(std::string_view report, std::string_view key);

// "512M", "512 MB", "1.5GiB", "2g", "1000": powers of 1024. Zero is refused.
Result<std::uint64_t> parse_size(std::string_view text);
// "1.5 GiB"
std::string format_size(std::uint64_t bytes);

// Users' text for a message: in double quotes, on one line, valid UTF-8, and cut if long.
std::string quote(std::string_view text);
// The candidate that `word` looks like a slip for, if any.
std::optional<std::string> nearest(std::string_view word,
                                   const std::vector<std::string>& candidates);
// For an unknown `word`: "the nearest valid key is ...", or with none that is near, "the valid keys
// are ...". `noun` is "key", or the like.
std::string suggest(std::string_view noun, std::string_view word,
                    std::vector<std::string> candidates);

}  // namespace sbx
