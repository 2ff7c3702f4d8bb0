// The checkpoints that a tenant has stored.
#include <algorithm>
#include <climits>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "instance/images.hpp"
#include "instance/roots.hpp"
#include "runtime/api/methods.hpp"
#include "runtime/api/store_calls.hpp"
#include "runtime/gate.hpp"
#include "runtime/runtime.hpp"
#include "volumes/host_paths.hpp"

namespace sbx::runtime {
namespace {

// Whoever may use a pool may use its image.
Result<volumes::ImageStack> stack_for(const Call& call, const store::ImageRef& image,
                                      const store::Job& job) {
  instance::Roots& roots = *call.runtime.services().roots;
  auto pools = call.runtime.pools();
  std::erase_if(pools, [&](const auto& pool) {
    return !Gate::may_use_pool(*call.caller, pool->config.name);
  });
  const auto has_it = [&](const auto& pool) {
    return pool->found_image && pool->image && pool->image->stack.image->image.id == image.id;
  };
  if (const auto pool = std::ranges::find_if(pools, has_it); pool != pools.end())
    return (*pool)->image->stack;
  auto stack = roots.stack_of(*call.caller, image, job);
  if (stack || stack.error().code == Code::Cancelled) return stack;
  // It may be that of a pool which nobody has used since the runtime opened.
  for (const auto& pool : pools) {
    if (roots.of_pool(*pool, job) && has_it(pool)) return pool->image->stack;
  }
  return stack;
}

// What a call that has no sandbox needs in order to read a checkpoint.
struct Surroundings {
  store::Outline outline;
  std::string workdir;  // as a claim with it would have, unless it has a workspace
  store::ImageAt image = {};
};

// Runs `read`, with power over the files of the checkpoint's image, if it has one.
template <class T>
Result<T> read_with_image(const Call& call, store::Store& store, const std::string& id,
                          const store::Job& job,
                          const std::function<Result<T>(const Surroundings&)>& read) {
  Surroundings around{SBX_TRY(store.outline(id, job)), isolation::kWorkspace};
  if (around.outline.image.id.empty()) return read(around);
  link::Launcher& launcher = call.runtime.launcher();
  const volumes::ImageStack stack = SBX_TRY(stack_for(call, around.outline.image, job));
  const Fd view = SBX_TRY(launcher.mount_layers(stack.base()));
  around.image = {view.get(), launcher.images().ids};
  if (const std::string& own = stack.image->image.workdir; !own.empty())
    around.workdir = normal_path(own);
  T found;
  SBX_TRY(launcher.as_owner([&]() -> Status {
    found = SBX_TRY(read(around));
    return {};
  }));
  return found;
}

Result<std::string> absolute_in(const Surroundings& around, const std::string& path) {
  if (path.starts_with('/')) return path;
  const bool from_home = starts_at_home(path);
  const auto tree = around.outline.paths.find(from_home ? store::kHome : store::kWorkspace);
  const bool has_tree = tree != around.outline.paths.end();
  if (!from_home) return (has_tree ? tree->second : around.workdir) + "/" + path;
  if (!has_tree) return invalid(quote(path) + ": in an image, give the home's absolute path");
  return tree->second + path.substr(1);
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
  return long_call(
      call, arguments, [a, b](const Call& running, store::Store& store) -> Result<Json> {
        const store::Job job = job_for(running, "diff");
        const auto compare = [&](const Surroundings& around) {
          return store.diff(a, b, job, around.image);
        };
        return describe_changes(
            SBX_TRY(read_with_image<std::vector<Change>>(running, store, a, job, compare)));
      });
}

Status patch_checkpoints(const Call& call, Fields& arguments) {
  SBX_TRY(call.runtime.gate().admit(call, control::Scope::Files));
  const std::string a = required_text(arguments, "a");
  const std::string b = required_text(arguments, "b");
  std::vector<std::string> exclude;
  arguments.texts("exclude", exclude);
  std::string workdir;
  if (arguments.text("workdir", workdir) &&
      (!workdir.starts_with('/') || workdir.size() >= PATH_MAX))
    arguments.fail("workdir", "must be an absolute path");
  return long_call_for_data(
      call, arguments, [=](const Call& running, store::Store& store) -> Result<std::string> {
        SBX_TRY(store::check_patches());
        const store::Job job = job_for(running, "patch");
        const auto gather = [&](const Surroundings& around) {
          return store.changed_files(a, b, {workdir.empty() ? around.workdir : workdir, exclude},
                                     job, around.image);
        };
        return store::write_patch(SBX_TRY(read_with_image<std::vector<store::FileChange>>(
                                      running, store, a, job, gather)),
                                  job);
      });
}

Status read_checkpoint(const Call& call, Fields& arguments) {
  SBX_TRY(call.runtime.gate().admit(call, control::Scope::Files));
  const std::string id = required_text(arguments, "id");
  const std::string path = required_text(arguments, "path");
  if (path.size() >= PATH_MAX) arguments.fail("path", "is too long");
  return long_call_for_data(call, arguments, [id, path](const Call& running, store::Store& store) {
    const store::Job job = job_for(running, "read");
    const auto read = [&](const Surroundings& around) -> Result<std::string> {
      return store.read(id, SBX_TRY(absolute_in(around, path)), job, around.image);
    };
    return read_with_image<std::string>(running, store, id, job, read);
  });
}

Status export_checkpoint(const Call& call, Fields& arguments) {
  SBX_TRY(call.runtime.gate().admit(call, control::Scope::Host));
  const std::string id = required_text(arguments, "id");
  const std::string path = required_text(arguments, "path");
  return long_call(
      call, arguments, [id, path](const Call& running, store::Store& store) -> Result<Json> {
        SBX_TRY(write_host_file(
            path, [&](int fd) { return store.export_to(id, fd, job_for(running, "export")); }));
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
        const auto quota =
            SBX_TRY(running.runtime.services().images->checkpoint_quota(tenant_of(running)));
        const auto imported = store.import_from(file->get(), quota, job_for(running, "import"));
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
    running.runtime.services().layers->drop_recent();
    return Json(SBX_TRY(store.collect(job_for(running, "gc"))));
  });
}

}  // namespace sbx::runtime
