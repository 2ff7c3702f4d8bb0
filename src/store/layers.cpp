#include "store/layers.hpp"

#include <map>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "store/merge.hpp"
#include "store/restorer.hpp"
#include "store/stacking.hpp"

namespace sbx::store {
namespace {

// Tells the later names of a hard link from the first one that is visited.
class FirstNames {
 public:
  explicit FirstNames(const LinkGroups& groups) : first_(groups.size()) {
    for (std::size_t group = 0; group < groups.size(); ++group) {
      for (const std::string& path : groups[group]) groups_[path] = group;
    }
  }

  // Empty if `path` is the first, or the only one.
  std::string earlier_than(const std::string& path) {
    const auto found = groups_.find(path);
    if (found == groups_.end()) return {};
    std::string_view& first = first_[found->second];
    if (!first.empty()) return std::string(first);
    first = found->first;
    return {};
  }

 private:
  std::map<std::string_view, std::size_t> groups_;
  std::vector<std::string_view> first_;
};

}  // namespace

Result<LayerOutline> outline_layer(const Files& files, const Place& place, const Job& job) {
  Meter meter(job);
  Merge merge(place, meter);
  SBX_TRY(merge.survey({.include = place.include}, files.writers));
  SBX_TRY(merge.digest(nullptr));
  // Only this brings the totals of the directories that were merged up to date.
  SBX_TRY(within_place(place, merge.upper().digest(nullptr, meter)));
  const SavedTree tree{place.name, place.path, merge.top().entry, SBX_TRY(merge.links())};
  merge.succeed();
  return LayerOutline{tree.digest(), merge.upper().top().totals, merge.totals().data};
}

Status copy_layer(const Files& files, const Place& place, Tree& empty, bool flatten, const Job& job,
                  Stacking* stacking) {
  Meter meter(job);
  Merge merge(place, meter, flatten ? Merge::Of::AllLayers : Merge::Of::Upper, &empty);
  SBX_TRY(merge.survey({.include = place.include}, files.writers));
  SBX_TRY(merge.digest(nullptr));
  merge.succeed();
  Turn& target = merge.turn_on(empty);
  SBX_TRY(target->survey({.include = place.include}, {}, meter));
  if (merge.top().merged != nullptr) SBX_TRY(check_new_layer(*target));
  Source source = SBX_TRY(merge.source());
  if (stacking != nullptr)
    source = SBX_TRY(stacking->reduce(std::move(source), target->access, meter));
  Restorer restorer(*target, std::move(source), false, meter);
  SBX_TRY(within_place(place, restorer.plan()));
  SBX_TRY(restorer.reserve_space());
  SBX_TRY(within_place(place, restorer.apply()));
  target.succeed();
  return {};
}

Status visit_changes(const Files& files, const Place& place, const ChangeVisitor& visit,
                     const Job& job) {
  struct Level {
    std::size_t prefix;  // the length of its path, with the slash
    std::vector<Item> items;
    std::size_t next = 0;
  };
  Meter meter(job);
  Merge merge(place, meter);
  SBX_TRY(merge.survey({}, files.writers));
  const Source source = SBX_TRY(merge.source());
  merge.succeed();
  FirstNames first_names(source.links());
  FileOpener opener;
  std::string path;
  SBX_TRY(visit({path, source.top().entry, path, -1}));
  std::vector<Level> stack;
  stack.push_back({0, SBX_TRY(source.list(source.top()))});
  while (!stack.empty()) {
    Level& level = stack.back();
    if (level.next == level.items.size()) {
      stack.pop_back();
      continue;
    }
    const Item item = std::move(level.items[level.next++]);
    path.resize(level.prefix);
    path += item.entry.name;
    const std::string same_as = first_names.earlier_than(path);
    Fd content;
    if (item.entry.type == Type::File && same_as.empty()) {
      auto opened = opener.open(item);
      if (!opened) return opened.error().within(quote(path));
      content = opened.take();
    }
    SBX_TRY(visit({path, item.entry, same_as, content.get()}));
    SBX_TRY(meter.proceed());
    if (item.entry.type != Type::Directory) continue;
    path += '/';
    stack.push_back({path.size(), SBX_TRY(source.list(item))});
  }
  return {};
}

}  // namespace sbx::store
