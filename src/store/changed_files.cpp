// Gathers the files that a patch is made of, by git's rules and with no repository.
#include <algorithm>

#include "base/text.hpp"
#include "store/comparison.hpp"

namespace sbx::store {
namespace {

constexpr const char* kIgnoreFile = ".gitignore";
// Of those that apply to one path, each of whose lines is tried on it.
constexpr std::uint64_t kMostIgnoreBytes = 1 << 20;
// What a change costs beside its path and content.
constexpr std::uint64_t kChangeOverhead = 256;

// Git refuses a patch that has such a name: some file system would take it for ".git".
bool names_repository(std::string_view name) {
  return std::ranges::any_of(split(name, '\\'), [](std::string_view piece) {
    piece = piece.substr(0, piece.find(':'));
    const std::string bare = to_lower(piece.substr(0, piece.find_last_not_of(". ") + 1));
    return bare == ".git" || bare == "git~1";
  });
}

// 0 for what git does not keep.
std::uint32_t git_mode(const Item* item) {
  if (item == nullptr) return 0;
  if (item->entry.type == Type::Symlink) return S_IFLNK;
  if (item->entry.type != Type::File) return 0;
  return S_IFREG | ((item->entry.mode & S_IXUSR) != 0 ? 0755 : 0644);
}

// The .gitignore files of one side, in the directories from the workdir down to where a walk is.
class IgnoreStack {
 public:
  explicit IgnoreStack(const TreeView& tree) : tree_(tree) {}

  // For each path of the walk. It is not needed for the workdir itself.
  bool ignores(Names path, bool directory) {
    while (!levels_.empty() && levels_.back().depth >= path.size()) levels_.pop_back();
    for (auto level = levels_.rbegin(); level != levels_.rend(); ++level) {
      if (level->ignored) return true;
      if (const auto verdict = level->rules.verdict(path.subspan(level->depth), directory))
        return *verdict;
    }
    return false;
  }

  // After `ignores`, for a directory that the walk goes into.
  Status enter(const Item& directory, Names path, bool ignored) {
    Level level{path.size(), ignored, levels_.empty() ? 0 : levels_.back().bytes};
    const auto file =
        ignored ? std::optional<Item>() : SBX_TRY(tree_.find(directory, path, kIgnoreFile));
    // Git follows no link here either.
    const bool has_rules = file && file->entry.type == Type::File;
    if (has_rules) {
      level.bytes += std::min(file->entry.size, kMostIgnoreBytes + 1);
      if (level.bytes > kMostIgnoreBytes)
        return invalid("it takes, with those above it, over " + format_size(kMostIgnoreBytes));
      level.rules = SBX_TRY(Filter::of_ignore_file(SBX_TRY(tree_.read(*file, path))));
    }
    if (ignored || has_rules) levels_.push_back(std::move(level));
    return {};
  }

 private:
  struct Level {
    std::size_t depth;
    bool ignored;         // with all that it holds
    std::uint64_t bytes;  // of its rules, and those above
    Filter rules = {};
  };
  const TreeView& tree_;
  std::vector<Level> levels_;
};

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
    auto found = resolve({&after_, 1}, workdir, meter_);
    if (!found && has_vanished(found.error())) found = resolve({&before_, 1}, workdir, meter_);
    if (!found) return has_vanished(found.error()) ? Result(std::move(changes_)) : found.error();
    workdir_ = PathSet({found->path});
    depth_ = split(found->path, '/').size();
    prefix_ = found->path.empty() ? 1 : found->path.size() + 2;
    SBX_TRY(walk_differences(trees_, meter_, [this](const PathPair& pair) { return visit(pair); }));
    std::ranges::sort(changes_, {}, &FileChange::path);
    return std::move(changes_);
  }

 private:
  Result<bool> visit(const PathPair& pair) {
    const std::vector<std::string_view> path = split(pair.path, '/');
    const PathSet::Relation relation = workdir_.relate(path);
    if (relation != PathSet::Relation::Within) return relation == PathSet::Relation::Above;
    const Item* before = pair.before ? &*pair.before : nullptr;
    const Item* after = pair.after ? &*pair.after : nullptr;
    if (path.size() > depth_) {
      if (names_repository(path.back())) return false;
      const auto excluded = [&](const std::optional<Item>& item) {
        return exclude_.excludes(Names(path).subspan(depth_), is_folder(item));
      };
      const bool was_ignored = ignored_before_.ignores(path, is_folder(pair.before));
      const bool is_ignored = ignored_after_.ignores(path, is_folder(pair.after));
      if (was_ignored || excluded(pair.before)) before = nullptr;
      if (excluded(pair.after)) after = nullptr;
      // A file that git would have had stays in sight, and one that it would not stays out of it.
      const bool both_files = git_mode(after) != 0 && pair.before && git_mode(&*pair.before) != 0;
      if (both_files ? before == nullptr : is_ignored) after = nullptr;
      SBX_TRY(add(shown(pair.path), path, before, after));
    }
    const auto enter = [&](IgnoreStack& stack, const std::optional<Item>& item, bool ignored) {
      const Status entered = is_folder(item) ? stack.enter(*item, path, ignored) : Status();
      return entered ? entered
                     : entered.error().within(quote(shown(pair.path + "/" + kIgnoreFile)));
    };
    SBX_TRY(enter(ignored_before_, pair.before, before == nullptr));
    SBX_TRY(enter(ignored_after_, pair.after, after == nullptr));
    return (before != nullptr && is_folder(pair.before)) ||
           (after != nullptr && is_folder(pair.after));
  }

  Status add(std::string relative, Names path, const Item* before, const Item* after) {
    const std::uint32_t old_mode = git_mode(before);
    const std::uint32_t new_mode = git_mode(after);
    const bool same = old_mode != 0 && new_mode != 0 && before->entry.same_content(after->entry);
    if (old_mode == new_mode && (same || old_mode == 0)) return {};
    FileChange change{std::move(relative), {old_mode}, {new_mode}};
    SBX_TRY(count(change.path, change.path.size() + kChangeOverhead));
    const auto read = [&](const TreeView& tree, const Item& item) -> Result<std::string> {
      SBX_TRY(count(change.path, item.entry.size + item.entry.target.size()));
      if (item.entry.type == Type::Symlink) return item.entry.target;
      auto content = tree.read(item, path.first(path.size() - 1));
      return content ? std::move(content) : content.error().within(quote(change.path));
    };
    if (old_mode != 0 && !same) change.before.content = SBX_TRY(read(before_, *before));
    if (new_mode != 0 && !same) change.after.content = SBX_TRY(read(after_, *after));
    changes_.push_back(std::move(change));
    return {};
  }

  Status count(const std::string& path, std::uint64_t bytes) {
    if (bytes > kMostRead - bytes_) {
      return invalid("with " + quote(path) + ", the changed files take over " +
                     format_size(kMostRead) + ": leave some out of the patch with `exclude`");
    }
    bytes_ += bytes;
    return {};
  }

  [[nodiscard]] std::string shown(const std::string& path) const { return path.substr(prefix_); }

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
  std::vector<std::string> places(now.places.size());
  std::ranges::transform(now.places, places.begin(), &Place::name);
  const std::string tree = SBX_TRY(tree_of_workdir(saved.trees, places));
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
