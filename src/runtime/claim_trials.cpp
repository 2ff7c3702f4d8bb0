#include "runtime/claim_trials.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "runtime/api/commands.hpp"
#include "runtime/api/sandboxes.hpp"
#include "runtime/operations.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

constexpr double kTrialPatience = 120;

// Calls a runtime as its operator, and waits for each answer.
class Trier {
 public:
  using Box = std::shared_ptr<Sandbox>;

  static Result<Trier> open(const config::Config& hosts, const std::string& state) {
    config::Config config =
        SBX_TRY(config::read_config(R"({"pools": {"default": {"min": 0, "max": 0}}})", nullptr));
    std::ranges::copy_if(hosts.require, std::back_inserter(config.require),
                         [](const std::string& name) { return name == "separate_user"; });
    config.helper_path = hosts.helper_path;
    config.cgroup_parent = hosts.cgroup_parent;
    config.disk_floor = hosts.disk_floor;
    config.network = hosts.network;
    // With this it counts as used, and so may lie wherever the real one does.
    SBX_TRY(make_directories(AT_FDCWD, state + "/scratch", 0700));
    Trier self;
    self.runtime_ = SBX_TRY(Runtime::open(state.c_str(), std::move(config)));
    self.caller_ = SBX_TRY(self.runtime_->authenticate(nullptr));
    return self;
  }

  // Also has it run `script`, on a host that has a shell.
  Result<Box> claim(const Json& options, const char* script = ":") {
    const loop::Event claimed = SBX_TRY(await(operations::kClaim, nullptr, [&](const Call& call) {
      return claim_sandbox(call, options);
    }));
    claimed.delivery->unwanted = {};
    Box box = std::static_pointer_cast<Sandbox>(claimed.delivery->object);
    if (::access("/bin/sh", X_OK) != 0) return box;
    const loop::Event ran = SBX_TRY(await(operations::kRun, box, [&](const Call& call) {
      return run_command(call, {.argv = {"/bin/sh", "-c", script}, .max_output = 1024});
    }));
    if (ran.outcome->ending.exit_code == 0) return box;
    return Error{Code::System, "a command failed: " + std::string(trim(ran.outcome->err.data))};
  }

  Result<Json> call(const Box& box, std::string_view name, const Json& arguments = {}) {
    const Method* method = SBX_TRY(find_method(Method::On::Sandbox, name));
    const loop::Event done = SBX_TRY(await(method->operation, box, [&](const Call& call) {
      return call_method(*method, call, arguments);
    }));
    return done.json.empty() ? Result<Json>(Json()) : parse_json(done.json);
  }

 private:
  Result<loop::Event> await(const Operation& operation, const Box& box,
                            const std::function<Status(const Call&)>& start) {
    const auto started = SBX_TRY(runtime_->enter(caller_, operation, box, start));
    for (;;) {
      loop::Event event = SBX_TRY(started->next(kTrialPatience));
      if (event.error) return *event.error;
      if (event.kind == loop::Event::Kind::Done) return event;
    }
  }

  std::shared_ptr<Runtime> runtime_;
  control::Caller caller_;
};

Status try_commands(Trier& trier, const std::string& /*directory*/) {
  SBX_TRY(trier.claim(Json::object()));
  return {};
}

Status try_limits(Trier& trier, const std::string& /*directory*/) {
  const auto box =
      SBX_TRY(trier.claim({{"memory", "64M"}, {"cpus", 1}, {"processes", 32}, {"disk", "64M"}}));
  for (const char* method : {"usage", "pause", "resume"}) SBX_TRY(trier.call(box, method));
  return {};
}

Status try_mounts(Trier& trier, const std::string& directory) {
  const std::string project = directory + "/project";
  SBX_TRY(make_directories(AT_FDCWD, project));
  const Json mount{{"source", project}, {"target", "/shown"}};
  SBX_TRY(trier.claim({{"directory", project}, {"mounts", Json::array({mount})}},
                      "echo >written && test -e /shown/written"));
  return {};
}

Status try_checkpoints(Trier& trier, const std::string& /*directory*/) {
  const auto box = SBX_TRY(trier.claim({{"workspace", "trial"}}, "echo >saved"));
  const Json from{{"checkpoint", SBX_TRY(trier.call(box, "checkpoint")).at("id")}};
  SBX_TRY(trier.call(box, "restore", from));
  SBX_TRY(trier.claim(from, "test -e saved"));
  return {};
}

// Nothing is looked up or dialled.
Status try_network(Trier& trier, const std::string& /*directory*/) {
  const auto box =
      SBX_TRY(trier.claim(Json::parse(R"({"allow": ["trial.invalid"], "host_ports": [9],
      "secrets": {"TRIAL": {"value": "none", "hosts": ["trial.invalid"]}}})")));
  SBX_TRY(trier.call(box, "expose", {{"port", 9}}));
  return {};
}

}  // namespace

Json try_claims(const config::Config& config, const std::string& directory) {
  auto trier = Trier::open(config, directory + "/state");
  Json report;
  for (const auto& [name, trial] : {std::pair{"commands", &try_commands},
                                    {"limits", &try_limits},
                                    {"mounts", &try_mounts},
                                    {"checkpoints", &try_checkpoints},
                                    {"network", &try_network}}) {
    const Status tried = trier ? trial(*trier, directory) : trier.error();
    report[name] = {{"ok", static_cast<bool>(tried)},
                    {"detail", tried ? Json() : Json(to_utf8(tried.error().message))}};
  }
  return report;
}

}  // namespace sbx::runtime
