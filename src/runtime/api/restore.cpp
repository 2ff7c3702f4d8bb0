// Puts a checkpoint's files back into a sandbox: all of them, or some paths.
#include <linux/openat2.h>

#include <algorithm>

#include "base/text.hpp"
#include "instance/saved_paths.hpp"
#include "instance/shared_layers.hpp"
#include "instance/snapshots.hpp"
#include "runtime/api/methods.hpp"
#include "runtime/api/snapshots.hpp"
#include "runtime/api/store_calls.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

// Gives the present time to the files of the root that a restore has brought back.
Status touch_in_root(Sandbox& sandbox, const std::vector<Change>& undone) {
  const Fd root = SBX_TRY(sandbox.services().launcher->open_mount(sandbox.daemon()->pidfd(), "/"));
  return sandbox.as_owner([&]() -> Status {
    for (const Change& change : undone) {
      const auto file =
          open_resolving(root.get(), change.path, O_PATH, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
      if (!file || !S_ISREG(SBX_TRY(stat_of(file->get())).st_mode)) continue;
      SBX_TRY(check(::utimensat(AT_FDCWD, path_of_fd(file->get()).c_str(), nullptr, 0), "touch",
                    change.path));
    }
    return {};
  });
}

// Once the processes have ended. `root` is the checkpoint's layer, if it has an image.
Status write_back(const Call& call, store::Store& store, const std::string& id,
                  store::RestoreOptions options, const volumes::SharedLayer& root) {
  Sandbox& sandbox = *call.sandbox;
  const auto undone =
      root && options.touch ? SBX_TRY(changes_since(call, store, id)) : std::vector<Change>();
  // The other trees first, since they can still be refused for want of space.
  if (root) std::erase(options.only, store::kRoot);
  if (!root || !options.only.empty()) {
    const store::Files files = SBX_TRY(files_of(sandbox, options.only));
    const auto restore = [&] {
      return store.restore(id, files, options, job_for(call, "restore"));
    };
    Status restored = sandbox.as_owner(restore);
    if (!restored && root && restored.error().number == ENOSPC) {
      // They may have what the old root gives back, and the new one does not take.
      options.freed = std::max(own_root_bytes(sandbox), root->disk) - root->disk;
      restored = sandbox.as_owner(restore);
    }
    if (!restored) return restored;
  }
  if (!root) return {};
  SBX_TRY(replace_root(sandbox, root));
  return options.touch ? touch_in_root(sandbox, undone) : Status();
}

// On a disk that is short, the new root may take as much as the old one will give back.
Result<volumes::SharedLayer> root_to_restore(const Call& call, const std::string& id,
                                             const store::Outline& outline, const store::Job& job) {
  const auto layer = [&](std::uint64_t freed) {
    return root_of_checkpoint(call.sandbox->services(), tenant_of(call), id, outline,
                              call.sandbox->volumes().stack(), job, freed);
  };
  auto root = layer(0);
  if (root || root.error().number != ENOSPC) return root;
  return layer(own_root_bytes(*call.sandbox));
}

// `room` is as in store::RestoreOptions.
Result<store::Outline> outline_to_restore(const Call& call, store::Store& store,
                                          const std::string& id,
                                          std::optional<std::uint64_t> room) {
  Sandbox& sandbox = *call.sandbox;
  store::Outline outline = SBX_TRY(store.outline(id, job_for(call, "restore")));
  SBX_TRY(store::check_same_image(outline.image, SBX_TRY(files_of(sandbox)).image));
  SBX_TRY(outline.check_fit(tree_names(sandbox), room));
  if (!outline.image.id.empty() && outline.trees.size() < tree_names(sandbox).size()) {
    return invalid(
        "the checkpoint has its workdir in its root, where this sandbox's `workspace` or "
        "`directory` would hide it: claim a sandbox with the checkpoint");
  }
  return outline;
}

// The checkpoint that a restore first takes of a host directory, and then answers with.
class Backup {
 public:
  Backup(const Call& call, store::Store& store, const std::string& id,
         const store::Outline& outline)
      : call_(call), store_(store), options_{"before restoring " + id, outline.exclude} {}

  [[nodiscard]] bool needed() const {
    return call_.sandbox->volumes().directories().workspace.borrowed;
  }
  // Within while_frozen.
  Status take(const store::Files& files) {
    taken_ = SBX_TRY(save_frozen(call_, store_, files, options_));
    return {};
  }
  [[nodiscard]] Result<Json> answer(const Status& restored) const {
    call_.sandbox->limiter().notice_change();
    if (restored) return taken_ ? describe_checkpoint(*taken_) : Json();
    if (!taken_) return restored.error();
    return restored.error().within("the earlier files are in checkpoint " + taken_->id);
  }

 private:
  const Call& call_;
  store::Store& store_;
  store::SaveOptions options_;
  std::optional<store::Checkpoint> taken_;
};

Result<Json> restore_all(const Call& call, store::Store& store, const std::string& id, bool touch) {
  Sandbox& sandbox = *call.sandbox;
  const auto room = sandbox.volumes().directories().workspace.borrowed
                        ? std::nullopt
                        : sandbox.options()->settings.limits.disk;
  const store::Outline outline = SBX_TRY(outline_to_restore(call, store, id, room));
  volumes::SharedLayer root;
  if (!outline.image.id.empty())
    root = SBX_TRY(root_to_restore(call, id, outline, job_for(call, "restore")));

  SBX_TRY(end_processes(sandbox));
  Backup backup(call, store, id, outline);
  if (backup.needed())
    SBX_TRY(while_frozen(sandbox, [&](const store::Files& files) { return backup.take(files); }));
  // First, for the room that it makes. A locked home can be in the way until it is restored.
  const Status emptied = empty_temporary_directories(sandbox, outline.has_cache);
  Status restored =
      write_back(call, store, id, {.touch = touch, .room = room, .only = outline.trees}, root);
  if (restored && !emptied) restored = empty_temporary_directories(sandbox, outline.has_cache);
  const Status rewritten = sandbox.volumes().write_unsaved_files();
  if (restored) restored = rewritten;
  if (restored) restored = sandbox.renew_trust();
  if (restored) {
    sandbox.stored_files().origin = id;
    const auto files = files_of(sandbox);
    if (!files) return backup.answer(files.error());
    call.runtime.checkpoints().follow(*files);
  }
  return backup.answer(restored);
}

// Narrows the sandbox's trees to the paths. The root is written through its overlay, since the
// processes stay. `root` is as in write_back.
Result<store::Files> narrow_files(Sandbox& sandbox, const instance::PathsByTree& paths,
                                  const volumes::SharedLayer& root,
                                  store::RestoreOptions& options) {
  for (const auto& [tree, within] : paths) options.only.push_back(tree);
  store::Files files = SBX_TRY(files_of(sandbox, options.only));
  for (store::Place& place : files.places) {
    Fd overlay;
    if (place.name == store::kRoot) {
      link::Launcher& launcher = *sandbox.services().launcher;
      std::vector<std::string> layers = sandbox.volumes().stack().base();
      for (const volumes::Layer* part : root->parts()) layers.insert(layers.begin(), part->path);
      Fd saved = SBX_TRY(launcher.mount_layers(layers));
      options.root = SBX_TRY(place.tree->narrowed(paths.at(place.name), std::move(saved)));
      overlay = SBX_TRY(launcher.open_mount(sandbox.daemon()->pidfd(), "/"));
    }
    place.tree = SBX_TRY(place.tree->narrowed(paths.at(place.name), std::move(overlay)));
  }
  return files;
}

// A tree that the checkpoint lacks is left as it is, as by any restore.
Status drop_unsaved_trees(instance::PathsByTree& paths, const store::Outline& outline) {
  const auto unsaved = [&](const auto& tree) { return !outline.paths.contains(tree.first); };
  for (const auto& tree : paths) {
    if (unsaved(tree) && std::ranges::count(tree.second, "") == 0)
      return Error{Code::NotFound, "the checkpoint holds nothing of " + quote(tree.first)};
  }
  std::erase_if(paths, unsaved);
  return {};
}

Result<Json> restore_paths(const Call& call, store::Store& store, const std::string& id, bool touch,
                           instance::PathsByTree paths) {
  Sandbox& sandbox = *call.sandbox;
  const store::Job job = job_for(call, "restore");
  const store::Outline outline = SBX_TRY(outline_to_restore(call, store, id, std::nullopt));
  SBX_TRY(drop_unsaved_trees(paths, outline));
  if (paths.empty()) return Json();
  volumes::SharedLayer root;
  if (paths.contains(store::kRoot)) {
    root = SBX_TRY(root_of_checkpoint(sandbox.services(), tenant_of(call), id, outline,
                                      sandbox.volumes().stack(), job));
  }
  Backup backup(call, store, id, outline);
  limits::Admission admission;
  store::RestoreOptions options{.touch = touch};
  options.admit = [&](std::uint64_t bytes) -> Status {
    if (bytes > 0) admission = SBX_TRY(admit_write(sandbox, bytes));
    return {};
  };
  const Status restored = while_frozen(sandbox, [&](const store::Files& all) -> Status {
    // In the same pause, or the processes could write what neither the backup nor the files keep.
    if (backup.needed()) SBX_TRY(backup.take(all));
    store::Files files = SBX_TRY(narrow_files(sandbox, paths, root, options));
    files.writers = all.writers;
    return sandbox.as_owner([&] { return store.restore(id, files, options, job); });
  });
  if (paths.contains(store::kHome))
    volumes::add_startup_files(sandbox.volumes().directories().home.path,
                               sandbox.services().identity);
  return backup.answer(restored && root ? sandbox.renew_trust() : restored);
}

}  // namespace

Status restore_sandbox(const Call& call, Fields& arguments) {
  const std::string id = required_text(arguments, "checkpoint");
  bool touch = false;
  bool overwrite_host = false;
  arguments.flag("touch", touch);
  arguments.flag("overwrite_host", overwrite_host);
  std::vector<std::string> given;
  const bool partial = arguments.texts("paths", given);
  SBX_TRY(arguments.finish());
  SBX_TRY(admit_to_host_directory(call));
  if (const volumes::Directory& workspace = call.sandbox->volumes().directories().workspace;
      workspace.borrowed && !overwrite_host) {
    return invalid("restore would replace the files in the host's " + quote(workspace.path) +
                   ": pass overwrite_host to allow it");
  }
  const auto paths = instance::paths_by_tree(*call.sandbox, given);
  if (!paths) return paths.error().within("paths");
  return long_call(call, arguments, [=](const Call& running, store::Store& store) {
    return partial ? restore_paths(running, store, id, touch, *paths)
                   : restore_all(running, store, id, touch);
  });
}

}  // namespace sbx::runtime
