// The pools.
#include "runtime/api/methods.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

void wait_for_pools(const Call& call, std::optional<double> timeout) {
  struct Wait {
    loop::Reply reply;
    std::size_t pools_left;
    loop::Timer timer;
  };
  const auto pools = call.runtime.pools();
  const auto wait = std::make_shared<Wait>(Wait{call.reply, pools.size() + 1, {}});
  const auto fail = [weak = std::weak_ptr(wait)](const Error& error) {
    if (const auto waiting = weak.lock()) waiting->reply.fail(error);
  };
  const auto one_ready = [wait](const Status& status) {
    if (!status || --wait->pools_left == 0) wait->reply.settle(status);
  };
  for (const auto& each : pools) each->pool->when_ready(one_ready);
  one_ready({});
  call.reply.on_cancel([fail] { fail(loop::cancelled_error()); });
  if (!timeout) return;
  wait->timer.start(call.runtime.loop(), *timeout,
                    [fail] { fail({Code::Timeout, "the pools were not ready in time"}); });
}

}  // namespace

Status wait_ready(const Call& call, Fields& arguments) {
  std::optional<double> timeout = 10;
  arguments.wait("timeout", timeout);
  SBX_TRY(arguments.finish());
  call.runtime.loop().post([call, timeout] { wait_for_pools(call, timeout); });
  return {};
}

Status add_pool(const Call& call, Fields& arguments) {
  config::PoolConfig config;
  config.name = required_text(arguments, "name");
  config.read(arguments);
  SBX_TRY(arguments.finish());
  return call.runtime.services().starters.post(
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
    for (const auto& each : call.runtime.pools()) {
      const config::PoolConfig& config = each->config;
      const pool::Stats stats = each->pool->stats();
      const auto& limits = config.settings.limits;
      list.push_back({{"name", config.name},
                      {"labels", config.labels},
                      {"min", config.sizes.min},
                      {"max", config.sizes.max},
                      {"limit", config.sizes.limit ? Json(*config.sizes.limit) : Json()},
                      {"memory", limits.memory ? Json(*limits.memory) : Json()},
                      {"cpus", limits.cpus ? Json(*limits.cpus) : Json()},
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

}  // namespace sbx::runtime
