#include "runtime/api/sandboxes.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "runtime/api/methods.hpp"
#include "runtime/api/snapshots.hpp"
#include "runtime/api/store_calls.hpp"
#include "runtime/gate.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

Json describe_secrets(const net::Secrets& secrets) {
  Json described = Json::object();
  for (const auto& [name, secret] : secrets.by_name()) {
    described[name] = {{"hosts", secret.hosts},
                       {"header", secret.header.empty() ? Json() : Json(secret.header)}};
  }
  return described;
}

Json describe_options(const Sandbox& sandbox, const config::ClaimOptions& options) {
  const auto or_null = [](const auto& limit) { return limit ? Json(*limit) : Json(); };
  const auto given = [&](const char* key) {
    return options.given.contains(key) && options.given[key].is_array() ? options.given[key]
                                                                        : Json::array();
  };
  Json targets = Json::array();
  for (const config::SandboxSettings* source : std::array<const config::SandboxSettings*, 2>{
           &sandbox.pool().config.settings, &options.settings}) {
    for (const isolation::Mount& mount : source->mounts)
      targets.push_back({{"target", to_utf8(mount.target)}, {"writable", mount.writable}});
  }
  const limits::Limits& limits = options.settings.limits;
  const image::Image* image = sandbox.volumes().image();
  return {{"workdir", to_utf8(options.settings.workdir)},
          {"image", image != nullptr ? Json(image->name) : Json()},
          {"user", image != nullptr ? to_utf8(sandbox.volumes().start().user) : "agent"},
          {"in_host_directory", !options.directory.empty()},
          {"mounts", targets},
          {"allow", given("allow")},
          {"host_ports", given("host_ports")},
          {"secrets", describe_secrets(options.access.secrets)},
          {"idle_timeout", or_null(options.idle_timeout)},
          {"max_lifetime", or_null(options.max_lifetime)},
          {"memory", or_null(limits.memory)},
          {"cpus", or_null(limits.cpus)},
          {"processes", or_null(limits.processes)},
          {"disk", or_null(limits.disk)}};
}

Json describe(const Sandbox& sandbox) {
  const auto options = sandbox.options();
  return {{"id", sandbox.id()},
          {"warm", sandbox.warm()},
          {"pool", options->pool},
          {"tenant", sandbox.owner()->tenant().name()},
          {"metadata", options->metadata},
          {"paused", sandbox.paused()},
          {"created", sandbox.created()},
          {"warnings", sandbox.volumes().warnings()},
          {"options", describe_options(sandbox, *options)}};
}

bool includes(const Json& table, const Json& part) {
  for (const auto& item : part.items()) {
    const auto found = table.find(item.key());
    if (found == table.end() || *found != item.value()) return false;
  }
  return true;
}

Result<std::shared_ptr<instance::PoolTemplate>> choose_pool(const Call& call,
                                                            const config::ClaimOptions& options) {
  const std::string name =
      options.pool.empty() && options.pool_labels.empty() ? "default" : options.pool;
  std::vector<std::shared_ptr<instance::PoolTemplate>> fitting = call.runtime.pools();
  std::erase_if(fitting, [&](const auto& each) {
    const auto has = [&](const std::string& label) {
      return std::ranges::count(each->config.labels, label) != 0;
    };
    return (!name.empty() && each->config.name != name) ||
           !std::ranges::all_of(options.pool_labels, has);
  });
  if (fitting.empty()) {
    return Error{Code::NotFound,
                 "no pool" + (name.empty() ? "" : " " + quote(name)) +
                     (options.pool_labels.empty()
                          ? ""
                          : " has the labels " + quote(join(options.pool_labels, ", ")))};
  }
  // One that the caller may use, and then the one with the most ready.
  return *std::ranges::max_element(fitting, {}, [&](const auto& each) {
    return std::pair(Gate::may_use_pool(*call.caller, each->config.name), each->pool->ready());
  });
}

// Chooses the pool, reads the options and makes the plan. `of_fork` is null unless it is one.
Result<std::shared_ptr<instance::Claim>> read_claim(
    const Call& call, Json options, std::shared_ptr<instance::StoredFiles> of_fork) {
  auto claim = std::make_shared<instance::Claim>(instance::Claim{.caller = call.caller,
                                                                 .reply = call.reply,
                                                                 .began = monotonic_now(),
                                                                 .files = std::move(of_fork)});
  config::ClaimOptions& read = claim->options;
  Fields first(options);
  read.read_pool(first);
  claim->pool = SBX_TRY(choose_pool(call, read));
  if (const auto& allow = claim->pool->config.allow;
      !allow.empty() &&
      (options.is_null() || (options.is_object() && options.value("allow", Json()).is_null())))
    options["allow"] = allow;
  SBX_TRY(read.read_given(std::move(options), claim->pool->config));
  if (claim->files) {
    const net::Secrets inherited = claim->files->parent->options()->access.secrets;
    if (!read.given.contains("secrets")) read.access.secrets = inherited;
    read.access.secrets.keep_placeholders(inherited);
  }
  SBX_TRY(read.check_secrets());
  claim->plan = config::plan_claim(read, claim->pool->config.settings, claim->files != nullptr);
  return claim;
}

