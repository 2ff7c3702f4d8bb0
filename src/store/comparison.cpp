#include "store/comparison.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "store/checkpoints.hpp"
#include "store/merge.hpp"

namespace sbx::store {
namespace {

Result<std::vector<Item>> own_items(const Source* source, const std::optional<Item>& item) {
  if (!is_folder(item) || item->of_image) return std::vector<Item>();
  return source->list(*item);
}

class Comparison {
 public:
  Comparison(const TreePair& trees, Meter& meter) : trees_(trees), meter_(meter) {}

  Status walk(const std::function<Result<bool>(const PathPair&)>& visit) {
    const auto top = [](const Source* source) {
      return source != nullptr ? std::optional(source->top()) : std::nullopt;
    };
    pending_ = {{"", top(trees_.before), top(trees_.after), trees_.image != nullptr}};
    while (!pending_.empty()) {
      SBX_TRY(meter_.proceed());
      const PathPair pair = std::move(pending_.back());
      pending_.pop_back();
      pending_bytes_ -= pair.path.size();
      if (is_excluded(pair) || !SBX_TRY(visit(pair))) continue;
      if (pair.before && pair.after && pair.before->entry.same_content(pair.after->entry)) continue;
      if (!is_folder(pair.before) && !is_folder(pair.after)) continue;
      SBX_TRY(pair_up(pair, SBX_TRY(own_items(trees_.before, pair.before)),
                      SBX_TRY(own_items(trees_.after, pair.after))));
    }
    return {};
  }

 private:
  [[nodiscard]] bool is_excluded(const PathPair& pair) const {
    return std::ranges::any_of(trees_.filters, [&](const Filter& filter) {
      return !filter.empty() && !pair.path.empty() &&
             filter.excludes(split(pair.path, '/'),
                             is_folder(pair.before ? pair.before : pair.after));
    });
  }

  Status queue(PathPair pair) {
    SBX_TRY(count_path(pending_bytes_, pair.path));
    pending_.push_back(std::move(pair));
    return {};
  }

  Status pair_up(const PathPair& parent, std::vector<Item> before, std::vector<Item> after) {
    Fd dir;
    if (parent.in_image) dir = SBX_TRY(trees_.image->open_directory(split(parent.path, '/')));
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
    std::optional<Entry> entry = SBX_TRY(trees_.image->entry(dir, name));
    if (!entry) return std::optional<Item>();
    if (entry->type == Type::File && other && other->entry.type == Type::File &&
        other->entry.size == entry->size) {
      SBX_TRY(trees_.image->hash(dir, *entry, meter_));
    }
    return std::optional(Item{.entry = std::move(*entry), .of_image = true});
  }

  const TreePair& trees_;
  Meter& meter_;
  std::vector<PathPair> pending_;
  std::size_t pending_bytes_ = 0;
};

// What `tree` was saved without.
Result<Filter> filter_of(const SavedTree& tree) {
  Filter filter = SBX_TRY(Filter::make(tree.exclude, {}));
  if (tree.name == kHome) filter.leave_out({kHomeCache}, tree.include);
  return filter;
}

}  // namespace

Status count_path(std::size_t& total, const std::string& path) {
  constexpr std::size_t kLargestAnswer = 256 << 20;
  total += path.size();
  if (total <= kLargestAnswer) return {};
  return invalid("the changed paths take more than " + format_size(kLargestAnswer));
}

Status walk_differences(const TreePair& trees, Meter& meter,
                        const std::function<Result<bool>(const PathPair&)>& visit) {
  return Comparison(trees, meter).walk(visit);
}

Status pair_with_files(Catalogue& catalogue, const std::string& id, const Files& now, Meter& meter,
                       const TreePairVisitor& visit) {
  const auto reader = SBX_TRY(Reader::open(catalogue, Reader::Hold::Shared, meter));
  const Manifest manifest = SBX_TRY(load_manifest(*reader, id)).manifest;
  SBX_TRY(check_same_image(manifest.image, now.image));
  for (const Place& place : now.places) {
    const SavedTree* tree = manifest.find(place.name);
    if (tree == nullptr) continue;
    Merge merge(place, meter);
    SBX_TRY(merge.survey({tree->exclude, tree->include}, now.writers));
    SBX_TRY(merge.digest(nullptr));
    Source before(*reader, *tree);
    before.fit_to(merge.upper().access);
    const Source after = SBX_TRY(merge.source());
    merge.succeed();
    SBX_TRY(visit({place.path, &before, &after, {merge.upper().filter()}, merge.image()}));
  }
  return {};
}

Status pair_checkpoints(Catalogue& catalogue, const std::string& from, const std::string& to,
                        const ImageAt& image, Meter& meter, const TreePairVisitor& visit,
                        std::string_view only) {
  const auto reader = SBX_TRY(Reader::open(catalogue, Reader::Hold::Shared, meter));
  const Manifest older = SBX_TRY(load_manifest(*reader, from)).manifest;
  const Manifest newer = SBX_TRY(load_manifest(*reader, to)).manifest;
  SBX_TRY(check_same_image(older.image, newer.image));
  const auto view = SBX_TRY(view_of(newer.image, image));
  const auto wanted = [&](const SavedTree& tree) { return only.empty() || tree.name == only; };
  for (const SavedTree& tree : newer.trees) {
    if (!wanted(tree)) continue;
    const Source after(*reader, tree);
    std::optional<Source> before;
    const SavedTree* old = older.find(tree.name);
    std::vector<Filter> filters{SBX_TRY(filter_of(tree))};
    if (old != nullptr) {
      before.emplace(*reader, *old);
      filters.push_back(SBX_TRY(filter_of(*old)));
    }
    SBX_TRY(visit({tree.path, before ? &*before : nullptr, &after, std::move(filters),
                   tree.name == kRoot ? view.get() : nullptr}));
  }
  for (const SavedTree& tree : older.trees) {
    if (!wanted(tree) || newer.find(tree.name) != nullptr) continue;
    const Source before(*reader, tree);
    SBX_TRY(visit({tree.path, &before, nullptr, {}}));
  }
  return {};
}

}  // namespace sbx::store
