#include "instance/pool_template.hpp"

#include "base/text.hpp"
#include "isolation/filter.hpp"
#include "isolation/root.hpp"

namespace sbx::instance {
namespace {

Result<volumes::PoolRoot> resolve_root(Services& services, const config::PoolConfig& pool) {
  using Kind = Filters::Kind;
  const config::SandboxSettings& settings = pool.settings;
  const net::Range& range = services.config.network.range;
  isolation::Recipe recipe{
      .shm_size = settings.limits.shm_size(),
      .address = range.resolver().number(),
      .prefix = static_cast<std::uint8_t>(range.prefix),
      .filters = {SBX_TRY(
          services.filters.get(pool.syscalls == "debug" ? Kind::Debug : Kind::Default))},
      .command_filter = isolation::compile_allocation_filter(settings.limits.disk),
      .landlock = services.launcher->abilities().landlock_abi > 0,
      .switches = services.config.switches};
  auto root = SBX_TRY(volumes::PoolRoot::resolve(
      {pool.rootfs, pool.writable, settings.workdir, settings.mounts, settings.tools},
      std::move(recipe), services.host()));
  if (volumes::writes_to_host(root.mounts))
    root.recipe.filters.push_back(SBX_TRY(services.filters.get(Kind::SetId)));
  root.image_recipe.filters = root.recipe.filters;
  return root;
}

}  // namespace

Result<std::shared_ptr<PoolTemplate>> PoolTemplate::resolve(Services& services,
                                                            config::PoolConfig config) {
  auto root = resolve_root(services, config);
  if (!root) return root.error().within("pool " + quote(config.name));
  auto resolved = std::make_shared<PoolTemplate>();
  resolved->config = std::move(config);
  resolved->root = root.take();
  return resolved;
}

std::map<std::string, std::string> PoolTemplate::environment(
    const config::SandboxSettings& claimed, const volumes::Volumes& volumes) const {
  // `merge` keeps what is there, so the strongest comes first.
  auto env = claimed.env;
  env.insert(config.settings.env.begin(), config.settings.env.end());
  if (const image::Image* running = volumes.image()) {
    env.insert(running->env.begin(), running->env.end());
    env.merge(claimed.limits.environment());
    env.insert({{"PATH", isolation::kSystemPath},
                {"HOSTNAME", isolation::kHostname},
                {"TERM", "xterm-256color"}});
    return env;
  }
  volumes::Toolset tools = volumes.tools();
  env.merge(claimed.limits.environment());
  env.merge(tools.env);
  env.insert(root.tools.env.begin(), root.tools.env.end());
  env.merge(isolation::base_environment(root.settings.rootfs, root.shell));
  std::vector<std::string>& path = tools.directories;
  path.insert(path.end(), root.tools.directories.begin(), root.tools.directories.end());
  path.push_back(env["PATH"]);
  env["PATH"] = join(path, ":");
  return env;
}

}  // namespace sbx::instance
