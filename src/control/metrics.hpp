// Metrics, as Prometheus text and as JSON. metrics.cpp has each one's labels and meaning.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <mutex>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sbx::control {

enum class Metric : std::uint8_t {
  PoolHits,
  PoolMisses,
  PoolDepletions,
  PoolRecycles,
  PoolFailures,
  PoolReady,
  PoolTarget,
  PoolWaiting,
  PoolHealthy,
  PoolSaturation,
  Sandboxes,
  Saturation,
  SandboxesClosed,
  Allocation,
  FirstCommand,
  CommandOverhead,
  Commands,
  PolicyTriggers,
  Blocked,
  NetworkBytes,
  CheckpointBytes,
  CheckpointTime,
  AuditEvents,
  AuditDropped,
  AuditHealthy,
  Count,
};

// For any thread.
class Metrics {
 public:
  // The values of a metric's labels, in order.
  using Labels = std::initializer_list<std::string_view>;
  // Past this many series of one metric, further ones are summed under the value "other".
  static constexpr std::size_t kMostSeries = 256;

  explicit Metrics(std::string_view region);

  void add(Metric metric, Labels labels, double amount = 1);
  void observe(Metric metric, Labels labels, double seconds);
  // A copy, to which a scrape adds the values that others keep.
  Metrics(const Metrics& other);
  Metrics& operator=(const Metrics&) = delete;

  [[nodiscard]] std::string text() const;
  // {name: [{labels, value}]}; a histogram has count, sum and buckets in place of value.
  [[nodiscard]] nlohmann::json json() const;

 private:
  struct Series {
    std::vector<std::string> labels;
    double value = 0;                    // a histogram's sum
    std::vector<std::uint64_t> buckets;  // not cumulative
  };
  using Family = std::map<std::string, Series>;
  using Families = std::array<Family, static_cast<std::size_t>(Metric::Count)>;

  Series& series(Metric metric, Labels labels);

  const std::string region_;
  mutable std::mutex mutex_;
  Families families_;
};

}  // namespace sbx::control
