#include "runtime/checkpoints/checkpoints.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "runtime/checkpoints/live.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

// Each holds several descriptors.
constexpr std::size_t kMostIdleStores = 16;

// A tenant that is deleted and made again is another one.
std::string tenant_key(const control::Tenant& tenant) {
  return tenant.name() + " " + std::to_string(tenant.created());
}

std::string tenant_directory(const Runtime& runtime, const control::Tenant& tenant) {
  return runtime.state().path() + "/tenants/" + tenant.name();
}

}  // namespace

store::Job job_for(const Call& call, const char* phase) {
  return {[&call, phase](std::uint64_t done, std::uint64_t total) {
            call.reply.progress(phase, done, total);
          },
          [&call] { return call.abandoned(); }};
}

Checkpoints::Checkpoints(Runtime& runtime)
    : runtime_(runtime), spares_(runtime.state().scratch()) {}

Result<std::shared_ptr<store::Store>> Checkpoints::store_of(const control::Tenant& tenant) {
  const std::string key = tenant_key(tenant);
  const std::lock_guard lock(mutex_);
  if (const auto known = stores_.find(key); known != stores_.end()) return known->second;
  if (stores_.size() >= kMostIdleStores) {
    std::erase_if(stores_, [](const auto& kept) { return kept.second.use_count() == 1; });
  }
  auto opened = SBX_TRY(store::Store::open(tenant_directory(runtime_, tenant) + "/store"));
  return stores_[key] = std::move(opened);
}

Workspaces Checkpoints::workspaces_of(const control::Tenant& tenant) const {
  return {tenant_directory(runtime_, tenant) + "/workspaces", runtime_.state().scratch()};
}

void Checkpoints::follow(const store::Files& files) {
  for (const store::Place& place : files.places) {
    (void)follower_.post([this, weak = std::weak_ptr(place.tree)] {
      if (const auto tree = weak.lock(); tree && !runtime_.closing()) tree->follow();
    });
  }
}

Status Checkpoints::copy_writable(const std::string& source, const Tree& tree) {
  const auto files_at = [&](const std::string& path, store::Access access) -> Result<store::Files> {
    Fd top = SBX_TRY(open_at(AT_FDCWD, path, O_PATH | O_DIRECTORY));
    return store::Files{
        {{tree.name, source, std::make_shared<store::Tree>(std::move(top), std::move(access))}}};
  };
  const store::Access reading{.host = true, .avoided = SBX_TRY(state_directory_id(runtime_))};
  return store::copy_files(SBX_TRY(files_at(source, reading)),
                           SBX_TRY(files_at(tree.path, private_access(runtime_))), std::nullopt,
                           {.cancelled = [this] { return runtime_.closing(); }});
}

Status Checkpoints::prepare(Claim& claim) {
  const ClaimOptions& options = claim.options;
  const control::Tenant& tenant = claim.call.caller->tenant();
  if (!claim.files) claim.files = std::make_shared<SandboxFiles>();
  SandboxFiles& files = *claim.files;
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
  SandboxFiles& files = *sandbox.files;
  Status filled;
  if (files.parent) filled = fill_from_parent(claim, sandbox);
  if (!claim.options.checkpoint.empty()) filled = fill_from_checkpoint(claim, sandbox);
  files.parent.reset();
  files.parents_turn.reset();
  if (!filled) return filled;
  if (!files.workspace) return {};

  Tree& workspace = sandbox.trees[0];
  Tree& home = sandbox.trees[1];
  if (!files.workspace->exists()) {
    SBX_TRY(files.workspace->create(
        workspace.borrowed ? sandbox.scratch + "/workspace" : workspace.path, home.path));
  }
  if (!workspace.borrowed) workspace.path = files.workspace->path() + "/workspace";
  home.path = files.workspace->path() + "/home";
  return {};
}

Status Checkpoints::take_spares(const Claim& claim, Sandbox& sandbox,
                                const std::vector<std::string>& names) {
  const std::string tenant = tenant_key(sandbox.owner->tenant());
  for (Tree& tree : sandbox.trees) {
    if (std::ranges::count(names, tree.name) == 0) continue;
    const std::string path = tree.path + "-spare";
    auto spare = spares_.take({tenant, tree.name, sandbox.files->origin}, path);
    if (claim.call.abandoned()) return loop::cancelled_error();
    if (!spare) continue;
    tree.path = path;
    sandbox.files->trees[tree.name] = std::move(spare);
  }
  return {};
}

Status Checkpoints::fill_from_checkpoint(const Claim& claim, Sandbox& sandbox) {
  const std::string& id = claim.options.checkpoint;
  const auto room = claim.options.settings.limits.disk;
  const store::Job job = job_for(claim.call, "restore");
  const auto store = SBX_TRY(store_of(sandbox.owner->tenant()));
  const store::Outline outline = SBX_TRY(store->outline(id, job));
  SBX_TRY(outline.check_fit(tree_names(sandbox), room));
  sandbox.files->origin = id;
  SBX_TRY(take_spares(claim, sandbox, outline.trees));
  const store::Files files = SBX_TRY(files_of(sandbox));
  SBX_TRY(store->restore(id, files, {.room = room, .fresh = true}, job));
  follow(files);
  return {};
}

Status Checkpoints::fill_from_parent(const Claim& claim, Sandbox& sandbox) {
  Sandbox& parent = *sandbox.files->parent;
  std::vector<std::string> names = tree_names(parent);
  if (!sandbox.files->with_home) std::erase(names, "home");
  SBX_TRY(store::Outline{names}.check_fit(tree_names(sandbox), std::nullopt));
  sandbox.files->origin = parent.id;
  SBX_TRY(take_spares(claim, sandbox, names));
  store::Files copy = SBX_TRY(files_of(sandbox));
  std::erase_if(copy.places,
                [&](const auto& place) { return std::ranges::count(names, place.name) == 0; });
  Status copied = while_frozen(parent, [&](const store::Files& original) {
    return store::copy_files(original, copy, claim.options.settings.limits.disk,
                             job_for(claim.call, "fork"));
  });
  if (parent.close_reason() != nullptr && !copied) return parent.closed_error();
  if (copied) follow(copy);
  return copied;
}

void Checkpoints::release(Sandbox& sandbox) {
  if (!sandbox.files) return;
  SandboxFiles& files = *sandbox.files;
  const bool opened = sandbox.created != 0;
  for (const Tree& tree : sandbox.trees) {
    const auto known = files.trees.find(tree.name);
    if (known == files.trees.end() || runtime_.closing() ||
        !tree.path.starts_with(sandbox.scratch + "/")) {
      continue;
    }
    spares_.keep({tenant_key(sandbox.owner->tenant()), tree.name, files.origin}, tree.path,
                 known->second, private_access(runtime_, tree.name));
  }
  // Closing an inotify instance waits for the kernel, which the caller need not.
  (void)follower_.post([dropped = std::exchange(files.trees, {})] {});
  if (files.workspace && !opened) files.workspace->undo_creation();
  files.workspace.reset();
}

}  // namespace sbx::runtime
