// Some paths of a tree, each with all that lies below it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sbx::store {

class PathSet {
 public:
  PathSet() = default;
  // They are literal, and from the top, which is "".
  explicit PathSet(const std::vector<std::string>& paths);

  // Above is on the way to one of them, and within none.
  enum class Relation : std::uint8_t { Outside, Above, Within };
  [[nodiscard]] Relation relate(std::span<const std::string_view> path) const;
  // Whether a walk that is after them has to take this entry.
  [[nodiscard]] bool reaches(std::span<const std::string_view> path, bool directory) const;
  [[nodiscard]] bool empty() const { return paths_.empty(); }
  bool operator==(const PathSet&) const = default;

 private:
  std::vector<std::vector<std::string>> paths_;  // sorted
};

}  // namespace sbx::store
