// Gathers the files that a patch is made of, by git's rules and with no repository.
#include <algorithm>

#include "base/text.hpp"
#include "store/comparison.hpp"
#include "store/ignore_stack.hpp"

namespace sbx::store {
namespace {

// What a change costs beside its path and content.
constexpr std::uint64_t kChangeOverhead = 256;

// Whether some file system would take it for one of `names`. Git refuses a patch that has such a
// ".git", or a link that is or lies in such a ".gitmodules".
bool passes_for(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(split(name, '\\'), [&](std::string_view piece) {
    piece = piece.substr(0, piece.find(':'));
    const std::string bare = to_lower(piece.substr(0, piece.find_last_not_of(". ") + 1));
    return std::ranges::count(names, bare) != 0;
  });
}

bool is_refused_link(Names path, const Item& item) {
  return item.entry.type == Type::Symlink && std::ranges::any_of(path, [](std::string_view name) {
           return passes_for(name, {".gitmodules", "gitmod~1"});
         });
}

// 0 for what git does not keep.
std::uint32_t git_mode(const Item* item) {
  if (item == nullptr) return 0;
  if (item->entry.type == Type::Symlink) return S_IFLNK;
  if (item->entry.type != Type::File) return 0;
  return S_IFREG | ((item->entry.mode & S_IXUSR) != 0 ? 0755 : 0644);
}

class FileGatherer {
 public:
  FileGatherer(const TreePair& trees, Filter exclude, Meter& meter)
      : trees_(trees),
        before_{"/", trees.before, trees.image},
        after_{"/", trees.after, trees.image},
        exclude_(std::move(exclude)),
        meter_(meter) {}

  // `workdir` starts at the tree's top.
  Result<std::vector<FileChange>> gather(const std::string& workdir) {
    const auto was = SBX_TRY(real_path(before_, workdir));
    const auto is = SBX_TRY(real_path(after_, workdir));
    if (was && is && was != is)
      return invalid("the workdir " + quote(workdir) + " no longer leads to where it did");
    if (!was && !is) return Error{Code::NotFound, "neither side has " + quote(workdir)};
    const std::string top = is.value_or(was.value_or(""));
    workdir_ = PathSet({top});
    depth_ = split(top, '/').size();
    prefix_ = top.empty() ? 1 : top.size() + 2;
    SBX_TRY(walk_differences(trees_, meter_, [this](const PathPair& pair) { return visit(pair); }));
    std::ranges::sort(changes_, {}, &FileChange::path);
    return std::move(changes_);
  }

 private:
  Result<std::optional<std::string>> real_path(const TreeView& tree, const std::string& path) {
    auto found = resolve({&tree, 1}, path, meter_);
    if (found) return std::optional(std::move(found->path));
    if (has_vanished(found.error())) return std::optional<std::string>();
    return found.error();
  }

  // Null if it is absent, or if `exclude` or git's own rules keep it out of any patch.
  [[nodiscard]] const Item* admitted(Names path, const std::optional<Item>& item) const {
    if (!item || path.empty()) return item ? &*item : nullptr;
    const bool refused = passes_for(path.back(), {".git", "git~1"}) ||
                         is_refused_link(path, *item) || exclude_.excludes(path, is_folder(item));
    return refused ? nullptr : &*item;
  }

  Result<bool> visit(const PathPair& pair) {
    const std::vector<std::string_view> path = split(pair.path, '/');
    const PathSet::Relation relation = workdir_.relate(path);
    if (relation != PathSet::Relation::Within) return relation == PathSet::Relation::Above;
    const std::string relative = path.size() > depth_ ? pair.path.substr(prefix_) : ".";
    auto inside = visit_in_workdir(pair, path, relative);
    if (inside || inside.error().code == Code::Cancelled) return inside;
    return inside.error().within(quote(relative));
  }

  Result<bool> visit_in_workdir(const PathPair& pair, Names path, const std::string& relative) {
    const Item* before = admitted(path.subspan(depth_), pair.before);
    const Item* after = admitted(path.subspan(depth_), pair.after);
    if (path.size() > depth_) {
      const bool both_files = git_mode(before) != 0 && git_mode(after) != 0;
      if (SBX_TRY(ignored_before_.ignores(path, is_folder(pair.before)))) before = nullptr;
      const bool is_ignored = SBX_TRY(ignored_after_.ignores(path, is_folder(pair.after)));
      // A file that git would have had stays in sight, and one that it would not stays out of it.
      if (both_files ? before == nullptr : is_ignored) after = nullptr;
      SBX_TRY(add(relative, path, before, after));
    }
    const bool was_folder = is_folder(pair.before);
    const bool is_one = is_folder(pair.after);
    if (was_folder) SBX_TRY(ignored_before_.enter(*pair.before, path, before == nullptr));
    if (is_one) SBX_TRY(ignored_after_.enter(*pair.after, path, after == nullptr));
    return (was_folder && before != nullptr) || (is_one && after != nullptr);
  }

