// The users and groups of a sandbox with an image, as those who own its files know them.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace sbx {

// One map serves both users and groups.
struct IdMap {
  static constexpr std::uint32_t kCount = 65536;
  static constexpr std::uint32_t kNobody = 65534;

  uid_t root = 0;   // what id 0 is outside
  uid_t first = 0;  // what id 1 is, with the rest after it; 0 if there is only root

  [[nodiscard]] bool has_others() const { return first != 0; }
  // With no others, everything is root's. An id past the last is nobody.
  [[nodiscard]] uid_t outside(std::uint64_t id) const {
    if (id == 0 || !has_others()) return root;
    return first - 1 + static_cast<uid_t>(id < kCount ? id : kNobody);
  }
  [[nodiscard]] std::uint32_t inside(uid_t id) const {
    if (id == root || !has_others()) return 0;
    return id - first < kCount - 1 ? id - first + 1 : kNobody;
  }
  bool operator==(const IdMap&) const = default;
};

}  // namespace sbx
