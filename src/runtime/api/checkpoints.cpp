// The checkpoints that a tenant has stored.
#include <cstdio>

#include "base/text.hpp"
#include "runtime/api/methods.hpp"
#include "runtime/api/store_calls.hpp"
#include "runtime/gate.hpp"
#include "runtime/runtime.hpp"
#include "volumes/host_paths.hpp"

namespace sbx::runtime {
namespace {

// Beside the target first, so that a failure leaves an earlier file of that name whole.
Status write_bundle(const Call& call, store::Store& store, const std::string& id,
                    std::string path) {
  if (auto real = volumes::real_path("path", path)) path = real.take();
  if (path.starts_with("~/")) path = SBX_TRY(volumes::real_path("home", "~")) + path.substr(1);
  if (struct stat status{}; ::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    return invalid("path " + quote(path) + " is not a regular file");
  }
  const std::string draft = path.substr(0, path.rfind('/') + 1) + ".sbx-" + SBX_TRY(random_hex(8));
  const auto file = open_at(AT_FDCWD, draft, O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (!file) return volumes::host_path_error("path", path, file.error().number);
  Status written = store.export_to(id, file->get(), job_for(call, "export"));
  if (written) written = check(::fsync(file->get()), "sync", path);
  if (written) written = check(::rename(draft.c_str(), path.c_str()), "write", path);
  if (!written) ::unlink(draft.c_str());
  return written;
}

}  // namespace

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
        const auto file = open_at(AT_FDCWD, SBX_TRY(volumes::real_path("bundle", path)),
                                  O_RDONLY | O_NONBLOCK | O_NOCTTY);
        if (!file) return volumes::host_path_error("bundle", path, file.error().number);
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

}  // namespace sbx::runtime
