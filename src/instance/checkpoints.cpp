#include "instance/checkpoints.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "instance/snapshots.hpp"

namespace sbx::instance {
namespace {

// Each holds several descriptors.
constexpr std::size_t kMostIdleStores = 16;

// A tenant that is deleted and made again is another one.
std::string tenant_key(const control::Tenant& tenant) {
  return tenant.name() + " " + std::to_string(tenant.created());
}

std::string tenant_directory(const Services& services, const control::Tenant& tenant) {
  return services.state.path() + "/tenants/" + tenant.name();
}

}  // namespace

store::Job job_for(const loop::Reply& reply, std::function<bool()> abandoned, const char* phase) {
  return {[&reply, phase](std::uint64_t done, std::uint64_t total) {
            reply.progress(phase, done, total);
          },
          std::move(abandoned)};
}

Checkpoints::Checkpoints(Services& services)
    : services_(services), spares_(services.state.scratch()) {}

Result<std::shared_ptr<store::Store>> Checkpoints::store_of(const control::Tenant& tenant) {
  const std::string key = tenant_key(tenant);
  const std::lock_guard lock(mutex_);
  if (const auto known = stores_.find(key); known != stores_.end()) return known->second;
  if (stores_.size() >= kMostIdleStores) {
    std::erase_if(stores_, [](const auto& kept) { return kept.second.use_count() == 1; });
  }
  auto opened = SBX_TRY(store::Store::open(tenant_directory(services_, tenant) + "/store"));
  return stores_[key] = std::move(opened);
}

volumes::Workspaces Checkpoints::workspaces_of(const control::Tenant& tenant) const {
  return {tenant_directory(services_, tenant) + "/workspaces", services_.state.scratch()};
}

void Checkpoints::follow(const store::Files& files) {
  for (const store::Place& place : files.places) {
    (void)follower_.post([this, weak = std::weak_ptr(place.tree)] {
      if (const auto tree = weak.lock(); tree && !services_.closing) tree->follow();
    });
  }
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

Status Checkpoints::prepare(Claim& claim) {
  const config::ClaimOptions& options = claim.options;
  const control::Tenant& tenant = claim.caller->tenant();
  if (!claim.files) claim.files = std::make_shared<StoredFiles>();
  StoredFiles& files = *claim.files;
  if (!options.checkpoint.empty()) SBX_TRY(SBX_TRY(store_of(tenant))->get(options.checkpoint));
  if (options.workspace.empty()) return {};
  files.workspace = SBX_TRY(workspaces_of(tenant).take(options.workspace));
  if (files.workspace->exists() && (files.parent || !options.checkpoint.empty())) {
    return invalid("workspace " + quote(options.workspace) +
                   " exists, and only a new one can start from other files: use restore");
  }
  return {};
}

Status Checkpoints::fill(Claim& claim, Sandbox& sandbox) {
  StoredFiles& files = sandbox.stored_files();
  Status filled;
  if (files.parent) filled = fill_from_parent(claim, sandbox);
  if (!claim.options.checkpoint.empty()) filled = fill_from_checkpoint(claim, sandbox);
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
  SBX_TRY(take_spares(claim, sandbox, outline.trees));
  const store::Files files = SBX_TRY(files_of(sandbox));
  SBX_TRY(store->restore(id, files, {.room = room, .fresh = true}, job));
  follow(files);
  return {};
}

Status Checkpoints::fill_from_parent(const Claim& claim, Sandbox& sandbox) {
  Sandbox& parent = *sandbox.stored_files().parent;
  std::vector<std::string> names = tree_names(parent);
  if (!sandbox.stored_files().with_home) std::erase(names, "home");
  SBX_TRY(store::Outline{names}.check_fit(tree_names(sandbox), std::nullopt));
  sandbox.stored_files().origin = parent.id();
  SBX_TRY(take_spares(claim, sandbox, names));
  store::Files copy = SBX_TRY(files_of(sandbox));
  std::erase_if(copy.places,
                [&](const auto& place) { return std::ranges::count(names, place.name) == 0; });
  Status copied = while_frozen(parent, [&](const store::Files& original) {
    return store::copy_files(original, copy, claim.options.settings.limits.disk,
                             job_for(claim.reply, claim.abandoned, "fork"));
  });
  if (parent.close_reason() != nullptr && !copied) return parent.closed_error();
  if (copied) follow(copy);
  return copied;
}

void Checkpoints::release(Sandbox& sandbox) {
  StoredFiles& files = sandbox.stored_files();
  const bool opened = sandbox.created() != 0;
  for (const volumes::Directory& tree : sandbox.volumes().directories().saved()) {
    const auto known = files.trees.find(tree.name);
    if (known == files.trees.end() || services_.closing ||
        !tree.path.starts_with(sandbox.volumes().scratch() + "/")) {
      continue;
    }
    spares_.keep({tenant_key(sandbox.owner()->tenant()), tree.name, files.origin}, tree.path,
                 known->second, private_access(services_, tree.name));
  }
  // Closing an inotify instance waits for the kernel, which the caller need not.
  (void)follower_.post([dropped = std::exchange(files.trees, {})] {});
  if (files.workspace && !opened) files.workspace->undo_creation();
  files.workspace.reset();
}

}  // namespace sbx::instance