Status start_claim(const Call& call, const std::shared_ptr<instance::Claim>& claim) {
  SBX_TRY(call.runtime.gate().admit_claim(call, *claim));
  claim->abandoned = [call] { return call.abandoned(); };
  claim->on_opened = [call](const instance::Claim& done, Sandbox& sandbox) {
    call.runtime.gate().opened(call, done, sandbox);
  };
  instance::carry_out(call.runtime.services(), claim);
  return {};
}

// The parent's options, less those that chose its files, with the caller's in their place.
Json options_of_fork(const Sandbox& parent, Fields& arguments) {
  using enum config::ClaimOption::Fork;
  arguments.explain_with(config::where_key_belongs);
  Json options = parent.options()->given;
  if (options.is_null()) options = Json::object();
  options.erase("secrets");  // which are not kept there
  for (const config::ClaimOption& option : config::claim_options()) {
    if (option.fork != Inherits) options.erase(option.key);
    const Json* given = arguments.raw(option.key);
    if (given == nullptr) continue;
    if (option.fork != Refuses) options[option.key] = *given;
    if (option.fork == Refuses && !given->is_null())
      arguments.fail(option.key, "cannot be given to a fork");
  }
  if (const image::Image* image = parent.volumes().image()) options["image"] = image->name;
  if (!options.contains("pool_labels")) options.emplace("pool", parent.options()->pool);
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

}  // namespace

Status claim_sandbox(const Call& call, Json options) {
  return start_claim(call, SBX_TRY(read_claim(call, std::move(options), nullptr)));
}

Status fork_sandbox(const Call& call, Fields& arguments) {
  SBX_TRY(admit_to_host_directory(call));
  const auto files = std::make_shared<instance::StoredFiles>();
  files->parent = call.sandbox;
  arguments.flag("home", files->with_home);
  files->include = SBX_TRY(read_include(*call.sandbox, arguments));
  Json options = options_of_fork(*call.sandbox, arguments);
  SBX_TRY(arguments.finish());
  SBX_TRY(call.runtime.gate().admit(call, control::Scope::Run));
  Call claiming = call;
  if (&call.caller->tenant() != &tenant_of(call)) claiming.caller = call.sandbox->owner();
  const auto claim = SBX_TRY(read_claim(claiming, std::move(options), files));
  // The parent runs on while the claim waits for a member. The claim in turn must not wait for the
  // parent on a worker, which the call that has the parent's turn may need.
  claim->take_parents_turn = [call,
                              weak = std::weak_ptr(files)](std::function<void(Status)> proceed) {
    const auto waiting = std::make_shared<ForkInWaiting>(call.runtime.loop(), std::move(proceed));
    call.sandbox->submit(call.reply, Turn::Exclusive, [waiting, weak](Hold turn) {
      weak.lock()->parents_turn = std::move(turn);
      std::exchange(waiting->proceed, nullptr)({});
    });
  };
  return start_claim(claiming, claim);
}

Result<std::shared_ptr<Sandbox>> get_sandbox(const Call& call, const std::string& id) {
  auto sandbox = SBX_TRY(call.runtime.find_sandbox(*call.caller, id));
  call.reply.done();
  return sandbox;
}

Status close_sandbox(const Call& call) {
  call.runtime.loop().post(
      [call] { call.sandbox->close("requested", [reply = call.reply] { reply.done(); }); });
  return {};
}

Status list_sandboxes(const Call& call, Fields& arguments) {
  const Json* given = arguments.raw("metadata");
  const Json wanted = given == nullptr || given->is_null() ? Json::object() : *given;
  if (!wanted.is_object()) arguments.fail("metadata", "expected a table");
  SBX_TRY(arguments.finish());
  Json list = Json::array();
  for (const auto& sandbox : call.runtime.sandboxes()) {
    if (call.caller->sees(*sandbox->owner()) && includes(sandbox->options()->metadata, wanted))
      list.push_back(describe(*sandbox));
  }
  call.answer(list);
  return {};
}

Status describe_sandbox(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  call.answer(describe(*call.sandbox));
  return {};
}

}  // namespace sbx::runtime
