#include "runtime/profile.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "isolation/filter.hpp"
#include "isolation/root.hpp"
#include "runtime/runtime.hpp"
#include "volumes/own_files.hpp"

namespace sbx::runtime {
namespace {

Status resolve_profile(Runtime& runtime, Profile& profile) {
  PoolConfig& config = profile.config;
  if (!config.rootfs.empty()) config.rootfs = SBX_TRY(volumes::real_path("rootfs", config.rootfs));
  profile.shell = SBX_TRY(isolation::find_shell(config.rootfs));
  for (const std::string& path : config.writable) {
    // Without links, which in a rootfs would lead to the host's own files.
    if (SBX_TRY(volumes::real_path("writable path", config.rootfs + path)) !=
        config.rootfs + path) {
      return invalid("writable path " + quote(path) + " passes through a link: give the real one");
    }
  }
  for (const isolation::Mount& mount : config.settings.mounts)
    profile.mounts.push_back(SBX_TRY(volumes::resolve_mount("mount source", mount)));
  volumes::Toolset tools = SBX_TRY(volumes::resolve_tools(
      config.settings.tools,
      {runtime.state().scratch(), !config.rootfs.empty(), profile.shell, profile.mounts}));
  profile.mounts.insert(profile.mounts.end(), tools.mounts.begin(), tools.mounts.end());
  // The pool outlives the files: one that is replaced is mounted as it is then.
  for (isolation::Mount& mount : profile.mounts) {
    if (!mount.writable) mount.inode = 0;
  }
  profile.tools = std::move(tools);

  isolation::Recipe& recipe = profile.recipe;
  const net::Range& range = runtime.config().network.range;
  recipe.address = range.resolver().number();
  recipe.prefix = static_cast<std::uint8_t>(range.prefix);
  recipe.shm_size = config.settings.limits.shm_size();
  recipe.landlock = runtime.launcher().abilities().landlock_abi > 0;
  recipe.switches = runtime.config().switches;
  recipe.filters = {SBX_TRY(runtime.filter(config.syscalls))};
  recipe.command_filter = isolation::compile_allocation_filter(config.settings.limits.disk);
  if (writes_to_host(profile.mounts)) recipe.filters.push_back(SBX_TRY(runtime.filter("set-id")));
  profile.own_entries = isolation::own_entries(
      config.rootfs, config.rootfs.empty() ? std::vector{runtime.etc().entry()}
                                           : volumes::own_etc_files(config.rootfs, recipe.address));
  recipe.entries = profile.own_entries;
  SBX_TRY(isolation::describe_root(config.rootfs, recipe));
  recipe.entries.insert(recipe.entries.end(), profile.tools.entries.begin(),
                        profile.tools.entries.end());
  std::vector<Tree> trees{{.inside = config.settings.workdir}};
  for (const std::string& path : config.writable) trees.push_back({.inside = path});
  isolation::share_sections(recipe, arrange_mounts(runtime, {}, trees, profile.mounts));
  return {};
}

}  // namespace

Result<std::shared_ptr<Profile>> Profile::resolve(Runtime& runtime, PoolConfig config) {
  auto profile = std::make_shared<Profile>();
  profile->config = std::move(config);
  const Status resolved = resolve_profile(runtime, *profile);
  if (!resolved) return resolved.error().within("pool " + quote(profile->config.name));
  return profile;
}

std::vector<isolation::Mount> arrange_mounts(const Runtime& runtime, const std::string& scratch,
                                             const std::vector<Tree>& trees,
                                             std::vector<isolation::Mount> further) {
  using Kind = isolation::Mount::Kind;
  std::vector<isolation::Mount> mounts{{Kind::Private, scratch + "/tmp", "/tmp", true},
                                       {Kind::Private, scratch + "/var-tmp", "/var/tmp", true}};
  for (const Tree& tree : trees) {
    if (!tree.borrowed) mounts.push_back({Kind::Private, tree.path, tree.inside, true});
  }
  mounts.insert(mounts.end(), std::move_iterator(further.begin()),
                std::move_iterator(further.end()));

  // It holds every tenant's files, tokens and audit log.
  const std::string& state = runtime.state().path();
  for (std::size_t i = 0, count = mounts.size(); i < count; ++i) {
    const isolation::Mount mount = mounts[i];
    if (mount.kind != Kind::Host || !isolation::is_beneath(state, mount.source)) continue;
    const std::size_t shared = mount.source == "/" ? 0 : mount.source.size();
    mounts.push_back({Kind::System, runtime.state().blank(), mount.target + state.substr(shared)});
    // Each directory above it becomes a mount point, which cannot be renamed away from the cover.
    for (std::size_t end = state.find('/', shared + 1); mount.writable && end != std::string::npos;
         end = state.find('/', end + 1)) {
      mounts.push_back({Kind::Host, state.substr(0, end),
                        mount.target + state.substr(shared, end - shared), true});
    }
  }
  std::ranges::stable_sort(mounts, {}, [](const isolation::Mount& mount) {
    return std::ranges::count(mount.target, '/');
  });
  return mounts;
}

bool writes_to_host(const std::vector<isolation::Mount>& mounts) {
  return std::ranges::any_of(mounts, [](const isolation::Mount& mount) {
    return mount.writable && mount.kind == isolation::Mount::Kind::Host;
  });
}

std::map<std::string, std::string> compose_environment(const Profile& profile,
                                                       const SandboxSettings& claimed,
                                                       volumes::Toolset tools) {
  // `merge` keeps what is there, so the strongest comes first.
  auto env = claimed.env;
  env.insert(profile.config.settings.env.begin(), profile.config.settings.env.end());
  env.merge(claimed.limits.environment());
  env.merge(tools.env);
  env.insert(profile.tools.env.begin(), profile.tools.env.end());
  env.merge(isolation::base_environment(profile.config.rootfs, profile.shell));
  std::vector<std::string>& path = tools.directories;
  path.insert(path.end(), profile.tools.directories.begin(), profile.tools.directories.end());
  path.push_back(env["PATH"]);
  env["PATH"] = join(path, ":");
  return env;
}

}  // namespace sbx::runtime
