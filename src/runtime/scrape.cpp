#include "runtime/scrape.hpp"

#include <algorithm>

#include "runtime/gate.hpp"
#include "runtime/runtime.hpp"

namespace sbx::runtime {
namespace {

using control::Metric;

// Of a bound that may be absent.
double share_of(std::uint64_t used, std::optional<std::uint64_t> bound) {
  return bound ? static_cast<double>(used) / static_cast<double>(*bound) : 0;
}

void scrape_pool(const instance::PoolTemplate& source, control::Metrics& metrics) {
  const std::string& pool = source.config.name;
  const pool::Stats stats = source.pool->stats();
  const auto add = [&](Metric metric, control::Metrics::Labels labels, std::uint64_t value) {
    metrics.add(metric, labels, static_cast<double>(value));
  };
  add(Metric::PoolHits, {pool}, stats.hits);
  add(Metric::PoolMisses, {pool}, stats.misses);
  add(Metric::PoolDepletions, {pool}, stats.depletions);
  add(Metric::PoolReady, {pool}, stats.ready);
  add(Metric::PoolTarget, {pool}, stats.target);
  add(Metric::PoolWaiting, {pool}, stats.waiting);
  add(Metric::PoolHealthy, {pool}, stats.problem.empty() ? 1 : 0);
  for (const auto& [reason, count] : stats.recycles)
    add(Metric::PoolRecycles, {pool, reason}, count);
  for (const auto& [reason, count] : stats.failures)
    add(Metric::PoolFailures, {pool, reason}, count);
  metrics.add(Metric::PoolSaturation, {pool}, share_of(stats.live, source.config.sizes.limit));
}

void scrape_tiers(Runtime& runtime, std::optional<std::uint64_t> capacity,
                  control::Metrics& metrics) {
  struct Tier {
    std::uint64_t running = 0;
    std::map<std::string_view, double> fullest;  // by quota
  };
  std::map<const control::Tenant*, std::uint64_t> running;
  const auto sandboxes = runtime.sandboxes();
  for (const auto& sandbox : sandboxes) ++running[&sandbox->owner()->tenant()];
  running.try_emplace(&runtime.gate().operator_caller()->tenant());

  std::map<std::string, Tier> tiers;
  for (const auto& [tenant, count] : running) {
    const auto settings = tenant->settings();
    const control::Usage usage = tenant->usage();
    Tier& tier = tiers[settings->tier];
    tier.running += count;
    for (const auto& [quota, share] :
         {std::pair{"sandboxes", share_of(usage.sandboxes, settings->sandboxes)},
          {"commands", share_of(usage.commands, settings->commands)},
          {"memory", share_of(usage.memory, settings->memory)}}) {
      tier.fullest[quota] = std::max(tier.fullest[quota], share);
    }
  }
  for (const auto& [name, tier] : tiers) {
    metrics.add(Metric::Sandboxes, {name}, static_cast<double>(tier.running));
    metrics.add(Metric::Saturation, {name, "pools"}, share_of(tier.running, capacity));
    for (const auto& [quota, share] : tier.fullest)
      metrics.add(Metric::Saturation, {name, quota}, share);
  }
}

}  // namespace

control::Metrics scrape(Runtime& runtime) {
  control::Control& control = runtime.gate().control();
  control::Metrics metrics = control.metrics();
  std::optional<std::uint64_t> capacity;
  for (const auto& each : runtime.pools()) {
    scrape_pool(*each, metrics);
    if (const auto limit = each->config.sizes.limit) capacity = capacity.value_or(0) + *limit;
  }
  scrape_tiers(runtime, capacity, metrics);
  const control::AuditHealth audit = control.audit().health();
  metrics.add(Metric::AuditEvents, {}, static_cast<double>(audit.written));
  metrics.add(Metric::AuditDropped, {}, static_cast<double>(audit.dropped));
  metrics.add(Metric::AuditHealthy, {}, audit.problem.empty() ? 1 : 0);
  return metrics;
}

}  // namespace sbx::runtime
