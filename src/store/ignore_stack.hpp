// The .gitignore files that apply where a depth-first walk of a tree is. They are hostile, so their
// size and the work of matching them are bounded.
#pragma once

#include "store/lookup.hpp"

namespace sbx::store {

class IgnoreStack {
 public:
  explicit IgnoreStack(const TreeView& tree) : tree_(tree) {}

  // For each path of the walk, but the one that it starts from.
  Result<bool> ignores(Names path, bool directory);
  // After that, for a directory that the walk goes into. With `ignored`, so is all that it holds.
  Status enter(const Item& directory, Names path, bool ignored);

 private:
  struct Level {
    std::size_t depth;
    bool ignored;
    std::uint64_t bytes;  // of its rules, and those above
    Filter rules = {};
  };
  [[nodiscard]] bool match(Names path, bool directory) const;

  const TreeView& tree_;
  std::vector<Level> levels_;
  double seconds_ = 0;  // spent on reading and matching rules
};

}  // namespace sbx::store
