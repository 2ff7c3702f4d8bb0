#include "store/lookup.hpp"

#include <algorithm>
#include <climits>
#include <list>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "store/checkpoints.hpp"

namespace sbx::store {
namespace {

constexpr int kMostLinks = 40;
// Each name on the way reads a whole listing.
constexpr int kMostSteps = PATH_MAX / 2;

// One name on the way.
struct Level {
  std::string path;  // in the sandbox
  const TreeView* tree = nullptr;
  Item item;

  [[nodiscard]] std::string path_in_tree() const {
    return tree != nullptr ? path_within(tree->path, path).value_or("") : "";
  }
};

std::optional<Level> top_at(std::span<const TreeView> trees, const std::string& path) {
  const auto tree = std::ranges::find(trees, path, &TreeView::path);
  if (tree == trees.end()) return std::nullopt;
  return Level{path, &*tree, tree->source->top()};
}

Result<std::optional<Level>> step_down(std::span<const TreeView> trees, const Level& parent,
                                       const std::string& name) {
  const std::string path = (parent.path == "/" ? "" : parent.path) + "/" + name;
  if (auto top = top_at(trees, path)) return top;
  if (parent.tree != nullptr) {
    const std::string place = parent.path_in_tree();
    auto item = SBX_TRY(parent.tree->find(parent.item, split(place, '/'), name));
    if (item) return std::optional(Level{path, parent.tree, std::move(*item)});
  }
  const auto lies_below = [&](const TreeView& tree) { return is_beneath(tree.path, path); };
  return std::ranges::any_of(trees, lies_below) ? std::optional(Level{path}) : std::nullopt;
}

}  // namespace

Result<std::optional<Item>> TreeView::find(const Item& directory, Names place,
                                           const std::string& name) const {
  if (!directory.of_image) {
    std::vector<Item> items = SBX_TRY(source->list(directory));
    const auto own =
        std::ranges::find_if(items, [&](const Item& item) { return item.entry.name == name; });
    if (own != items.end())
      return own->entry.type == Type::Deleted ? std::nullopt : std::optional(std::move(*own));
  }
  const Fd dir = image != nullptr ? SBX_TRY(image->open_directory(place)) : Fd();
  if (!dir) return std::optional<Item>();
  std::optional<Entry> entry = SBX_TRY(image->entry(dir.get(), name));
  if (!entry) return std::optional<Item>();
  return std::optional(Item{.entry = std::move(*entry), .of_image = true});
}

Result<std::string> TreeView::read(const Item& file, Names place) const {
  if (!file.of_image) return source->read(file);
  return image->read(SBX_TRY(image->open_directory(place)).get(), file.entry);
}

Result<Resolved> resolve(std::span<const TreeView> trees, const std::string& path, Meter& meter) {
  const auto failure = [&](int number) { return system_error("open", quote(path), number); };
  std::vector<Level> levels{top_at(trees, "/").value_or(Level{"/"})};
  std::vector<std::string> ahead;  // the next name last
  const auto go_by = [&](std::string_view way) {
    if (way.starts_with('/')) levels.resize(1);
    const std::vector<std::string_view> names = split(way, '/');
    for (auto name = names.rbegin(); name != names.rend(); ++name) ahead.emplace_back(*name);
  };
  go_by(path);
  for (int links = 0, steps = 0; !ahead.empty(); ++steps) {
    if (steps == kMostSteps) return failure(ENAMETOOLONG);
    SBX_TRY(meter.proceed());
    const std::string name = std::move(ahead.back());
    ahead.pop_back();
    if (levels.back().item.entry.type != Type::Directory) return failure(ENOTDIR);
    if (name == ".." && levels.size() > 1) levels.pop_back();
    if (name == "." || name == "..") continue;
    std::optional<Level> next = SBX_TRY(step_down(trees, levels.back(), name));
    if (!next) return failure(ENOENT);
    // Each level holds its whole path.
    if (next->path.size() >= PATH_MAX) return failure(ENAMETOOLONG);
    if (next->item.entry.type != Type::Symlink) {
      levels.push_back(std::move(*next));
    } else if (++links <= kMostLinks) {
      go_by(next->item.entry.target);
    } else {
      return failure(ELOOP);
    }
  }
  return Resolved{levels.back().tree, levels.back().path_in_tree(), levels.back().item};
}

Result<std::string> Store::read(const std::string& id, const std::string& path, const Job& job,
                                const ImageAt& image) {
  Meter meter(job);
  const auto reader = SBX_TRY(Reader::open(*catalogue_, Reader::Hold::Shared, meter));
  const Manifest manifest = SBX_TRY(load_manifest(*reader, id)).manifest;
  const auto beneath = SBX_TRY(view_of(manifest.image, image));
  std::list<Source> sources;
  std::vector<TreeView> trees;
  trees.reserve(manifest.trees.size());
  for (const SavedTree& tree : manifest.trees) {
    trees.push_back({tree.path, &sources.emplace_back(*reader, tree),
                     tree.name == kRoot ? beneath.get() : nullptr});
  }
  const Resolved found = SBX_TRY(resolve(trees, path, meter));
  const Entry& file = found.item.entry;
  if (file.type != Type::File)
    return system_error("open", quote(path), file.type == Type::Directory ? EISDIR : ENXIO);
  if (file.size > kMostRead) {
    return invalid(quote(path) + " is larger than " + format_size(kMostRead) +
                   ": claim a sandbox with the checkpoint, and download it");
  }
  const std::vector<std::string_view> names = split(found.path, '/');
  return found.tree->read(found.item, Names(names).first(names.size() - 1));
}

}  // namespace sbx::store
