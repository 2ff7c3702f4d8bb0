// Finds and reads single entries of a tree, as its sandbox sees them.
#pragma once

#include <optional>
#include <span>

#include "store/image_view.hpp"
#include "store/source.hpp"

namespace sbx::store {

using Names = std::span<const std::string_view>;

// The most that is read into memory for one call.
constexpr std::uint64_t kMostRead = 256 << 20;

inline bool is_folder(const std::optional<Item>& item) {
  return item && item->entry.type == Type::Directory;
}

struct TreeView {
  std::string path;  // of its top, in the sandbox
  const Source* source;
  const ImageView* image;  // null unless it is a root

  // In both, `place` is the path from the top of the directory that holds the entry.
  [[nodiscard]] Result<std::optional<Item>> find(const Item& directory, Names place,
                                                 const std::string& name) const;
  [[nodiscard]] Result<std::string> read(const Item& file, Names place) const;
};

struct Resolved {
  const TreeView* tree;  // null for a directory that is only above the trees
  std::string path;      // from that tree's top, with no link in it
  Item item;
};
// Follows the links of an absolute path, from tree to tree. Its errors are those of open(2).
Result<Resolved> resolve(std::span<const TreeView> trees, const std::string& path, Meter& meter);

}  // namespace sbx::store
