#include "control/metrics.hpp"

#include <algorithm>
#include <charconv>

#include "base/json.hpp"
#include "base/text.hpp"

namespace sbx::control {
namespace {

struct Definition {
  Metric metric;
  std::string_view type;
  std::string_view name;
  std::string_view labels;  // besides region
  std::string_view help;
};

constexpr std::string_view kCounter = "counter";
constexpr std::string_view kGauge = "gauge";
constexpr std::string_view kHistogram = "histogram";

// No label holds a tenant, a sandbox or anything else that callers can multiply.
constexpr Definition kDefinitions[] = {
    {Metric::PoolHits, kCounter, "pool_hits_total", "pool", "Claims served by a ready member."},
    {Metric::PoolMisses, kCounter, "pool_misses_total", "pool", "Claims served by a cold start."},
    {Metric::PoolDepletions, kCounter, "pool_depletions_total", "pool",
     "Times that the pool ran out of ready members."},
    {Metric::PoolRecycles, kCounter, "pool_recycles_total", "pool reason",
     "Ready members discarded unused."},
    {Metric::PoolFailures, kCounter, "pool_failures_total", "pool reason",
     "Sandboxes that failed to start."},
    {Metric::PoolReady, kGauge, "pool_ready", "pool", "Ready members: the pool's depth."},
    {Metric::PoolTarget, kGauge, "pool_target", "pool", "Ready members that demand calls for."},
    {Metric::PoolWaiting, kGauge, "pool_waiting", "pool", "Claims in the queue."},
    {Metric::PoolHealthy, kGauge, "pool_healthy", "pool", "0 while provisioning fails, else 1."},
    {Metric::PoolSaturation, kGauge, "pool_saturation_ratio", "pool",
     "Claimed sandboxes over the pool's limit."},
    {Metric::Sandboxes, kGauge, "sandboxes", "tier", "Running sandboxes."},
    {Metric::Saturation, kGauge, "saturation_ratio", "tier resource",
     "The tier's share of the pools' limits, or its fullest tenant's use of a quota."},
    {Metric::SandboxesClosed, kCounter, "sandboxes_closed_total", "reason", "Sandboxes closed."},
    {Metric::Allocation, kHistogram, "allocation_seconds", "pool start",
     "From a claim to its sandbox."},
    {Metric::FirstCommand, kHistogram, "first_command_seconds", "pool",
     "Allocation plus the overhead of the sandbox's first command."},
    {Metric::CommandOverhead, kHistogram, "command_overhead_seconds", "",
     "From a call to its result, less the command's own duration."},
    {Metric::Commands, kCounter, "commands_total", "kind reason", "Commands and cells ended."},
    {Metric::PolicyTriggers, kCounter, "policy_triggers_total", "rule action",
     "Commands that a policy rule matched."},
    {Metric::Blocked, kCounter, "blocked_total", "reason", "Attempts refused."},
    {Metric::NetworkBytes, kCounter, "network_bytes_total", "direction",
     "Bytes relayed, as the sandboxes see them."},
    {Metric::CheckpointBytes, kCounter, "checkpoint_bytes_total", "",
     "Bytes that checkpoints added to the store."},
    {Metric::CheckpointTime, kHistogram, "checkpoint_seconds", "operation",
     "Time to checkpoint, restore or fork."},
    {Metric::AuditEvents, kCounter, "audit_events_total", "", "Audit events written."},
    {Metric::AuditDropped, kCounter, "audit_dropped_total", "", "Audit events lost."},
    {Metric::AuditHealthy, kGauge, "audit_healthy", "",
     "0 while the log cannot be written, else 1."},
};
static_assert([] {
  std::size_t index = 0;
  for (const Definition& each : kDefinitions) {
    if (static_cast<std::size_t>(each.metric) != index++) return false;
  }
  return index == static_cast<std::size_t>(Metric::Count);
}());

constexpr std::string_view kMetricPrefix = "statesandbox_";
constexpr double kBounds[] = {0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
                              0.05,    0.1,    0.25,    0.5,    1,     2.5,    5,     10,   30};

std::string number_text(double value) {
  char digits[400];
  return {digits, std::to_chars(digits, std::end(digits), value, std::chars_format::fixed).ptr};
}

std::string bound_text(std::size_t bucket) {
  return bucket < std::size(kBounds) ? number_text(kBounds[bucket]) : "+Inf";
}

std::string label_text(std::string_view name, std::string_view value) {
  std::string text = std::string(name) + "=\"";
  for (const char c : value) {
    if (c == '\\' || c == '"' || c == '\n') text += '\\';
    text += c == '\n' ? 'n' : c;
  }
  return text + '"';
}

}  // namespace

Metrics::Metrics(std::string_view region) : region_(to_utf8(region)) {
  // An increase shows only in a series that was there before it.
  for (const std::string_view reason :
       {"unauthenticated", "forbidden", "quota", "policy", "network"}) {
    add(Metric::Blocked, {reason}, 0);
  }
  add(Metric::CheckpointBytes, {}, 0);
}

Metrics::Metrics(const Metrics& other) : region_(other.region_) {
  const std::lock_guard lock(other.mutex_);
  families_ = other.families_;
}

Metrics::Series& Metrics::series(Metric metric, Labels labels) {
  Family& family = families_.at(static_cast<std::size_t>(metric));
  std::vector<std::string> values;
  const auto key_of = [](const auto& texts) {
    std::string key;
    for (const std::string_view text : texts) key.append(text).push_back('\0');
    return key;
  };
  if (const auto found = family.find(key_of(labels)); found != family.end()) return found->second;
  for (const std::string_view label : labels) {
    values.push_back(family.size() < kMostSeries ? to_utf8(label) : "other");
  }
  Series& made = family[key_of(values)];
  made.labels = std::move(values);
  return made;
}

void Metrics::add(Metric metric, Labels labels, double amount) {
  const std::lock_guard lock(mutex_);
  series(metric, labels).value += amount;
}

void Metrics::observe(Metric metric, Labels labels, double seconds) {
  const auto bucket =
      static_cast<std::size_t>(std::ranges::lower_bound(kBounds, seconds) - kBounds);
  const std::lock_guard lock(mutex_);
  Series& found = series(metric, labels);
  found.buckets.resize(std::size(kBounds) + 1);
  ++found.buckets[bucket];
  found.value += seconds;
}

std::string Metrics::text() const {
  const std::lock_guard lock(mutex_);
  std::string out;
  for (const Definition& definition : kDefinitions) {
    const std::string name = std::string(kMetricPrefix).append(definition.name);
    out.append("# HELP " + name + " ").append(definition.help);
    out.append("\n# TYPE " + name + " ").append(definition.type).append("\n");
    const std::vector<std::string_view> names = split(definition.labels, ' ');
    for (const auto& [key, each] : families_.at(static_cast<std::size_t>(definition.metric))) {
      std::string labels = label_text("region", region_);
      for (std::size_t at = 0; at < names.size(); ++at) {
        labels += "," + label_text(names[at], each.labels.at(at));
      }
      const auto sample = [&](const char* suffix, const std::string& more, double value) {
        out += name + suffix + "{" + labels + more + "} " + number_text(value) + "\n";
      };
      if (definition.type != kHistogram) {
        sample("", "", each.value);
        continue;
      }
      double count = 0;
      for (std::size_t bucket = 0; bucket < each.buckets.size(); ++bucket) {
        count += static_cast<double>(each.buckets[bucket]);
        sample("_bucket", "," + label_text("le", bound_text(bucket)), count);
      }
      sample("_sum", "", each.value);
      sample("_count", "", count);
    }
  }
  return out;
}

Json Metrics::json() const {
  const std::lock_guard lock(mutex_);
  Json out = Json::object();
  for (const Definition& definition : kDefinitions) {
    Json& samples = out[std::string(definition.name)] = Json::array();
    const std::vector<std::string_view> names = split(definition.labels, ' ');
    for (const auto& [key, each] : families_.at(static_cast<std::size_t>(definition.metric))) {
      Json& sample = samples.emplace_back();
      sample["labels"]["region"] = region_;
      for (std::size_t at = 0; at < names.size(); ++at) {
        sample["labels"][std::string(names[at])] = each.labels.at(at);
      }
      if (definition.type != kHistogram) {
        sample["value"] = each.value;
        continue;
      }
      std::uint64_t count = 0;
      for (std::size_t bucket = 0; bucket < each.buckets.size(); ++bucket) {
        sample["buckets"][bound_text(bucket)] = count += each.buckets[bucket];
      }
      sample["sum"] = each.value;
      sample["count"] = count;
    }
  }
  return out;
}

}  // namespace sbx::control
