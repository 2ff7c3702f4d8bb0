#include "store/path_set.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace sbx::store {

PathSet::PathSet(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    const std::vector<std::string_view> names = split(path, '/');
    paths_.emplace_back(names.begin(), names.end());
  }
  std::ranges::sort(paths_);
}

PathSet::Relation PathSet::relate(std::span<const std::string_view> path) const {
  // Those that agree with the first `depth` names. The shortest comes first.
  auto first = paths_.begin();
  auto last = paths_.end();
  for (std::size_t depth = 0; first != last; ++depth) {
    if (first->size() == depth) return Relation::Within;
    if (depth == path.size()) return Relation::Above;
    first = std::partition_point(first, last,
                                 [&](const auto& names) { return names[depth] < path[depth]; });
    last = std::partition_point(first, last,
                                [&](const auto& names) { return names[depth] == path[depth]; });
  }
  return Relation::Outside;
}

bool PathSet::reaches(std::span<const std::string_view> path, bool directory) const {
  const Relation relation = relate(path);
  return relation == Relation::Within || (directory && relation == Relation::Above);
}

}  // namespace sbx::store
