#include "runtime/api/snapshots.hpp"

#include "instance/images.hpp"
#include "instance/saved_paths.hpp"
#include "instance/snapshots.hpp"
#include "runtime/api/methods.hpp"
#include "runtime/api/store_calls.hpp"
#include "runtime/gate.hpp"
#include "runtime/runtime.hpp"
#include "store/layers.hpp"

namespace sbx::runtime {

namespace {

Status read_frozen(Sandbox& sandbox, const std::function<Status(const store::Files&)>& read) {
  return while_frozen(sandbox, [&](const store::Files& files) {
    return sandbox.as_owner([&] { return read(files); });
  });
}

}  // namespace

Result<store::Checkpoint> save_frozen(const Call& call, store::Store& store,
                                      const store::Files& files, store::SaveOptions options) {
  options.quota = SBX_TRY(call.runtime.services().images->checkpoint_quota(tenant_of(call)));
  store::Checkpoint saved;
  SBX_TRY(call.sandbox->as_owner([&]() -> Status {
    saved = SBX_TRY(store.save(files, options, job_for(call, "checkpoint")));
    return {};
  }));
  call.sandbox->stored_files().origin = saved.id;
  return saved;
}

Result<std::vector<Change>> changes_since(const Call& call, store::Store& store,
                                          const std::string& id) {
  std::vector<Change> changes;
  SBX_TRY(read_frozen(*call.sandbox, [&](const store::Files& files) -> Status {
    changes = SBX_TRY(store.diff(id, files, job_for(call, "diff")));
    return {};
  }));
  return changes;
}

Result<std::vector<std::string>> read_include(const Sandbox& sandbox, Fields& arguments) {
  std::vector<std::string> paths;
  if (!arguments.texts("include", paths)) paths.clear();
  return instance::included_paths(sandbox, std::move(paths));
}

Status checkpoint_sandbox(const Call& call, Fields& arguments) {
  SBX_TRY(admit_to_host_directory(call));
  store::SaveOptions options;
  if (std::string label; arguments.text("label", label)) options.label = label;
  arguments.texts("exclude", options.exclude);
  if (!options.exclude.empty() && !call.sandbox->volumes().directories().has_workspace)
    arguments.fail(
        "exclude",
        "an image's root is saved whole: patterns apply only to a `workspace` or a `directory`");
  const std::vector<std::string> include = SBX_TRY(read_include(*call.sandbox, arguments));
  return long_call(call, arguments,
                   [options, include](const Call& running, store::Store& store) -> Result<Json> {
                     store::Checkpoint saved;
                     const auto save = [&](const store::Files& files) -> Status {
                       saved = SBX_TRY(save_frozen(running, store, files, options));
                       return {};
                     };
                     SBX_TRY(while_frozen(*running.sandbox, save, include));
                     return describe_checkpoint(saved);
                   });
}

Status diff_sandbox(const Call& call, Fields& arguments) {
  SBX_TRY(admit_to_host_directory(call));
  const std::string id = required_text(arguments, "checkpoint");
  return long_call(call, arguments, [id](const Call& running, store::Store& store) -> Result<Json> {
    return describe_changes(SBX_TRY(changes_since(running, store, id)));
  });
}

Status patch_sandbox(const Call& call, Fields& arguments) {
  SBX_TRY(call.runtime.gate().admit(call, control::Scope::Files));
  SBX_TRY(admit_to_host_directory(call));
  const std::string id = required_text(arguments, "checkpoint");
  store::PatchOptions options{call.sandbox->options()->settings.workdir};
  arguments.texts("exclude", options.exclude);
  return long_call_for_data(
      call, arguments,
      [id, options](const Call& running, store::Store& store) -> Result<std::string> {
        SBX_TRY(store::check_patches());
        const store::Job job = job_for(running, "patch");
        std::vector<store::FileChange> changes;
        SBX_TRY(read_frozen(*running.sandbox, [&](const store::Files& files) -> Status {
          changes = SBX_TRY(store.changed_files(id, files, options, job));
          return {};
        }));
        return store::write_patch(changes, job);
      });
}

Status commit_sandbox(const Call& call, Fields& arguments) {
  const std::string name = required_text(arguments, "name");
  image::Description description;
  if (const Json* config = arguments.raw("config"); config != nullptr && !config->is_null())
    description.config = dump_json(*config);
  arguments.text("comment", description.comment);
  SBX_TRY(arguments.finish());
  if (call.sandbox->volumes().image() == nullptr)
    return Error{Code::Unsupported,
                 "only a sandbox with an image can be committed: claim one with `image`, or take a "
                 "checkpoint"};
  return answer_on(
      call.runtime.long_workers(), call, [name, description](const Call& running) -> Result<Json> {
        const store::Job job = job_for(running, "commit");
        image::Image made;
        SBX_TRY(read_frozen(*running.sandbox, [&](const store::Files& files) -> Status {
          const auto changes = [&](const store::ChangeVisitor& visit) {
            return store::visit_changes(files, files.places.front(), visit, job);
          };
          made = SBX_TRY(running.runtime.services().images->commit(
              tenant_of(running), *running.sandbox->volumes().stack().image, name, changes,
              description, job));
          return {};
        }));
        return describe_image(made);
      });
}

}  // namespace sbx::runtime
