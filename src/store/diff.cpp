// Compares two trees, passing over each pair of directories whose addresses are equal.
#include <algorithm>

#include "base/text.hpp"
#include "store/checkpoints.hpp"
#include "store/source.hpp"

namespace sbx::store {
namespace {

// One path, as it is on each side.
struct PathPair {
  std::string path;
  std::optional<Item> before;
  std::optional<Item> after;
};

bool is_folder(const std::optional<Item>& item) {
  return item && item->entry.type == Type::Directory;
}

std::optional<Change::Kind> change_of(const PathPair& pair) {
  if (!pair.before) return Change::Kind::Added;
  if (!pair.after) return Change::Kind::Deleted;
  const Entry& before = pair.before->entry;
  const Entry& after = pair.after->entry;
  const bool same = (is_folder(pair.before) && is_folder(pair.after)) || before.same_content(after);
  if (same && before.mode == after.mode) return std::nullopt;
  return Change::Kind::Modified;
}

class Comparison {
 public:
  explicit Comparison(const Job& job) : meter(job) {}

  // Either source may be null. What a filter excludes is not compared.
  Status add(const std::string& top, const Source* before, const Source* after,
             const std::vector<Filter>& filters) {
    pending_ = {{"", before != nullptr ? std::optional(before->top()) : std::nullopt,
                 after != nullptr ? std::optional(after->top()) : std::nullopt}};
    while (!pending_.empty()) {
      const PathPair pair = std::move(pending_.back());
      pending_.pop_back();
      pending_bytes_ -= pair.path.size();
      if (is_excluded(pair, filters)) continue;
      if (const auto kind = change_of(pair); kind && !pair.path.empty()) {
        SBX_TRY(record(top + pair.path, *kind));
      }
      if (pair.before && pair.after && pair.before->entry.same_content(pair.after->entry)) continue;
      std::vector<Item> old_items;
      std::vector<Item> new_items;
      if (is_folder(pair.before)) old_items = SBX_TRY(before->list(*pair.before));
      if (is_folder(pair.after)) new_items = SBX_TRY(after->list(*pair.after));
      SBX_TRY(pair_up(pair.path + "/", old_items, new_items));
      SBX_TRY(meter.proceed());
    }
    return {};
  }

  std::vector<Change> finish() {
    std::ranges::sort(changes_, {}, &Change::path);
    return std::move(changes_);
  }

  Meter meter;

 private:
  static bool is_excluded(const PathPair& pair, const std::vector<Filter>& filters) {
    return std::ranges::any_of(filters, [&](const Filter& filter) {
      return !filter.empty() && !pair.path.empty() &&
             filter.excludes(split(pair.path, '/'),
                             is_folder(pair.before ? pair.before : pair.after));
    });
  }

  // Deep trees make long paths, so the answer can be far larger than the trees.
  static Status charge(std::size_t& total, const std::string& path) {
    constexpr std::size_t kLargestAnswer = 256 << 20;
    total += path.size();
    if (total <= kLargestAnswer) return {};
    return invalid("the changed paths take more than " + format_size(kLargestAnswer));
  }

  Status queue(PathPair pair) {
    SBX_TRY(charge(pending_bytes_, pair.path));
    pending_.push_back(std::move(pair));
    return {};
  }

  Status record(std::string path, Change::Kind kind) {
    SBX_TRY(charge(bytes_, path));
    changes_.push_back({std::move(path), kind});
    return {};
  }

  Status pair_up(const std::string& prefix, std::vector<Item>& before, std::vector<Item>& after) {
    auto old_item = before.begin();
    for (Item& item : after) {
      for (; old_item != before.end() && old_item->entry.name < item.entry.name; ++old_item) {
        SBX_TRY(queue({prefix + old_item->entry.name, std::move(*old_item), std::nullopt}));
      }
      if (old_item == before.end() || old_item->entry.name != item.entry.name) {
        SBX_TRY(queue({prefix + item.entry.name, std::nullopt, std::move(item)}));
        continue;
      }
      Item& old = *old_item++;
      if (old.entry != item.entry) {
        SBX_TRY(queue({prefix + item.entry.name, std::move(old), std::move(item)}));
      }
    }
    for (; old_item != before.end(); ++old_item) {
      SBX_TRY(queue({prefix + old_item->entry.name, std::move(*old_item), std::nullopt}));
    }
    return {};
  }

  std::vector<PathPair> pending_;
  std::size_t pending_bytes_ = 0;
  std::vector<Change> changes_;
  std::size_t bytes_ = 0;
};

}  // namespace

Result<std::vector<Change>> Store::diff(const std::string& id, const Files& now, const Job& job) {
  Comparison comparison(job);
  const auto reader = SBX_TRY(Reader::open(*catalogue_, Reader::Hold::Shared, comparison.meter));
  const Manifest manifest = SBX_TRY(load_manifest(*reader, id)).manifest;
  for (const Place& place : now.places) {
    const SavedTree* tree = manifest.find(place.name);
    if (tree == nullptr) continue;
    Turn turn(*place.tree);
    SBX_TRY(turn->survey(tree->exclude, now.writers, comparison.meter));
    SBX_TRY(turn->digest(nullptr, comparison.meter));
    const Source before(*reader, *tree);
    const Source after = SBX_TRY(Source::of(*turn));
    turn.succeed();
    SBX_TRY(comparison.add(place.path, &before, &after, {turn->filter()}));
  }
  return comparison.finish();
}

Result<std::vector<Change>> Store::diff(const std::string& from, const std::string& to,
                                        const Job& job, int, const IdMap&) {
  Comparison comparison(job);
  const auto reader = SBX_TRY(Reader::open(*catalogue_, Reader::Hold::Shared, comparison.meter));
  const Manifest older = SBX_TRY(load_manifest(*reader, from)).manifest;
  const Manifest newer = SBX_TRY(load_manifest(*reader, to)).manifest;
  for (const SavedTree& tree : newer.trees) {
    const Source after(*reader, tree);
    std::optional<Source> before;
    std::vector<Filter> filters{SBX_TRY(Filter::make(tree.exclude, {}))};
    if (const SavedTree* old = older.find(tree.name)) {
      before.emplace(*reader, *old);
      filters.push_back(SBX_TRY(Filter::make(old->exclude, {})));
    }
    SBX_TRY(comparison.add(tree.path, before ? &*before : nullptr, &after, filters));
  }
  for (const SavedTree& tree : older.trees) {
    if (newer.find(tree.name) != nullptr) continue;
    const Source before(*reader, tree);
    SBX_TRY(comparison.add(tree.path, &before, nullptr, {}));
  }
  return comparison.finish();
}

}  // namespace sbx::store
