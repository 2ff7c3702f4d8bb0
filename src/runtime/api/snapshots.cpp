// A sandbox's files and the store: checkpoint, restore, diff and commit.
#include "instance/snapshots.hpp"

#include <linux/openat2.h>

#include "base/text.hpp"
#include "instance/images.hpp"
#include "instance/shared_layers.hpp"
#include "runtime/api/methods.hpp"
#include "runtime/api/store_calls.hpp"
#include "runtime/runtime.hpp"
#include "store/layers.hpp"

namespace sbx::runtime {
namespace {

Status read_frozen(Sandbox& sandbox, const std::function<Status(const store::Files&)>& read) {
  return while_frozen(sandbox, [&](const store::Files& files) {
    return sandbox.as_owner([&] { return read(files); });
  });
}

Result<store::Checkpoint> save_sandbox(const Call& call, store::Store& store,
                                       store::SaveOptions options) {
  options.quota = SBX_TRY(call.runtime.services().images->checkpoint_quota(tenant_of(call)));
  store::Checkpoint saved;
  SBX_TRY(read_frozen(*call.sandbox, [&](const store::Files& files) -> Status {
    saved = SBX_TRY(store.save(files, options, job_for(call, "checkpoint")));
    return {};
  }));
  call.sandbox->stored_files().origin = saved.id;
  return saved;
}

Result<std::vector<store::Change>> changes_since(const Call& call, store::Store& store,
                                                 const std::string& id) {
  std::vector<store::Change> changes;
  SBX_TRY(read_frozen(*call.sandbox, [&](const store::Files& files) -> Status {
    changes = SBX_TRY(store.diff(id, files, job_for(call, "diff")));
    return {};
  }));
  return changes;
}

// Gives the present time to the files of the root that a restore has brought back.
Status touch_in_root(Sandbox& sandbox, const std::vector<store::Change>& undone) {
  const Fd root = SBX_TRY(sandbox.services().launcher->open_mount(sandbox.daemon()->pidfd(), "/"));
  return sandbox.as_owner([&]() -> Status {
    for (const store::Change& change : undone) {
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
  const auto undone = root && options.touch ? SBX_TRY(changes_since(call, store, id))
                                            : std::vector<store::Change>();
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
    SBX_TRY(restored);
  }
  if (!root) return {};
  SBX_TRY(replace_root(sandbox, root));
  return options.touch ? touch_in_root(sandbox, undone) : Status();
}

// On a disk that is short, the new root may take as much as the old one will give back.
Result<volumes::SharedLayer> root_to_restore(const Call& call, const std::string& id,
                                             const store::Outline& outline, const store::Job& job) {
  const auto layer = [&](std::uint64_t freed) {
    return layer_of_checkpoint(call.sandbox->services(), tenant_of(call), id, outline, store::kRoot,
                               job, freed);
  };
  auto root = layer(0);
  if (root || root.error().number != ENOSPC) return root;
  return layer(own_root_bytes(*call.sandbox));
}

Result<Json> put_back(const Call& call, store::Store& store, const std::string& id, bool touch) {
  Sandbox& sandbox = *call.sandbox;
  const store::Job job = job_for(call, "restore");
  const auto room = sandbox.volumes().directories().workspace.borrowed
                        ? std::nullopt
                        : sandbox.options().settings.limits.disk;
  const store::Outline outline = SBX_TRY(store.outline(id, job));
  SBX_TRY(store::check_same_image(outline.image, SBX_TRY(files_of(sandbox)).image));
  SBX_TRY(outline.check_fit(tree_names(sandbox), room));
  if (!outline.image.id.empty() && outline.trees.size() < tree_names(sandbox).size()) {
    return invalid(
        "the checkpoint has its workdir in its root, where this sandbox's `workspace` or "
        "`directory` would hide it: claim a sandbox with the checkpoint");
  }
  volumes::SharedLayer root;
  if (!outline.image.id.empty()) root = SBX_TRY(root_to_restore(call, id, outline, job));

  SBX_TRY(end_processes(sandbox));
  std::optional<store::Checkpoint> backup;
  if (sandbox.volumes().directories().workspace.borrowed) {
    backup = SBX_TRY(save_sandbox(call, store, {"before restoring " + id, outline.exclude}));
  }
  // First, for the room that it makes. A locked home can be in the way until it is restored.
  const Status emptied = empty_temporary_directories(sandbox);
  Status restored =
      write_back(call, store, id, {.touch = touch, .room = room, .only = outline.trees}, root);
  if (restored && !emptied) restored = empty_temporary_directories(sandbox);
  const Status rewritten = sandbox.volumes().write_unsaved_files();
  if (restored) restored = rewritten;
  sandbox.limiter().notice_change();
  if (!restored && backup)
    return restored.error().within("the earlier files are in checkpoint " + backup->id);
  if (!restored) return restored.error();
  sandbox.stored_files().origin = id;
  call.runtime.checkpoints().follow(SBX_TRY(files_of(sandbox)));
  return backup ? describe_checkpoint(*backup) : Json();
}

}  // namespace

Status checkpoint_sandbox(const Call& call, Fields& arguments) {
  SBX_TRY(admit_to_host_directory(call));
  store::SaveOptions options;
  if (std::string label; arguments.text("label", label)) options.label = label;
  arguments.texts("exclude", options.exclude);
  if (!options.exclude.empty() && !call.sandbox->volumes().directories().has_workspace)
    arguments.fail(
        "exclude",
        "an image's root is saved whole: patterns apply only to a `workspace` or a `directory`");
  return long_call(call, arguments,
                   [options](const Call& running, store::Store& store) -> Result<Json> {
                     return describe_checkpoint(SBX_TRY(save_sandbox(running, store, options)));
                   });
}

Status restore_sandbox(const Call& call, Fields& arguments) {
  const std::string id = required_text(arguments, "checkpoint");
  bool touch = false;
  bool overwrite_host = false;
  arguments.flag("touch", touch);
  arguments.flag("overwrite_host", overwrite_host);
  SBX_TRY(arguments.finish());
  SBX_TRY(admit_to_host_directory(call));
  if (const volumes::Directory& workspace = call.sandbox->volumes().directories().workspace;
      workspace.borrowed && !overwrite_host) {
    return invalid("restore would replace the files in the host's " + quote(workspace.path) +
                   ": pass overwrite_host to allow it");
  }
  return long_call(call, arguments, [id, touch](const Call& running, store::Store& store) {
    return put_back(running, store, id, touch);
  });
}

Status diff_sandbox(const Call& call, Fields& arguments) {
  SBX_TRY(admit_to_host_directory(call));
  const std::string id = required_text(arguments, "checkpoint");
  return long_call(call, arguments, [id](const Call& running, store::Store& store) -> Result<Json> {
    return describe_changes(SBX_TRY(changes_since(running, store, id)));
  });
}

Status commit_sandbox(const Call& call, Fields& arguments) {
  const std::string name = required_text(arguments, "name");
  SBX_TRY(arguments.finish());
  if (call.sandbox->volumes().image() == nullptr)
    return Error{Code::Unsupported,
                 "only a sandbox with an image can be committed: claim one with `image`, or take a "
                 "checkpoint"};
  return answer_on(call.runtime.long_workers(), call, [name](const Call& running) -> Result<Json> {
    const store::Job job = job_for(running, "commit");
    image::Image made;
    SBX_TRY(read_frozen(*running.sandbox, [&](const store::Files& files) -> Status {
      const auto changes = [&](const store::ChangeVisitor& visit) {
        return store::visit_changes(files, files.places.front(), visit, job);
      };
      made = SBX_TRY(running.runtime.services().images->commit(
          tenant_of(running), *running.sandbox->volumes().stack().image, name, changes, job));
      return {};
    }));
    return describe_image(made);
  });
}

}  // namespace sbx::runtime
