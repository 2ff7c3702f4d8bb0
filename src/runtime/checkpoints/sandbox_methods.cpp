// The named methods on a sandbox's files: checkpoint, restore, diff and fork.
#include "base/text.hpp"
#include "runtime/checkpoints/checkpoints.hpp"
#include "runtime/checkpoints/live.hpp"
#include "runtime/checkpoints/methods.hpp"
#include "runtime/control/gate.hpp"
#include "runtime/runtime.hpp"
#include "volumes/startup_files.hpp"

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
  call.sandbox->files->origin = saved.id;
  return saved;
}

// A host directory is reached with the runtime's rights, which may be more than the sandbox's.
Status admit_to_host_directory(const Call& call) {
  if (!call.sandbox->trees.front().borrowed) return {};
  return call.runtime.gate().admit(call, control::Scope::Host);
}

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

Result<Json> put_back(const Call& call, store::Store& store, const std::string& id, bool touch) {
  Sandbox& sandbox = *call.sandbox;
  const store::Job job = job_for(call, "restore");
  const auto room =
      sandbox.trees.front().borrowed ? std::nullopt : sandbox.options.settings.limits.disk;
  const store::Outline outline = SBX_TRY(store.outline(id, job));
  SBX_TRY(outline.check_fit(tree_names(sandbox), room));
  const store::Files files = SBX_TRY(files_of(sandbox));

  SBX_TRY(end_processes(sandbox));
  std::optional<store::Checkpoint> backup;
  if (sandbox.trees.front().borrowed) {
    backup = SBX_TRY(save_sandbox(call, store, {"before restoring " + id, outline.exclude}));
  }
  // First, for the room that it makes. A locked home can be in the way until it is restored.
  const Status emptied = empty_temporary_directories(sandbox);
  Status restored = store.restore(id, files, {.touch = touch, .room = room}, job);
  if (restored && !emptied) restored = empty_temporary_directories(sandbox);
  volumes::add_startup_files(sandbox.trees[1].path, call.runtime.identity());
  if (restored) restored = sandbox.write_temporary_links();
  sandbox.limiter->notice_change();
  if (!restored && backup)
    return restored.error().within("the earlier files are in checkpoint " + backup->id);
  if (!restored) return restored.error();
  sandbox.files->origin = id;
  call.runtime.checkpoints().follow(files);
  return backup ? describe_checkpoint(*backup) : Json();
}

Status restore_sandbox(const Call& call, Fields& arguments) {
  const std::string id = required_text(arguments, "checkpoint");
  bool touch = false;
  bool overwrite_host = false;
  arguments.flag("touch", touch);
  arguments.flag("overwrite_host", overwrite_host);
  SBX_TRY(arguments.finish());
  SBX_TRY(admit_to_host_directory(call));
  if (const Tree& workspace = call.sandbox->trees.front(); workspace.borrowed && !overwrite_host) {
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

// The parent's options, less those that chose its files, with the caller's in their place.
Json options_of_fork(const Sandbox& parent, Fields& arguments) {
  arguments.explain_with(where_key_belongs);
  Json options = parent.options.given.is_null() ? Json::object() : parent.options.given;
  for (const char* key : {"workspace", "directory", "checkpoint", "pool", "pool_labels"})
    options.erase(key);
  if (arguments.raw("pool_labels") == nullptr) options["pool"] = parent.options.pool;
  for (const char* key : {"pool", "pool_labels", "wait", "metadata", "env", "workdir", "mounts",
                          "tools", "memory", "cpus", "processes", "disk", "workspace", "allow",
                          "host_ports", "idle_timeout", "max_lifetime"}) {
    if (const Json* given = arguments.raw(key)) options[key] = *given;
  }
  for (const char* key : {"checkpoint", "directory"}) {
    const Json* given = arguments.raw(key);
    if (given != nullptr && !given->is_null()) arguments.fail(key, "cannot be given to a fork");
  }
  return options;
}

// If the parent's turn never comes, the caller has been told why, and the claim has yet to give up.
struct ForkInWaiting {
  ForkInWaiting(loop::Loop& on, std::function<void(Status)> next)
      : loop(on), proceed(std::move(next)) {}
  ~ForkInWaiting() {
    if (proceed) loop.post([next = std::move(proceed)] { next(loop::cancelled_error()); });
  }
  loop::Loop& loop;
  std::function<void(Status)> proceed;
};

Status fork_sandbox(const Call& call, Fields& arguments) {
  SBX_TRY(admit_to_host_directory(call));
  const auto files = std::make_shared<SandboxFiles>();
  files->parent = call.sandbox;
  arguments.flag("home", files->with_home);
  Json options = options_of_fork(*call.sandbox, arguments);
  SBX_TRY(arguments.finish());
  SBX_TRY(call.runtime.gate().admit(call, control::Scope::Run));
  Call claiming = call;
  if (&call.caller->tenant() != &tenant_of(call)) claiming.caller = call.sandbox->owner;
  const auto claim = SBX_TRY(read_claim(claiming, std::move(options)));
  claim->files = files;
  // The parent runs on while the claim waits for a member. The claim in turn must not wait for the
  // parent on a worker, which the call that has the parent's turn may need.
  claim->before_fill = [call, weak = std::weak_ptr(files)](std::function<void(Status)> proceed) {
    const auto waiting = std::make_shared<ForkInWaiting>(call.runtime.loop(), std::move(proceed));
    call.sandbox->submit(call.reply, Sandbox::Turn::Exclusive, [waiting, weak](Hold turn) {
      weak.lock()->parents_turn = std::move(turn);
      std::exchange(waiting->proceed, nullptr)({});
    });
  };
  return start_claim(claim);
}

}  // namespace

std::vector<Method> checkpoint_methods() {
  using On = Method::On;
  constexpr auto kScope = control::Scope::Checkpoints;
  return {
      {On::Sandbox, {"checkpoint", kScope}, checkpoint_sandbox},
      {On::Sandbox, {"restore", kScope}, restore_sandbox},
      {On::Sandbox, {"diff", kScope}, diff_sandbox},
      {On::Sandbox, {"fork", kScope}, fork_sandbox},
  };
}

}  // namespace sbx::runtime
