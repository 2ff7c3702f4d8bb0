#include "volumes/mount_plan.hpp"

#include <algorithm>

#include "base/paths.hpp"
#include "isolation/root.hpp"

namespace sbx::volumes {

Directories Directories::in(const std::string& scratch, const std::string& workdir,
                            const std::vector<std::string>& writable) {
  Directories all{
      .workspace = {"workspace", workdir, scratch + "/workspace"},
      .home = {"home", isolation::kHome, scratch + "/home"},
      .temporary = {{"", "/tmp", scratch + "/tmp"}, {"", "/var/tmp", scratch + "/var-tmp"}}};
  for (const std::string& path : writable) {
    if (path != workdir)
      all.writable.push_back(
          {path, path, scratch + "/writable-" + std::to_string(all.writable.size())});
  }
  return all;
}

Directories Directories::beside_image(const std::string& scratch, const std::string& workdir) {
  Directories all = in(scratch, workdir, {});
  all.temporary.clear();
  all.has_home = all.has_workspace = false;
  return all;
}

std::vector<Directory> Directories::saved() const {
  std::vector<Directory> all;
  if (has_workspace) all.push_back(workspace);
  if (has_home) all.push_back(home);
  all.insert(all.end(), writable.begin(), writable.end());
  return all;
}

Mounts arrange_mounts(const Directories& directories, Mounts further, const HiddenState& state) {
  using Kind = isolation::Mount::Kind;
  Mounts mounts;
  const auto add = [&](const Directory& own) {
    if (!own.layer.empty()) {
      mounts.push_back({Kind::Layered, own.overlay, own.inside, true, 0, 0, {own.layer}});
    } else if (!own.borrowed) {
      mounts.push_back({Kind::Private, own.path, own.inside, true});
    }
  };
  std::ranges::for_each(directories.temporary, add);
  std::ranges::for_each(directories.saved(), add);
  std::ranges::move(further, std::back_inserter(mounts));

  for (std::size_t i = 0, count = mounts.size(); i < count; ++i) {
    const isolation::Mount mount = mounts[i];
    if (mount.kind != Kind::Host || !is_beneath(state.path, mount.source)) continue;
    const std::size_t shared = mount.source == "/" ? 0 : mount.source.size();
    mounts.push_back({Kind::System, state.blank, mount.target + state.path.substr(shared)});
    // Each directory above it becomes a mount point, which cannot be renamed away from the cover.
    for (std::size_t end = state.path.find('/', shared + 1);
         mount.writable && end != std::string::npos; end = state.path.find('/', end + 1)) {
      mounts.push_back({Kind::Host, state.path.substr(0, end),
                        mount.target + state.path.substr(shared, end - shared), true});
    }
  }
  std::ranges::stable_sort(mounts, {}, [](const isolation::Mount& mount) {
    return std::ranges::count(mount.target, '/');
  });
  return mounts;
}

bool writes_to_host(const Mounts& mounts) {
  return std::ranges::any_of(mounts, [](const isolation::Mount& mount) {
    return mount.writable && mount.kind == isolation::Mount::Kind::Host;
  });
}

isolation::Changes changes_between(const Mounts& before, const Mounts& after) {
  std::vector<std::string> disturbed;
  for (const auto& [these, those] : {std::pair{&before, &after}, {&after, &before}}) {
    for (const isolation::Mount& mount : *these) {
      if (std::ranges::find(*those, mount) == those->end()) disturbed.push_back(mount.target);
    }
  }
  // A mount beneath one that comes or goes has to be made again.
  const auto affected = [&](const isolation::Mount& mount) {
    return std::ranges::any_of(
        disturbed, [&](const std::string& path) { return is_beneath(mount.target, path); });
  };
  isolation::Changes changes;
  for (auto mount = before.rbegin(); mount != before.rend(); ++mount) {
    if (affected(*mount)) changes.unmount.push_back(mount->target);
  }
  std::ranges::copy_if(after, std::back_inserter(changes.mounts), affected);
  return changes;
}

bool is_covered(const Mounts& mounts, std::string_view path) {
  return std::ranges::any_of(
      mounts, [&](const isolation::Mount& mount) { return is_beneath(path, mount.target); });
}

}  // namespace sbx::volumes
