// A sandbox's files and the store: checkpoint, restore and diff.
#include "instance/snapshots.hpp"

#include "base/text.hpp"
#include "runtime/api/methods.hpp"
#include "runtime/api/store_calls.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

Result<store::Checkpoint> save_sandbox(const Call& call, store::Store& store,
                                       store::SaveOptions options) {
  options.quota = tenant_of(call).settings()->storage;
  store::Checkpoint saved;
  SBX_TRY(while_frozen(*call.sandbox, [&](const store::Files& files) -> Status {
    saved = SBX_TRY(store.save(files, options, job_for(call, "checkpoint")));
    return {};
  }));
  call.sandbox->stored_files().origin = saved.id;
  return saved;
}

Result<Json> put_back(const Call& call, store::Store& store, const std::string& id, bool touch) {
  Sandbox& sandbox = *call.sandbox;
  const store::Job job = job_for(call, "restore");
  const auto room = sandbox.volumes().directories().workspace.borrowed
                        ? std::nullopt
                        : sandbox.options().settings.limits.disk;
  const store::Outline outline = SBX_TRY(store.outline(id, job));
  SBX_TRY(outline.check_fit(tree_names(sandbox), room));
  const store::Files files = SBX_TRY(files_of(sandbox));

  SBX_TRY(end_processes(sandbox));
  std::optional<store::Checkpoint> backup;
  if (sandbox.volumes().directories().workspace.borrowed) {
    backup = SBX_TRY(save_sandbox(call, store, {"before restoring " + id, outline.exclude}));
  }
  // First, for the room that it makes. A locked home can be in the way until it is restored.
  const Status emptied = empty_temporary_directories(sandbox);
  Status restored = store.restore(id, files, {.touch = touch, .room = room}, job);
  if (restored && !emptied) restored = empty_temporary_directories(sandbox);
  const Status rewritten = sandbox.volumes().write_unsaved_files();
  if (restored) restored = rewritten;
  sandbox.limiter().notice_change();
  if (!restored && backup)
    return restored.error().within("the earlier files are in checkpoint " + backup->id);
  if (!restored) return restored.error();
  sandbox.stored_files().origin = id;
  call.runtime.checkpoints().follow(files);
  return backup ? describe_checkpoint(*backup) : Json();
}

}  // namespace

Status checkpoint_sandbox(const Call& call, Fields& arguments) {
  SBX_TRY(admit_to_host_directory(call));
  store::SaveOptions options;
  if (std::string label; arguments.text("label", label)) options.label = label;
  arguments.texts("exclude", options.exclude);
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
    std::vector<store::Change> changes;
    SBX_TRY(while_frozen(*running.sandbox, [&](const store::Files& files) -> Status {
      changes = SBX_TRY(store.diff(id, files, job_for(running, "diff")));
      return {};
    }));
    return describe_changes(changes);
  });
}

}  // namespace sbx::runtime
