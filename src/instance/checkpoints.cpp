#include "instance/checkpoints.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "instance/shared_layers.hpp"
#include "instance/snapshots.hpp"
#include "instance/workspace_quotas.hpp"
#include "store/mapped_writes.hpp"

namespace sbx::instance {
namespace {

// Each holds several descriptors.
constexpr std::size_t kMostIdleStores = 16;

std::string tenant_directory(const Services& services, const control::Tenant& tenant) {
  return services.state.path() + "/tenants/" + tenant.name();
}

// Those of `names` that a claim with copy_on_write can share: all that no mount of its own hides.
std::vector<std::string> shareable_trees(const Claim& claim, const Sandbox& sandbox,
                                         const std::vector<std::string>& names) {
  std::vector<std::string> shareable;
  if (!claim.options.copy_on_write) return shareable;
  for (const volumes::Directory& tree : sandbox.volumes().directories().saved()) {
    const auto hides_it = [&](const volumes::Mounts& mounts) {
      return std::ranges::count(mounts, tree.inside, &isolation::Mount::target) != 0;
    };
    if (std::ranges::count(names, tree.name) != 0 && !hides_it(claim.options.settings.mounts) &&
        !hides_it(claim.pool->root.mounts))
      shareable.push_back(tree.name);
  }
  return shareable;
}

void erase_all(std::vector<std::string>& names, const std::vector<std::string>& unwanted) {
  for (const std::string& name : unwanted) std::erase(names, name);
}

// The root has its layers already, so only a workspace is left, which is copied.
Status fill_beside_image(const Claim& claim, Sandbox& sandbox) {
  const volumes::SharedLayer parents = std::move(sandbox.stored_files().parents_workspace);
  if (!sandbox.stored_files().has_workspace) return {};
  const store::Files files = SBX_TRY(files_of(sandbox, {store::kWorkspace}));
  const auto store = SBX_TRY(sandbox.services().checkpoints->store_of(sandbox.owner()->tenant()));
  const store::Job job = job_for(claim.reply, claim.abandoned, parents ? "fork" : "restore");
  return sandbox.as_owner([&] {
    return parents ? store::copy_files({{{store::kWorkspace, files.places[0].path, parents->tree}}},
                                       files, std::nullopt, job)
                   : store->restore(claim.options.checkpoint, files,
                                    {.fresh = true, .only = {store::kWorkspace}}, job);
  });
}

}  // namespace

std::string tenant_key(const control::Tenant& tenant) {
  return tenant.name() + " " + std::to_string(tenant.created());
}

store::Job job_for(const loop::Reply& reply, std::function<bool()> abandoned, const char* phase) {
  return {[&reply, phase](std::uint64_t done, std::uint64_t total) {
            reply.progress(phase, done, total);
          },
          std::move(abandoned)};
}

Checkpoints::Checkpoints(Services& services)
    : services_(services),
      floor_(services.config.disk_floor.value_or(0),
             [this] {
               spares_.drop();
               services_.layers->drop_recent();
             }),
      shows_mapped_writes_(store::shows_mapped_writes(services.state.scratch())),
      spares_(services.state.scratch(), floor_.bytes()) {}

Result<std::shared_ptr<store::Store>> Checkpoints::store_of(const control::Tenant& tenant) {
  const std::string key = tenant_key(tenant);
  const std::lock_guard lock(mutex_);
  if (const auto known = stores_.find(key); known != stores_.end()) return known->second;
  if (stores_.size() >= kMostIdleStores) {
    std::erase_if(stores_, [](const auto& kept) { return kept.second.use_count() == 1; });
  }
  auto opened =
      SBX_TRY(store::Store::open(tenant_directory(services_, tenant) + "/store", &floor_));
  return stores_[key] = std::move(opened);
}

std::shared_ptr<control::Tenant> Checkpoints::operators_tenant() {
  return std::make_shared<control::Tenant>(std::string(control::kDefaultTenant), 0,
                                           control::TenantSettings{});
}

volumes::Workspaces Checkpoints::workspaces_of(const control::Tenant& tenant) const {
  return {*services_.launcher, tenant_directory(services_, tenant) + "/workspaces",
          services_.state.scratch()};
}

void Checkpoints::follow(const store::Files& files) {
  for (const store::Place& place : files.places) {
    (void)follower_.post(
        [this, weak = std::weak_ptr(place.tree), has_image = !files.image.id.empty()] {
          const auto tree = weak.lock();
          if (!tree || services_.closing) return;
          (void)as_owner_if(services_, has_image, [&] {
            tree->follow();
            return Status();
          });
        });
  }
}

std::future<void> Checkpoints::start_dropping_caches() {
  const auto task = std::make_shared<std::packaged_task<void()>>([this] { floor_.drop_caches(); });
  std::future<void> done = task->get_future();
  (void)dropper_.post([task] { (*task)(); });
  return done;
}

Status Checkpoints::copy_writable(const std::string& source, const volumes::Directory& tree) {
  const auto files_at = [&](const std::string& path, store::Access access) -> Result<store::Files> {
    Fd top = SBX_TRY(open_at(AT_FDCWD, path, O_PATH | O_DIRECTORY));
    return store::Files{
        {{tree.name, source, std::make_shared<store::Tree>(std::move(top), std::move(access))}}};
  };
  const store::Access reading{.host = true, .avoided = SBX_TRY(state_directory_id(services_))};
  return store::copy_files(SBX_TRY(files_at(source, reading)),
                           SBX_TRY(files_at(tree.path, private_access(services_))), std::nullopt,
                           {.cancelled = [this] { return services_.closing.load(); }});
}

Status Checkpoints::prefill(Sandbox& sandbox) {
  const config::PoolConfig& pool = sandbox.pool().config;
  const auto store = SBX_TRY(store_of(*operators_tenant()));
  return sandbox.volumes().refill([&]() -> Status {
    Status filled = store->restore(pool.checkpoint, SBX_TRY(files_of(sandbox)),
                                   {.room = pool.settings.limits.disk, .fresh = true},
                                   {.cancelled = [this] { return services_.closing.load(); }});
    // A claim may put other directories in their place.
    sandbox.stored_files().trees.clear();
    return filled;
  });
}

Status Checkpoints::prepare(Claim& claim) {
  const config::ClaimOptions& options = claim.options;
  const control::Tenant& tenant = claim.caller->tenant();
  if (!claim.files) claim.files = std::make_shared<StoredFiles>();
  StoredFiles& files = *claim.files;
  if (!options.checkpoint.empty()) {
    const auto store = SBX_TRY(store_of(tenant));
    const store::Checkpoint start = SBX_TRY(store->get(options.checkpoint));
    // A shared layer is written only once anyway.
    if (!options.copy_on_write && !files.expected_restore)
      files.expected_restore = store->expect_restore(start.id);
  }
  if (options.copy_on_write && options.checkpoint.empty() && !files.parent)
    return invalid("copy_on_write: is for a fork, or a claim with a checkpoint");
  if (options.workspace.empty() || files.workspace) return {};
  files.workspace = SBX_TRY(workspaces_of(tenant).take(options.workspace));
  if (files.workspace->exists() && (files.parent || !options.checkpoint.empty())) {
    return invalid("workspace " + quote(options.workspace) +
                   " exists, and only a new one can start from other files: use restore");
  }
  return apply_workspace_quotas(services_, claim);
}

Status Checkpoints::fill(Claim& claim, Sandbox& sandbox) {
  StoredFiles& files = sandbox.stored_files();
  Status filled;
  if (sandbox.volumes().image() != nullptr) {
    filled = fill_beside_image(claim, sandbox);
  } else if (files.parent) {
    filled = fill_from_parent(claim, sandbox);
  } else if (!claim.options.checkpoint.empty()) {
    filled = fill_from_checkpoint(claim, sandbox);
  }
  files.expected_restore.reset();
  files.parent.reset();
  files.parents_turn.reset();
  if (!filled) return filled;
  if (!files.workspace) return {};

  const volumes::Directories directories = sandbox.volumes().directories();
  const bool borrowed = directories.workspace.borrowed;
  if (!files.workspace->exists()) {
    SBX_TRY(files.workspace->create(
        borrowed ? sandbox.volumes().scratch() + "/workspace" : directories.workspace.path,
        directories.home.path));
  }
  if (!borrowed) sandbox.volumes().relocate("workspace", files.workspace->path() + "/workspace");
  sandbox.volumes().relocate("home", files.workspace->path() + "/home");
  return {};
}

Status Checkpoints::take_spares(const Claim& claim, Sandbox& sandbox,
                                const std::vector<std::string>& names) {
  // Its own directories would stay, full, and count against its disk.
  if (!sandbox.pool().config.checkpoint.empty()) return {};
  const std::string tenant = tenant_key(sandbox.owner()->tenant());
  for (const volumes::Directory& tree : sandbox.volumes().directories().saved()) {
    if (std::ranges::count(names, tree.name) == 0) continue;
    const std::string path = tree.path + "-spare";
    auto spare = spares_.take({tenant, tree.name, sandbox.stored_files().origin}, path);
    if (claim.abandoned()) return loop::cancelled_error();
    if (!spare) continue;
    sandbox.volumes().relocate(tree.name, path);
    sandbox.stored_files().trees[tree.name] = std::move(spare);
  }
  return {};
}

Status Checkpoints::fill_from_checkpoint(const Claim& claim, Sandbox& sandbox) {
  const std::string& id = claim.options.checkpoint;
  const auto room = claim.options.settings.limits.disk;
  const store::Job job = job_for(claim.reply, claim.abandoned, "restore");
  const auto store = SBX_TRY(store_of(sandbox.owner()->tenant()));
  const store::Outline outline = SBX_TRY(store->outline(id, job));
  SBX_TRY(outline.check_fit(tree_names(sandbox), room));
  sandbox.stored_files().origin = id;
  const std::vector<std::string> shared = shareable_trees(claim, sandbox, outline.trees);
  for (const std::string& name : shared) {
    SBX_TRY(sandbox.volumes().share(
        name, SBX_TRY(layer_of_checkpoint(services_, sandbox.owner()->tenant(), id, outline, name,
                                          job))));
  }
  std::vector<std::string> names = outline.trees;
  erase_all(names, shared);
  if (names.empty()) return {};
  SBX_TRY(take_spares(claim, sandbox, names));
  const store::Files files = SBX_TRY(files_of(sandbox, names));
  SBX_TRY(store->restore(id, files, {.room = room, .fresh = true, .only = names}, job));
  follow(files);
  return {};
}

Status Checkpoints::fill_from_parent(const Claim& claim, Sandbox& sandbox) {
  Sandbox& parent = *sandbox.stored_files().parent;
  std::vector<std::string> names = tree_names(parent);
  if (!sandbox.stored_files().with_home) std::erase(names, "home");
  SBX_TRY(store::Outline{names}.check_fit(tree_names(sandbox), std::nullopt));
  sandbox.stored_files().origin = parent.id();
  const std::vector<std::string> shared = shareable_trees(claim, sandbox, names);
  if (!shared.empty()) {
    const auto layers = SBX_TRY(layers_of_parent(claim, shared));
    for (const auto& [name, layer] : layers) SBX_TRY(sandbox.volumes().share(name, layer));
  }
  erase_all(names, shared);
  if (names.empty()) return {};
  SBX_TRY(take_spares(claim, sandbox, names));
  const store::Files copy = SBX_TRY(files_of(sandbox, names));
  const auto take_copy = [&](const store::Files& original) {
    return store::copy_files(original, copy, claim.options.settings.limits.disk,
                             job_for(claim.reply, claim.abandoned, "fork"));
  };
  Status copied = while_frozen(parent, take_copy, sandbox.stored_files().include);
  if (parent.close_reason() != nullptr && !copied) return parent.closed_error();
  if (copied) follow(copy);
  return copied;
}

void Checkpoints::release(Sandbox& sandbox) {
  StoredFiles& files = sandbox.stored_files();
  const bool opened = sandbox.created() != 0;
  for (const volumes::Directory& tree : sandbox.volumes().directories().saved()) {
    const auto known = files.trees.find(tree.name);
    if (known == files.trees.end() || services_.closing || sandbox.volumes().image() != nullptr ||
        !tree.path.starts_with(sandbox.volumes().scratch() + "/")) {
      continue;
    }
    spares_.keep({tenant_key(sandbox.owner()->tenant()), tree.name, files.origin}, tree.path,
                 known->second, private_access(services_, tree.name));
  }
  // Each holds its overlay, which must go before the layers beneath it.
  for (const volumes::Directory& tree : sandbox.volumes().directories().saved()) {
    if (!tree.layer.empty()) files.trees.erase(tree.name);
  }
  files.image_layers.clear();
  // Closing an inotify instance waits for the kernel, which the caller need not.
  (void)follower_.post([dropped = std::exchange(files.trees, {})] {});
  if (files.workspace && !opened) files.workspace->undo_creation();
  files.workspace.reset();
}

}  // namespace sbx::instance
