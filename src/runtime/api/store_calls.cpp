#include "runtime/api/store_calls.hpp"

#include "base/text.hpp"
#include "base/whole_file.hpp"
#include "runtime/gate.hpp"
#include "runtime/runtime.hpp"
#include "volumes/host_paths.hpp"

namespace sbx::runtime {
namespace {

// `work` gives the answer, or returns an error.
Status run_in_turn(loop::Workers& workers, const Call& call, std::function<Status()> work) {
  const auto run = [call, work = std::move(work)] {
    return call.abandoned() ? loop::cancelled_error() : work();
  };
  if (call.sandbox) {
    call.sandbox->submit(call.reply, Turn::Exclusive, workers, run);
    return {};
  }
  return workers.post(
      [call, run] {
        if (const Status done = run(); !done) {
          call.reply.fail(call.runtime.closing() ? runtime_closed() : done.error());
        }
      },
      call.turn());
}

Status with_store(loop::Workers& workers, const Call& call, Fields& arguments, StoreWork work) {
  SBX_TRY(arguments.finish());
  return answer_on(workers, call, [work = std::move(work)](const Call& running) -> Result<Json> {
    return work(running, *SBX_TRY(running.runtime.checkpoints().store_of(tenant_of(running))));
  });
}

}  // namespace

store::Job job_for(const Call& call, const char* phase) {
  return instance::job_for(call.reply, [&call] { return call.abandoned(); }, phase);
}

// A host directory is reached with the runtime's rights, which may be more than the sandbox's.
Status admit_to_host_directory(const Call& call) {
  if (!call.sandbox->volumes().directories().workspace.borrowed) return {};
  return call.runtime.gate().admit(call, control::Scope::Host);
}

const control::Tenant& tenant_of(const Call& call) {
  return (call.sandbox ? call.sandbox->owner() : call.caller)->tenant();
}

Status answer_on(loop::Workers& workers, const Call& call,
                 std::function<Result<Json>(const Call&)> work) {
  return run_in_turn(workers, call, [call, work = std::move(work)]() -> Status {
    call.answer(SBX_TRY(work(call)));
    return {};
  });
}

Status quick_call(const Call& call, Fields& arguments, StoreWork work) {
  return with_store(call.runtime.workers(), call, arguments, std::move(work));
}

Status long_call(const Call& call, Fields& arguments, StoreWork work) {
  return with_store(call.runtime.long_workers(), call, arguments, std::move(work));
}

Status long_call_for_data(const Call& call, Fields& arguments,
                          std::function<Result<std::string>(const Call&, store::Store&)> work) {
  SBX_TRY(arguments.finish());
  return run_in_turn(call.runtime.long_workers(), call, [call, work = std::move(work)]() -> Status {
    const auto store = SBX_TRY(call.runtime.checkpoints().store_of(tenant_of(call)));
    call.reply.done({.data = SBX_TRY(work(call, *store))});
    return {};
  });
}

Status write_host_file(std::string path, const std::function<Status(int fd)>& write) {
  if (auto real = volumes::real_path("path", path)) path = real.take();
  if (path.starts_with("~/")) path = SBX_TRY(volumes::real_path("home", "~")) + path.substr(1);
  if (struct stat status{}; ::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    return invalid("path " + quote(path) + " is not a regular file");
  }
  const std::size_t name = path.rfind('/') + 1;
  const auto dir = open_at(AT_FDCWD, path.substr(0, name) + ".", O_PATH | O_DIRECTORY);
  if (!dir) return volumes::host_path_error("path", path, dir.error().number);
  bool made = false;
  Status written = write_whole_file(dir->get(), path.substr(name), 0600, [&](int fd) -> Status {
    made = true;
    SBX_TRY(write(fd));
    return check(::fsync(fd), "sync", path);
  });
  if (written || made) return written;
  return volumes::host_path_error("path", path, written.error().number);
}

Json describe_image(const image::Image& image) {
  const Result<Json> config = parse_json(image.config);
  return {{"name", image.name},
          {"id", image.id},
          {"digest", image.digest},
          {"size", image.size},
          {"created", image.created},
          {"env", image.env},
          {"workdir", image.workdir},
          {"user", image.user},
          {"entrypoint", image.entrypoint},
          {"cmd", image.cmd},
          {"config", config ? *config : Json::object()},
          {"comment", image.comment}};
}

Json describe_checkpoint(const store::Checkpoint& checkpoint) {
  return {{"id", checkpoint.id},
          {"digest", checkpoint.digest},
          {"label", checkpoint.label ? json_from_bytes(*checkpoint.label) : Json()},
          {"created", checkpoint.created},
          {"files", checkpoint.files},
          {"size", checkpoint.size},
          {"bytes_added", checkpoint.bytes_added},
          {"image_id", checkpoint.image_id.empty() ? Json() : Json(checkpoint.image_id)}};
}

Json describe_change(const Change& change) {
  static constexpr std::array kKinds{"added", "modified", "deleted"};
  return {{"path", json_from_bytes(change.path)},
          {"kind", kKinds.at(static_cast<std::size_t>(change.kind))}};
}

Json describe_changes(const std::vector<Change>& changes) {
  Json list = Json::array();
  for (const Change& change : changes) list.push_back(describe_change(change));
  return list;
}

}  // namespace sbx::runtime
