#include "runtime/doctor.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "isolation/filter.hpp"
#include "runtime/claim_trials.hpp"
#include "runtime/cures.hpp"
#include "runtime/image_trial.hpp"
#include "volumes/host_etc.hpp"
#include "volumes/own_files.hpp"
#include "volumes/state_place.hpp"

namespace sbx::runtime {
namespace {

constexpr const char* kCgroupCure =
    "give the runtime an empty delegated cgroup v2: log in through systemd (or `loginctl "
    "enable-linger`) "
    "with Delegate=cpu memory pids on user@.service, or set `cgroup_parent`";

// A launcher, or else why there is none. Only a fault of the host's set-up has a cure.
struct Trial {
  Result<std::unique_ptr<link::Launcher>> launcher;
  std::string cure;
};

Trial try_helper(const std::string& path, const config::Config& config,
                 const link::Identity& identity) {
  auto launcher = [&]() -> Result<std::unique_ptr<link::Launcher>> {
    return link::Launcher::start(
        {.helper_path = path,
         .cgroup_parent = config.cgroup_parent,
         .common_filter = SBX_TRY(isolation::compile_common_filter()),
         .sandbox_filter = SBX_TRY(isolation::compile_sandbox_filter(false)),
         .switches = config.switches,
         .identity = identity});
  }();
  if (!launcher) {
    const Error& failure = launcher.error();
    const int number = failure.number;
    if (number == EMFILE || number == ENFILE || number == ENOMEM || number == EAGAIN)
      return {failure};
    return {Error{Code::Unsupported, "this host cannot make a sandbox: " + failure.message, number,
                  failure.step},
            cure_for(failure, identity.privileged)};
  }
  // Whoever names a cgroup is counting on it.
  const std::string& problem = (*launcher)->abilities().cgroup_problem;
  if (config.cgroup_parent.empty() || problem.empty()) return {std::move(launcher)};
  return {Error{Code::Unsupported, "cgroup_parent cannot be used: " + problem, 0, "cgroup"},
          kCgroupCure};
}

Error with_cure(Error error, const std::string& cure) {
  error.message += ". Cure: " + cure;
  return error;
}

// Some hosts run no program from memory, and on Ubuntu 24.04 only one that has an AppArmor profile,
// and so a path, may use a user namespace. There an installed copy is used without being named.
Trial try_launcher(const config::Config& config, const link::Identity& identity) {
  Trial trial = try_helper(config.helper_path, config, identity);
  for (const char* installed :
       {"/usr/local/libexec/statesandbox-helper", "/usr/libexec/statesandbox-helper"}) {
    if (trial.cure.empty() || !config.helper_path.empty() || !link::is_own_helper(installed))
      continue;
    return try_helper(installed, config, identity);
  }
  return trial;
}

Json report_state(const Result<volumes::StatePlace>& place) {
  if (!place) return {{"ok", false}, {"path", nullptr}, {"detail", place.error().message}};
  Json detail;
  if (!place->passed_over.empty()) {
    detail = "other machines may share " + quote(place->passed_over) +
             ". Some systems clear old files from /var/tmp, so set STATESANDBOX_HOME to a lasting "
             "directory on a local disk";
  } else if (place->may_be_shared) {
    detail = "it is on " + place->file_system + ", so only one machine at a time may use it";
  }
  return {{"ok", true}, {"path", to_utf8(place->path)}, {"detail", detail}};
}

Json layer(const char* state, const std::string& detail, const std::string& cure = {}) {
  return {{"state", state}, {"detail", detail}, {"cure", cure.empty() ? Json() : Json(cure)}};
}

}  // namespace

Result<link::Identity> identity_for(const config::Config& config) {
  return link::choose_identity(std::ranges::count(config.require, "separate_user") != 0);
}

Result<std::unique_ptr<link::Launcher>> start_launcher(const config::Config& config,
                                                       const link::Identity& identity) {
  Trial trial = try_launcher(config, identity);
  if (trial.cure.empty()) return std::move(trial.launcher);
  return with_cure(trial.launcher.error(), trial.cure);
}

namespace {

Json report_layers(const wire::Hello::Reply& abilities) {
  const auto controlled = [&](const char* controller, const std::string& file,
                              const char* fallback) {
    if (std::ranges::count(abilities.controllers, controller) != 0)
      return layer("hard", file + " in " + abilities.cgroup);
    const std::string why =
        abilities.cgroup.empty() ? abilities.cgroup_problem : "its controller is not delegated";
    return layer("watched", std::string(fallback) + ", because " + why, kCgroupCure);
  };
  const Json layers{
      {"namespaces", layer("hard", "user, mount, pid, network, IPC, UTS and cgroup")},
      {"seccomp", layer("hard", "an allowlist of system calls")},
      {"landlock",
       abilities.landlock_abi > 0
           ? layer("hard", "ABI " + std::to_string(abilities.landlock_abi))
           : layer("off", abilities.landlock_problem + "; read-only mounts alone guard files",
                   "use Linux 5.19 or later, with landlock in the `lsm=` boot parameter")},
      {"memory", controlled("memory", "memory.max", "sampled every 20 ms")},
      {"cpu", controlled("cpu", "cpu.max", "held to whole processors by affinity")},
      {"processes", layer("hard", "RLIMIT_NPROC, which the kernel counts for each user namespace")},
      {"disk", layer("watched", "measured while commands run, and more often as it fills",
                     "put the state directory on a file system of its own, to bound all sandboxes "
                     "together")}};
  return layers;
}

// Which package database vouches for /etc, and which of its files were changed.
Result<Json> report_etc() {
  const volumes::HostEtc etc = SBX_TRY(volumes::read_host_etc(volumes::own_etc_files({}, 0)));
  Json withheld = Json::array();
  for (const std::string& path : etc.withheld) withheld.push_back(to_utf8(path));
  return Json{{"packages", etc.manager.empty() ? Json() : Json(etc.manager)},
              {"withheld", withheld}};
}

}  // namespace

Status require_layers(const wire::Hello::Reply& abilities, const link::Identity& identity,
                      const std::vector<std::string>& required) {
  const Json layers = required.empty() ? Json() : report_layers(abilities);
  for (const std::string& name : required) {
    if (name == "separate_user") {
      if (identity.uid != ::geteuid()) continue;
      return with_cure(
          {Code::Unsupported,
           "the configuration requires a separate user, and sandboxes would be this one", 0, name},
          "run as root, in no user namespace or one with more ids");
    }
    if (name == "users") {
      const auto [detail, cure] = problem_with_users(identity, abilities.first_id);
      if (cure.empty()) continue;
      return with_cure(
          {Code::Unsupported,
           "the configuration requires users to be real, and they are emulated: " + detail, 0,
           name},
          cure);
    }
    const auto text = [&](const char* key) { return layers.at(name).at(key).get<std::string>(); };
    if (text("state") == "hard") continue;
    const std::string problem = "the configuration requires " + name + " to be hard, and it is " +
                                text("state") + ": " + text("detail");
    return with_cure({Code::Unsupported, problem, 0, name}, text("cure"));
  }
  return {};
}

Result<Json> report_on(link::Launcher& launcher, const config::Config& config,
                       const char* state_dir, std::string place) {
  const auto state = volumes::StatePlace::choose(state_dir);
  if (place.empty()) place = state ? state->nearest : "/var/tmp";
  const std::string directory = place + "/.sbx-trial-" + SBX_TRY(random_hex(8));
  Json report{{"layers", report_layers(launcher.abilities())},
              {"etc", SBX_TRY(report_etc())},
              {"state", report_state(state)},
              {"claims", try_claims(config, directory)},
              {"images", report_images(launcher, launcher.identity(), directory + "/image")}};
  (void)launcher.remove_tree(directory);
  const uid_t outside = launcher.identity().uid;
  report["layers"]["namespaces"]["detail"].get_ref<std::string&>() +=
      outside == ::geteuid() ? "; outside them, a sandbox is this user"
                             : "; outside them, a sandbox is uid " + std::to_string(outside);
  const auto is_ok = [](const Json& part) { return part.at("ok") == true; };
  report["ok"] = state && std::ranges::all_of(report["claims"], is_ok) &&
                 require_layers(launcher.abilities(), launcher.identity(), config.require);
  return report;
}

Result<Json> examine_host(const char* state_dir, const config::Config& config) {
  const auto identity = identity_for(config);
  const auto [launcher, cure] =
      identity ? try_launcher(config, *identity) : Trial{identity.error()};
  if (launcher) return report_on(**launcher, config, state_dir, {});
  Json layers;
  for (const std::string& name : config::layer_names())
    layers[name] = layer("off", "not tried, since no sandbox could be made");
  const std::string& step = launcher.error().step;
  layers[step == "seccomp"  ? "seccomp"
         : step == "cgroup" ? "memory"
                            : "namespaces"] = layer("off", launcher.error().message, cure);
  const Json images{{"ok", false},
                    {"users", "emulated"},
                    {"detail", "not tried, since no sandbox could be made"},
                    {"cure", nullptr}};
  return Json{{"ok", false}, {"layers", layers}, {"images", images}};
}

}  // namespace sbx::runtime
