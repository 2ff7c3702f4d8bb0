// The named methods on checkpoints and workspaces.
#include <cstdio>

#include "base/text.hpp"
#include "runtime/checkpoints/checkpoints.hpp"
#include "runtime/checkpoints/live.hpp"
#include "runtime/control/gate.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

using StoreWork = std::function<Result<Json>(const Call&, store::Store&)>;

Json describe_checkpoint(const store::Checkpoint& checkpoint) {
  return {{"id", checkpoint.id},
          {"digest", checkpoint.digest},
          {"label", checkpoint.label ? json_from_bytes(*checkpoint.label) : Json()},
          {"created", checkpoint.created},
          {"files", checkpoint.files},
          {"size", checkpoint.size},
          {"bytes_added", checkpoint.bytes_added}};
}

Json describe_changes(const std::vector<store::Change>& changes) {
  static constexpr std::array kKinds{"added", "modified", "deleted"};
  Json list = Json::array();
  for (const store::Change& change : changes) {
    list.push_back({{"path", json_from_bytes(change.path)},
                    {"kind", kKinds.at(static_cast<std::size_t>(change.kind))}});
  }
  return list;
}

// A sandbox's checkpoints are its owner's, even when the operator asks for them.
const control::Tenant& tenant_of(const Call& call) {
  return (call.sandbox ? call.sandbox->owner : call.caller)->tenant();
}

Status answer_on(link::Workers& workers, const Call& call,
                 std::function<Result<Json>(const Call&)> work) {
  const auto run = [call, work = std::move(work)]() -> Status {
    if (call.abandoned()) return link::cancelled_error();
    call.answer(SBX_TRY(work(call)));
    return {};
  };
  if (call.sandbox) {
    call.sandbox->submit(call.reply, Sandbox::Turn::Exclusive, workers, run);
    return {};
  }
  return workers.post([call, run] {
    if (const Status done = run(); !done) {
      call.reply.fail(call.runtime.closing() ? runtime_closed() : done.error());
    }
  });
}

Status with_store(link::Workers& workers, const Call& call, Fields& arguments, StoreWork work) {
  SBX_TRY(arguments.finish());
  return answer_on(workers, call, [work = std::move(work)](const Call& running) -> Result<Json> {
    return work(running, *SBX_TRY(running.runtime.checkpoints().store_of(tenant_of(running))));
  });
}

Status quick_call(const Call& call, Fields& arguments, StoreWork work) {
  return with_store(call.runtime.workers(), call, arguments, std::move(work));
}

Status long_call(const Call& call, Fields& arguments, StoreWork work) {
  return with_store(call.runtime.long_workers(), call, arguments, std::move(work));
}

// ---- On a sandbox ------------------------------------------------------------------------------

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
      sandbox.trees.front().borrowed ? std::nullopt : sandbox.options.furnishing.limits.disk;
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
  ForkInWaiting(link::Loop& on, std::function<void(Status)> next)
      : loop(on), proceed(std::move(next)) {}
  ~ForkInWaiting() {
    if (proceed) loop.post([next = std::move(proceed)] { next(link::cancelled_error()); });
  }
  link::Loop& loop;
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

// ---- On the runtime ----------------------------------------------------------------------------

Status list_checkpoints(const Call& call, Fields& arguments) {
  return quick_call(call, arguments, [](const Call&, store::Store& store) -> Result<Json> {
    const auto checkpoints = SBX_TRY(store.list());
    Json list = Json::array();
    for (const auto& checkpoint : checkpoints) list.push_back(describe_checkpoint(checkpoint));
    return list;
  });
}

Status get_checkpoint(const Call& call, Fields& arguments) {
  const std::string id = required_text(arguments, "id");
  return quick_call(call, arguments, [id](const Call&, store::Store& store) -> Result<Json> {
    return describe_checkpoint(SBX_TRY(store.get(id)));
  });
}

Status delete_checkpoint(const Call& call, Fields& arguments) {
  const std::string id = required_text(arguments, "id");
  return quick_call(call, arguments, [id](const Call&, store::Store& store) -> Result<Json> {
    SBX_TRY(store.remove(id));
    return Json();
  });
}

Status diff_checkpoints(const Call& call, Fields& arguments) {
  const std::string a = required_text(arguments, "a");
  const std::string b = required_text(arguments, "b");
  return long_call(call, arguments,
                   [a, b](const Call& running, store::Store& store) -> Result<Json> {
                     return describe_changes(SBX_TRY(store.diff(a, b, job_for(running, "diff"))));
                   });
}

