#include "runtime/doctor.hpp"

#include <algorithm>
#include <filesystem>

#include "base/text.hpp"
#include "isolation/filter.hpp"
#include "runtime/image_trial.hpp"
#include "volumes/host_etc.hpp"
#include "volumes/own_files.hpp"
#include "volumes/state.hpp"

namespace sbx::runtime {
namespace {

constexpr const char* kContainerCure =
    "in Docker or Podman, add `--security-opt seccomp=unconfined --security-opt "
    "apparmor=unconfined "
    "--security-opt systempaths=unconfined`, and either `--user` with an ordinary user or "
    "`--cap-add SYS_ADMIN`";
constexpr const char* kCgroupCure =
    "give the runtime an empty delegated cgroup v2: log in through systemd (or `loginctl "
    "enable-linger`) "
    "with Delegate=cpu memory pids on user@.service, or set `cgroup_parent`";

bool sysctl_is(const std::string& name, std::string_view value) {
  const auto text = read_file(AT_FDCWD, "/proc/sys/" + name);
  return text && trim(*text) == value;
}

// The kernel says only "not permitted", so the settings that are known to cause it are looked at.
std::string cure_for(const Error& failure, bool privileged) {
  if (failure.step == "exec") {
    return "this host does not run programs from memory (vm.memfd_noexec), or `helper_path` is "
           "wrong: "
           "set `helper_path` to the installed statesandbox-helper";
  }
  if (failure.step == "seccomp") return "the kernel needs CONFIG_SECCOMP_FILTER";
  if (failure.step == "helper")
    return "set `helper_path` to the statesandbox-helper of this version";
  if (sysctl_is("user/max_user_namespaces", "0"))
    return "set the sysctl user.max_user_namespaces above 0";
  if (!privileged && sysctl_is("kernel/unprivileged_userns_clone", "0")) {
    return "set the sysctl kernel.unprivileged_userns_clone to 1";
  }
  if (!privileged && sysctl_is("kernel/apparmor_restrict_unprivileged_userns", "1")) {
    return "AppArmor restricts user namespaces, as on Ubuntu 24.04: install statesandbox-helper as "
           "/usr/local/libexec/statesandbox-helper, and load the profile "
           "packaging/apparmor/statesandbox-helper "
           "with apparmor_parser";
  }
  if (failure.number == ENOSYS)
    return std::string("Linux 5.15 or later is needed; ") + kContainerCure;
  if (failure.message.starts_with("mount proc"))
    return std::string("parts of /proc are masked; ") + kContainerCure;
  return kContainerCure;
}

// On Ubuntu 24.04 only a program that has a profile may use a user namespace, and a profile needs a
// path. So a helper installed at that path is used without being named.
std::string choose_helper(const config::Config& config, bool privileged) {
  const char* installed = "/usr/local/libexec/statesandbox-helper";
  const bool needed = !privileged && sysctl_is("kernel/apparmor_restrict_unprivileged_userns", "1");
  return config.helper_path.empty() && needed && ::access(installed, X_OK) == 0
             ? installed
             : config.helper_path;
}

// A launcher, or else why there is none. Only a fault of the host's set-up has a cure.
struct Trial {
  Result<std::unique_ptr<link::Launcher>> launcher;
  std::string cure;
};

Trial try_launcher(const config::Config& config, const link::Identity& identity) {
  auto launcher = [&]() -> Result<std::unique_ptr<link::Launcher>> {
    return link::Launcher::start(
        {.helper_path = choose_helper(config, identity.privileged),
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

// The state directory, or the nearest one above it that exists.
std::string nearest_to_state(const char* given) {
  const auto located = volumes::State::locate(given);
  std::error_code ignored;
  auto path = std::filesystem::weakly_canonical(
      std::filesystem::absolute(located ? *located : "/tmp", ignored), ignored);
  while (path.has_relative_path() && !std::filesystem::is_directory(path, ignored))
    path = path.parent_path();
  return path;
}

Json layer(const char* state, const std::string& detail, const std::string& cure = {}) {
  return {{"state", state}, {"detail", detail}, {"cure", cure.empty() ? Json() : Json(cure)}};
}

}  // namespace

Result<std::unique_ptr<link::Launcher>> start_launcher(const config::Config& config,
                                                       const link::Identity& identity) {
  Trial trial = try_launcher(config, identity);
  if (trial.cure.empty()) return std::move(trial.launcher);
  return with_cure(trial.launcher.error(), trial.cure);
}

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
  return {{"ok", true}, {"layers", layers}};
}

Result<Json> report_etc() {
  const volumes::HostEtc etc = SBX_TRY(volumes::read_host_etc(volumes::own_etc_files({}, 0)));
  Json withheld = Json::array();
  for (const std::string& path : etc.withheld) withheld.push_back(to_utf8(path));
  return Json{{"packages", etc.manager.empty() ? Json() : Json(etc.manager)},
              {"withheld", withheld}};
}

Status require_layers(const wire::Hello::Reply& abilities, const link::Identity& identity,
                      const std::vector<std::string>& required) {
  const Json layers = required.empty() ? Json() : report_layers(abilities).at("layers");
  for (const std::string& name : required) {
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

Result<Json> examine_host(const char* state_dir, const config::Config& config) {
  const auto identity = link::choose_identity();
  const auto [launcher, cure] =
      identity ? try_launcher(config, *identity) : Trial{identity.error()};
  if (launcher) {
    Json report = report_layers((*launcher)->abilities());
    report["ok"] =
        static_cast<bool>(require_layers((*launcher)->abilities(), *identity, config.require));
    report["images"] = report_images(**launcher, *identity, nearest_to_state(state_dir));
    report["etc"] = SBX_TRY(report_etc());
    return report;
  }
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
