// Lists the paths that differ between a checkpoint and other files.
#include <algorithm>

#include "store/comparison.hpp"

namespace sbx::store {
namespace {

std::optional<Change::Kind> change_of(const PathPair& pair) {
  if (!pair.before) return Change::Kind::Added;
  if (!pair.after) return Change::Kind::Deleted;
  const Entry& before = pair.before->entry;
  const Entry& after = pair.after->entry;
  const bool same = (is_folder(pair.before) && is_folder(pair.after)) || before.same_content(after);
  if (same && before.same_access(after)) return std::nullopt;
  return Change::Kind::Modified;
}

class ChangeList {
 public:
  explicit ChangeList(const Job& job) : meter(job) {}

  Status add(const TreePair& trees) {
    const std::string top = trees.path == "/" ? "" : trees.path;
    return walk_differences(trees, meter, [&](const PathPair& pair) -> Result<bool> {
      if (const auto kind = change_of(pair); kind && !pair.path.empty())
        SBX_TRY(count_path(bytes_, changes_.emplace_back(Change{top + pair.path, *kind}).path));
      return true;
    });
  }

  std::vector<Change> finish() {
    std::ranges::sort(changes_, {}, &Change::path);
    return std::move(changes_);
  }

  Meter meter;

 private:
  std::vector<Change> changes_;
  std::size_t bytes_ = 0;
};

}  // namespace

Result<std::vector<Change>> Store::diff(const std::string& id, const Files& now, const Job& job) {
  ChangeList list(job);
  SBX_TRY(pair_with_files(*catalogue_, id, now, list.meter,
                          [&](const TreePair& trees) { return list.add(trees); }));
  return list.finish();
}

Result<std::vector<Change>> Store::diff(const std::string& from, const std::string& to,
                                        const Job& job, const ImageAt& image) {
  ChangeList list(job);
  SBX_TRY(pair_checkpoints(*catalogue_, from, to, image, list.meter,
                           [&](const TreePair& trees) { return list.add(trees); }));
  return list.finish();
}

}  // namespace sbx::store