  Status add(const std::string& relative, Names path, const Item* before, const Item* after) {
    const std::uint32_t old_mode = git_mode(before);
    const std::uint32_t new_mode = git_mode(after);
    const bool same = old_mode != 0 && new_mode != 0 && before->entry.same_content(after->entry);
    if (old_mode == new_mode && (same || old_mode == 0)) return {};
    FileChange change{relative, {old_mode}, {new_mode}};
    SBX_TRY(count(change.path.size() + kChangeOverhead));
    const auto read = [&](const TreeView& tree, const Item& item) -> Result<std::string> {
      SBX_TRY(count(item.entry.size + item.entry.target.size()));
      if (item.entry.type == Type::Symlink) return item.entry.target;
      return tree.read(item, path.first(path.size() - 1));
    };
    if (old_mode != 0 && !same) change.before.content = SBX_TRY(read(before_, *before));
    if (new_mode != 0 && !same) change.after.content = SBX_TRY(read(after_, *after));
    changes_.push_back(std::move(change));
    return {};
  }

  Status count(std::uint64_t bytes) {
    if (bytes > kMostRead - bytes_) {
      return invalid("with it, the changed files take over " + format_size(kMostRead) +
                     ": leave some out of the patch with `exclude`");
    }
    bytes_ += bytes;
    return {};
  }

  const TreePair& trees_;
  const TreeView before_;
  const TreeView after_;
  const Filter exclude_;
  Meter& meter_;
  IgnoreStack ignored_before_{before_};
  IgnoreStack ignored_after_{after_};
  PathSet workdir_;
  std::size_t depth_ = 0;   // of the workdir
  std::size_t prefix_ = 0;  // the length of its path, with a slash at each end
  std::vector<FileChange> changes_;
  std::uint64_t bytes_ = 0;
};

// The tree that holds the workdir, which must be the same on both sides.
Result<std::string> tree_of_workdir(const std::vector<std::string>& before,
                                    const std::vector<std::string>& after) {
  const auto has_workspace = [](const auto& trees) {
    return std::ranges::count(trees, kWorkspace) != 0;
  };
  if (has_workspace(before) != has_workspace(after))
    return invalid("one side has its workdir in its root, and the other in a workspace");
  return std::string(has_workspace(before) ? kWorkspace : kRoot);
}

// Fills `changes` from the pair of the tree of that name.
Result<TreePairVisitor> gatherer_into(std::vector<FileChange>& changes, const std::string& tree,
                                      const PatchOptions& options, Meter& meter) {
  const Filter exclude = SBX_TRY(Filter::make(options.exclude, {}));
  const std::string workdir = tree == kRoot ? options.workdir : "/";
  return TreePairVisitor([&changes, &meter, exclude, workdir](const TreePair& trees) -> Status {
    if (trees.before == nullptr || trees.after == nullptr) return corrupt("a tree is missing");
    changes = SBX_TRY(FileGatherer(trees, exclude, meter).gather(workdir));
    return {};
  });
}

}  // namespace

Result<std::vector<FileChange>> Store::changed_files(const std::string& id, const Files& now,
                                                     const PatchOptions& options, const Job& job) {
  const Outline saved = SBX_TRY(outline(id, job));
  SBX_TRY(check_same_image(saved.image, now.image));
  const std::string tree = SBX_TRY(tree_of_workdir(saved.trees, names_of(now)));
  Files one = now;
  std::erase_if(one.places, [&](const Place& place) { return place.name != tree; });
  Meter meter(job);
  std::vector<FileChange> changes;
  const TreePairVisitor gather = SBX_TRY(gatherer_into(changes, tree, options, meter));
  SBX_TRY(pair_with_files(*catalogue_, id, one, meter, gather));
  return changes;
}

Result<std::vector<FileChange>> Store::changed_files(const std::string& from, const std::string& to,
                                                     const PatchOptions& options, const Job& job,
                                                     const ImageAt& image) {
  const Outline older = SBX_TRY(outline(from, job));
  const Outline newer = SBX_TRY(outline(to, job));
  SBX_TRY(check_same_image(older.image, newer.image));
  const std::string tree = SBX_TRY(tree_of_workdir(older.trees, newer.trees));
  Meter meter(job);
  std::vector<FileChange> changes;
  const TreePairVisitor gather = SBX_TRY(gatherer_into(changes, tree, options, meter));
  SBX_TRY(pair_checkpoints(*catalogue_, from, to, image, meter, gather, tree));
  return changes;
}

}  // namespace sbx::store
