// The encoding of messages: integers as they lie in memory, and strings and lists after a 32-bit
// count. Both ends are one build on one machine, so there is no byte order and no versioning.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

namespace sbx::wire {

template <class T>
void put(std::string& out, const T& value) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (requires { value.fields(); }) {
    std::apply([&](const auto&... field) { (put(out, field), ...); }, value.fields());
  } else {
    put(out, static_cast<std::uint32_t>(value.size()));
    if constexpr (std::is_same_v<T, std::string>) {
      out += value;
    } else {
      for (const auto& item : value) put(out, item);
    }
  }
}

template <class T>
bool get(std::string_view& in, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    std::uint8_t byte = 0;
    const bool good = get(in, byte) && byte <= 1;
    value = byte == 1;
    return good;
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    if (in.size() < sizeof value) return false;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size was checked above
    in.copy(reinterpret_cast<char*>(&value), sizeof value);
    in.remove_prefix(sizeof value);
    return true;
  } else if constexpr (requires { value.fields(); }) {
    return std::apply([&](auto&... field) { return (get(in, field) && ...); }, value.fields());
  } else {
    // Every item takes a byte at least, so a false count cannot allocate much.
    std::uint32_t count = 0;
    if (!get(in, count) || count > in.size()) return false;
    if constexpr (std::is_same_v<T, std::string>) {
      value = in.substr(0, count);
      in.remove_prefix(count);
      return true;
    } else {
      value.resize(count);
      return std::ranges::all_of(value, [&](auto& item) { return get(in, item); });
    }
  }
}

template <class T>
std::string encode(const T& value) {
  std::string out;
  put(out, value);
  return out;
}

// Nothing, unless `in` is exactly one T.
template <class T>
std::optional<T> decode(std::string_view in) {
  T value{};
  if (!get(in, value) || !in.empty()) return std::nullopt;
  return value;
}

}  // namespace sbx::wire
