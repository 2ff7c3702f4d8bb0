// Compares two trees, passing over each pair of directories whose addresses are equal. Where a
// root says nothing of a path, the image's entry stands in.
#include <algorithm>

#include "base/text.hpp"
#include "store/checkpoints.hpp"
#include "store/image_view.hpp"
#include "store/merge.hpp"

namespace sbx::store {
namespace {

// One path, as it is on each side.
struct PathPair {
  std::string path;
  std::optional<Item> before;
  std::optional<Item> after;
  bool in_image = false;  // the image may have a directory here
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
  if (same && before.same_access(after)) return std::nullopt;
  return Change::Kind::Modified;
}

// A directory that only the image has comes with no node and no address.
Result<std::vector<Item>> own_items(const Source* source, const std::optional<Item>& item) {
  if (!is_folder(item) || item->entry.address == Digest{}) return std::vector<Item>();
  return source->list(*item);
}

class Comparison {
 public:
  explicit Comparison(const Job& job) : meter(job) {}

  // Either source may be null. What a filter excludes is not compared. `image` is null unless the
  // sources are roots.
  Status add(const std::string& path, const Source* before, const Source* after,
             const std::vector<Filter>& filters, const ImageView* image = nullptr) {
    const std::string top = path == "/" ? "" : path;
    image_ = image;
    pending_ = {{"", before != nullptr ? std::optional(before->top()) : std::nullopt,
                 after != nullptr ? std::optional(after->top()) : std::nullopt, image != nullptr}};
    while (!pending_.empty()) {
      const PathPair pair = std::move(pending_.back());
      pending_.pop_back();
      pending_bytes_ -= pair.path.size();
      if (is_excluded(pair, filters)) continue;
      if (const auto kind = change_of(pair); kind && !pair.path.empty()) {
        SBX_TRY(record(top + pair.path, *kind));
      }
      if (pair.before && pair.after && pair.before->entry.same_content(pair.after->entry)) continue;
      if (!is_folder(pair.before) && !is_folder(pair.after)) continue;
      SBX_TRY(pair_up(pair, SBX_TRY(own_items(before, pair.before)),
                      SBX_TRY(own_items(after, pair.after))));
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

  Status pair_up(const PathPair& parent, std::vector<Item> before, std::vector<Item> after) {
    Fd dir;
    if (parent.in_image) dir = SBX_TRY(image_->open_directory(split(parent.path, '/')));
    // Unless both sides have the directory, all that the image holds in it has come or gone.
    std::vector<std::string> names;
    if (dir && is_folder(parent.before) != is_folder(parent.after)) {
      names = SBX_TRY(ImageView::names(dir.get()));
    }
    auto name = names.begin();
    auto old_item = before.begin();
    auto new_item = after.begin();
    for (;;) {
      const std::string* least = name != names.end() ? &*name : nullptr;
      const auto consider = [&](const std::string& other) {
        if (least == nullptr || other < *least) least = &other;
      };
      if (old_item != before.end()) consider(old_item->entry.name);
      if (new_item != after.end()) consider(new_item->entry.name);
      if (least == nullptr) return {};
      const std::string next = *least;
      PathPair pair{.in_image = static_cast<bool>(dir)};
      if (name != names.end() && *name == next) ++name;
      if (old_item != before.end() && old_item->entry.name == next) {
        pair.before = std::move(*old_item++);
      }
      if (new_item != after.end() && new_item->entry.name == next) {
        pair.after = std::move(*new_item++);
      }
      if (pair.before && pair.after && pair.before->entry == pair.after->entry) continue;
      pair.path = parent.path + "/" + next;
      if (dir && !pair.before && is_folder(parent.before)) {
        pair.before = SBX_TRY(from_image(dir.get(), next, pair.after));
      }
      if (dir && !pair.after && is_folder(parent.after)) {
        pair.after = SBX_TRY(from_image(dir.get(), next, pair.before));
      }
      for (std::optional<Item>* side : {&pair.before, &pair.after}) {
        if (*side && (*side)->entry.type == Type::Deleted) side->reset();
      }
      if (pair.before || pair.after) SBX_TRY(queue(std::move(pair)));
    }
  }

  // A file is read only if it could be equal to `other`.
  Result<std::optional<Item>> from_image(int dir, const std::string& name,
                                         const std::optional<Item>& other) {
    std::optional<Entry> entry = SBX_TRY(image_->entry(dir, name));
    if (!entry) return std::optional<Item>();
    if (entry->type == Type::File && other && other->entry.type == Type::File &&
        other->entry.size == entry->size) {
      SBX_TRY(image_->hash(dir, *entry, meter));
    }
    return std::optional(Item{std::move(*entry)});
  }

  const ImageView* image_ = nullptr;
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
  SBX_TRY(check_same_image(manifest.image, now.image));
  for (const Place& place : now.places) {
    const SavedTree* tree = manifest.find(place.name);
    if (tree == nullptr) continue;
    Merge merge(place, comparison.meter);
    SBX_TRY(merge.survey(tree->exclude, now.writers));
    SBX_TRY(merge.digest(nullptr));
    Source before(*reader, *tree);
    before.fit_to(merge.upper().access);
    const Source after = SBX_TRY(merge.source());
    merge.succeed();
    SBX_TRY(comparison.add(place.path, &before, &after, {merge.upper().filter()}, merge.image()));
  }
  return comparison.finish();
}

Result<std::vector<Change>> Store::diff(const std::string& from, const std::string& to,
                                        const Job& job, int image, const IdMap& ids) {
  Comparison comparison(job);
  const auto reader = SBX_TRY(Reader::open(*catalogue_, Reader::Hold::Shared, comparison.meter));
  const Manifest older = SBX_TRY(load_manifest(*reader, from)).manifest;
  const Manifest newer = SBX_TRY(load_manifest(*reader, to)).manifest;
  SBX_TRY(check_same_image(older.image, newer.image));
  std::unique_ptr<ImageView> view;
  if (!newer.image.id.empty()) {
    if (image < 0) return invalid("comparing these checkpoints takes " + describe(newer.image));
    view = std::make_unique<ImageView>(SBX_TRY(duplicate(image)), ids);
  }
  for (const SavedTree& tree : newer.trees) {
    const Source after(*reader, tree);
    std::optional<Source> before;
    std::vector<Filter> filters{SBX_TRY(Filter::make(tree.exclude, {}))};
    if (const SavedTree* old = older.find(tree.name)) {
      before.emplace(*reader, *old);
      filters.push_back(SBX_TRY(Filter::make(old->exclude, {})));
    }
    const ImageView* beneath = tree.name == kRoot ? view.get() : nullptr;
    SBX_TRY(comparison.add(tree.path, before ? &*before : nullptr, &after, filters, beneath));
  }
  for (const SavedTree& tree : older.trees) {
    if (newer.find(tree.name) != nullptr) continue;
    const Source before(*reader, tree);
    SBX_TRY(comparison.add(tree.path, &before, nullptr, {}));
  }
  return comparison.finish();
}

}  // namespace sbx::store
