// SHA-256, for addresses and hashes whose input hostile code picks.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sbx {

struct Digest {
  static constexpr std::size_t kSize = 32;
  std::array<char, kSize> bytes{};

  // Nothing unless `raw` has exactly kSize bytes.
  static std::optional<Digest> from_bytes(std::string_view raw);
  [[nodiscard]] std::string_view view() const { return {bytes.data(), kSize}; }
  [[nodiscard]] std::string hex() const;
  bool operator==(const Digest&) const = default;
};

// Of `first` followed by `second`. Allocates nothing, and cannot fail.
Digest sha256(std::string_view first, std::string_view second = {});

}  // namespace sbx
