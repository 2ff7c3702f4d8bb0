// The images that a tenant can see.
#include "instance/images.hpp"

#include "runtime/api/methods.hpp"
#include "runtime/api/store_calls.hpp"
#include "runtime/gate.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

using instance::Images;
using ImageWork = std::function<Result<Json>(const Call&, Images&)>;

Status with_images(loop::Workers& workers, const Call& call, ImageWork work) {
  return answer_on(workers, call, [work = std::move(work)](const Call& running) {
    return work(running, *running.runtime.services().images);
  });
}

Status long_image_call(const Call& call, ImageWork work) {
  return with_images(call.runtime.services().image_workers, call, std::move(work));
}

// The last argument to be read.
Result<image::Reference> finish_with_name(Fields& arguments, bool tagged = false) {
  const std::string name = required_text(arguments, "name");
  SBX_TRY(arguments.finish());
  return tagged ? image::Reference::parse_tagged(name) : image::Reference::parse(name);
}

// Not through Fields, whose errors show what they found.
Result<std::optional<image::Credentials>> read_auth(const Json* auth) {
  if (auth == nullptr || auth->is_null()) return std::optional<image::Credentials>();
  image::Credentials given{image::text_member(*auth, "username"),
                           image::text_member(*auth, "password")};
  if (auth->size() != 2 || given.username.empty() ||
      !image::member(*auth, "password").is_string()) {
    return invalid("auth: expected a username and a password, both text");
  }
  given.source = "the credentials given as `auth`";
  return std::optional(std::move(given));
}

}  // namespace

Status pull_image(const Call& call, Fields& arguments) {
  const auto auth = SBX_TRY(read_auth(arguments.raw("auth")));
  const image::Reference name = SBX_TRY(finish_with_name(arguments));
  return long_image_call(call, [name, auth](const Call& running, Images& images) -> Result<Json> {
    return describe_image(
        SBX_TRY(images.pull(*running.caller, name, auth, job_for(running, "pull"))));
  });
}

Status import_image(const Call& call, Fields& arguments) {
  SBX_TRY(call.runtime.gate().admit(call, control::Scope::Host));
  const std::string path = required_text(arguments, "path");
  const image::Reference name = SBX_TRY(finish_with_name(arguments, true));
  return long_image_call(call, [name, path](const Call& running, Images& images) -> Result<Json> {
    return describe_image(
        SBX_TRY(images.import_from(tenant_of(running), name, path, job_for(running, "import"))));
  });
}

Status create_image(const Call& call, Fields& arguments) {
  const image::Reference name = SBX_TRY(finish_with_name(arguments, true));
  return long_image_call(call, [name](const Call& running, Images& images) -> Result<Json> {
    return describe_image(
        SBX_TRY(images.create(tenant_of(running), name, job_for(running, "create"))));
  });
}

Status list_images(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  return with_images(call.runtime.workers(), call,
                     [](const Call& running, Images& images) -> Result<Json> {
                       const auto found = SBX_TRY(images.list(tenant_of(running)));
                       Json list = Json::array();
                       for (const image::Image& each : found) list.push_back(describe_image(each));
                       return list;
                     });
}

Status get_image(const Call& call, Fields& arguments) {
  const image::Reference name = SBX_TRY(finish_with_name(arguments));
  return with_images(
      call.runtime.workers(), call, [name](const Call& running, Images& images) -> Result<Json> {
        const auto record = SBX_TRY(images.get({*running.caller, running.operation.name}, name));
        return describe_image(SBX_TRY(images.store().describe(record)));
      });
}

Status export_image(const Call& call, Fields& arguments) {
  SBX_TRY(call.runtime.gate().admit(call, control::Scope::Host));
  const std::string path = required_text(arguments, "path");
  const image::Reference name = SBX_TRY(finish_with_name(arguments));
  return long_image_call(call, [name, path](const Call& running, Images& images) -> Result<Json> {
    const auto record = SBX_TRY(images.get({*running.caller, running.operation.name}, name));
    SBX_TRY(write_host_file(path, [&](int fd) {
      return images.store().export_to(record, fd, job_for(running, "export"));
    }));
    return Json();
  });
}

Status delete_image(const Call& call, Fields& arguments) {
  const image::Reference name = SBX_TRY(finish_with_name(arguments));
  return long_image_call(call, [name](const Call& running, Images& images) -> Result<Json> {
    SBX_TRY(images.store().remove(tenant_of(running).name(), name, job_for(running, "delete")));
    return Json();
  });
}

Status collect_images(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  return long_image_call(call, [](const Call& running, Images& images) -> Result<Json> {
    return Json(SBX_TRY(images.collect(*running.caller, job_for(running, "gc"))));
  });
}

}  // namespace sbx::runtime