// Beside the target first, so that a failure leaves an earlier file of that name whole.
Status write_bundle(const Call& call, store::Store& store, const std::string& id,
                    std::string path) {
  if (auto real = real_path("path", path)) path = real.take();
  if (path.starts_with("~/")) path = SBX_TRY(real_path("home", "~")) + path.substr(1);
  if (struct stat status{}; ::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    return invalid("path " + quote(path) + " is not a regular file");
  }
  const std::string draft = path.substr(0, path.rfind('/') + 1) + ".sbx-" + SBX_TRY(random_hex(8));
  const auto file = open_at(AT_FDCWD, draft, O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (!file) return host_path_error("path", path, file.error().number);
  Status written = store.export_to(id, file->get(), job_for(call, "export"));
  if (written) written = check(::fsync(file->get()), "sync", path);
  if (written) written = check(::rename(draft.c_str(), path.c_str()), "write", path);
  if (!written) ::unlink(draft.c_str());
  return written;
}

Status export_checkpoint(const Call& call, Fields& arguments) {
  SBX_TRY(call.runtime.gate().admit(call, control::Scope::Host));
  const std::string id = required_text(arguments, "id");
  const std::string path = required_text(arguments, "path");
  return long_call(call, arguments,
                   [id, path](const Call& running, store::Store& store) -> Result<Json> {
                     SBX_TRY(write_bundle(running, store, id, path));
                     return Json();
                   });
}

Status import_checkpoint(const Call& call, Fields& arguments) {
  SBX_TRY(call.runtime.gate().admit(call, control::Scope::Host));
  const std::string path = required_text(arguments, "path");
  return long_call(
      call, arguments, [path](const Call& running, store::Store& store) -> Result<Json> {
        const auto file =
            open_at(AT_FDCWD, SBX_TRY(real_path("bundle", path)), O_RDONLY | O_NONBLOCK | O_NOCTTY);
        if (!file) return host_path_error("bundle", path, file.error().number);
        const auto imported = store.import_from(file->get(), tenant_of(running).settings()->storage,
                                                job_for(running, "import"));
        if (!imported) return imported.error().within("bundle " + quote(path));
        return describe_checkpoint(*imported);
      });
}

Status verify_checkpoints(const Call& call, Fields& arguments) {
  return long_call(call, arguments, [](const Call& running, store::Store& store) -> Result<Json> {
    return Json(SBX_TRY(store.verify(job_for(running, "verify"))));
  });
}

Status collect_checkpoints(const Call& call, Fields& arguments) {
  return long_call(call, arguments, [](const Call& running, store::Store& store) -> Result<Json> {
    return Json(SBX_TRY(store.collect(job_for(running, "gc"))));
  });
}

Status list_workspaces(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  return answer_on(call.runtime.workers(), call, [](const Call& running) -> Result<Json> {
    const auto rows =
        SBX_TRY(running.runtime.checkpoints().workspaces_of(tenant_of(running)).list());
    Json list = Json::array();
    for (const auto& row : rows) {
      list.push_back({{"name", row.name}, {"created", row.created}, {"busy", row.busy}});
    }
    return list;
  });
}

Status delete_workspace(const Call& call, Fields& arguments) {
  const std::string name = required_text(arguments, "name");
  SBX_TRY(arguments.finish());
  return answer_on(call.runtime.long_workers(), call, [name](const Call& running) -> Result<Json> {
    const auto workspace =
        SBX_TRY(running.runtime.checkpoints().workspaces_of(tenant_of(running)).take(name));
    if (!workspace->exists()) return Error{Code::NotFound, "there is no workspace " + quote(name)};
    SBX_TRY(workspace->remove());
    return Json();
  });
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
      {On::Runtime, {"checkpoints.list", kScope}, list_checkpoints},
      {On::Runtime, {"checkpoints.get", kScope}, get_checkpoint},
      {On::Runtime, {"checkpoints.delete", kScope}, delete_checkpoint},
      {On::Runtime, {"checkpoints.diff", kScope}, diff_checkpoints},
      {On::Runtime, {"checkpoints.export", kScope}, export_checkpoint},
      {On::Runtime, {"checkpoints.import", kScope}, import_checkpoint},
      {On::Runtime, {"checkpoints.verify", kScope}, verify_checkpoints},
      {On::Runtime, {"checkpoints.gc", kScope}, collect_checkpoints},
      {On::Runtime, {"workspaces.list", control::Scope::Files}, list_workspaces},
      {On::Runtime, {"workspaces.delete", control::Scope::Files}, delete_workspace},
  };
}

}  // namespace sbx::runtime
