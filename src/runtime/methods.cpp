// The named methods on pools, sandboxes and the host, and the list of all.
#include "runtime/checkpoints/methods.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "runtime/control/gate.hpp"
#include "runtime/doctor.hpp"
#include "runtime/network/network.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

void wait_for_pools(const Call& call, std::optional<double> timeout) {
  struct Wait {
    loop::Reply reply;
    std::size_t pools;
    loop::Timer timer;
  };
  const auto profiles = call.runtime.profiles();
  const auto wait = std::make_shared<Wait>(Wait{call.reply, profiles.size() + 1, {}});
  const auto fail = [weak = std::weak_ptr(wait)](const Error& error) {
    if (const auto waiting = weak.lock()) waiting->reply.fail(error);
  };
  const auto one_ready = [wait](const Status& status) {
    if (!status || --wait->pools == 0) wait->reply.settle(status);
  };
  for (const auto& profile : profiles) profile->pool->when_ready(one_ready);
  one_ready({});
  call.reply.on_cancel([fail] { fail(loop::cancelled_error()); });
  if (!timeout) return;
  wait->timer.start(call.runtime.loop(), *timeout,
                    [fail] { fail({Code::Timeout, "the pools were not ready in time"}); });
}

Status wait_ready(const Call& call, Fields& arguments) {
  std::optional<double> timeout = 10;
  arguments.wait("timeout", timeout);
  SBX_TRY(arguments.finish());
  call.runtime.loop().post([call, timeout] { wait_for_pools(call, timeout); });
  return {};
}

Status list_sandboxes(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  Json list = Json::array();
  for (const auto& sandbox : call.runtime.sandboxes()) {
    if (call.caller->sees(*sandbox->owner)) list.push_back(sandbox->describe());
  }
  call.answer(list);
  return {};
}

Status add_pool(const Call& call, Fields& arguments) {
  PoolConfig config;
  config.name = required_text(arguments, "name");
  config.read(arguments);
  SBX_TRY(arguments.finish());
  return call.runtime.starters().post(
      [call, config] { call.reply.settle(call.runtime.add_pool(config)); });
}

Status remove_pool(const Call& call, Fields& arguments) {
  const std::string name = required_text(arguments, "name");
  SBX_TRY(arguments.finish());
  call.runtime.loop().post([call, name] { call.reply.settle(call.runtime.remove_pool(name)); });
  return {};
}

Status list_pools(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  call.runtime.loop().post([call] {
    Json list = Json::array();
    for (const auto& profile : call.runtime.profiles()) {
      const PoolConfig& config = profile->config;
      const pool::Stats stats = profile->pool->stats();
      list.push_back({{"name", config.name},
                      {"labels", config.labels},
                      {"min", config.sizes.min},
                      {"max", config.sizes.max},
                      {"limit", config.sizes.limit ? Json(*config.sizes.limit) : Json()},
                      {"ready", stats.ready},
                      {"target", stats.target},
                      {"live", stats.live},
                      {"waiting", stats.waiting},
                      {"hits", stats.hits},
                      {"misses", stats.misses},
                      {"problem", stats.problem.empty() ? Json() : Json(stats.problem)}});
    }
    call.answer(list);
  });
  return {};
}

Status report_host(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  return call.runtime.workers().post([call] {
    const auto etc = report_etc();
    if (!etc) return call.reply.fail(etc.error());
    Json report = report_layers(call.runtime.launcher().abilities());
    report["etc"] = *etc;
    call.answer(report);
  });
}

Status describe_sandbox(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  call.answer(call.sandbox->describe());
  return {};
}

Status list_processes(const Call& call, Fields& arguments) {
  SBX_TRY(arguments.finish());
  call.sandbox->submit(call.reply, Sandbox::Turn::Now, [call](const Hold&) {
    Json list = Json::array();
    for (const auto& job : call.sandbox->jobs()) {
      list.push_back({{"id", job->id()},
                      {"command", job->is_script() ? Json(job->words()[0]) : Json(job->words())},
                      {"running", job->running()},
                      {"pty", job->on_terminal()},
                      {"started", job->started()}});
    }
    call.answer(list);
  });
  return {};
}

}  // namespace

bool Call::abandoned() const {
  return reply.cancelled() || caller->revoked() || runtime.closing() ||
         (sandbox && sandbox->close_reason() != nullptr);
}

std::string required_text(Fields& arguments, const std::string& key) {
  std::string value;
  arguments.require(key);
  arguments.text(key, value);
  return value;
}

const std::vector<Method>& all_methods() {
  static const auto methods = [] {
    using control::Scope;
    using On = Method::On;
    std::vector<Method> all{
        {On::Runtime, {"wait_ready", Scope::Operator}, wait_ready},
        {On::Runtime, {"sandboxes", Scope::Any}, list_sandboxes},
        {On::Runtime, {"pools.add", Scope::Operator}, add_pool},
        {On::Runtime, {"pools.remove", Scope::Operator}, remove_pool},
        {On::Runtime, {"pools.list", Scope::Operator}, list_pools},
        {On::Runtime, {"doctor", Scope::Operator}, report_host},
        {On::Sandbox, {"info", Scope::Any}, describe_sandbox},
        {On::Sandbox, {"processes", Scope::Run}, list_processes},
    };
    for (const auto& more :
         {control_methods(), checkpoint_methods(), store_methods(), network_methods()})
      all.insert(all.end(), more.begin(), more.end());
    return all;
  }();
  return methods;
}

Result<const Method*> find_method(Method::On on, std::string_view name) {
  std::vector<std::string> names;
  for (const Method& method : all_methods()) {
    if (method.on != on) continue;
    if (method.operation.name == name) return &method;
    names.emplace_back(method.operation.name);
  }
  return invalid("unknown method " + quote(name) + "; " + suggest("method", name, names));
}

}  // namespace sbx::runtime
