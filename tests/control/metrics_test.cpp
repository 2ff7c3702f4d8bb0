#include "control/metrics.hpp"

#include "base/json.hpp"
#include "support/support.hpp"

namespace sbx::control {
namespace {

using test::contains;

TEST_CASE("a histogram's buckets are cumulative and include their bound") {
  Metrics metrics("eu");
  for (const double seconds : {0.001, 0.5, 100.0}) {
    metrics.observe(Metric::CommandOverhead, {}, seconds);
  }
  const std::string text = metrics.text();
  CHECK(contains(text, "overhead_seconds_bucket{region=\"eu\",le=\"0.0005\"} 0\n"));
  CHECK(contains(text, "overhead_seconds_bucket{region=\"eu\",le=\"0.001\"} 1\n"));
  CHECK(contains(text, "overhead_seconds_bucket{region=\"eu\",le=\"30\"} 2\n"));
  CHECK(contains(text, "overhead_seconds_count{region=\"eu\"} 3\n"));
  CHECK(metrics.json()["command_overhead_seconds"][0]["buckets"]["+Inf"] == 3);
}

TEST_CASE("a label's value stays text") {
  Metrics metrics("eu");
  metrics.add(Metric::PoolHits, {"a\"} 1\nb\\"});
  CHECK(contains(metrics.text(), R"(pool_hits_total{region="eu",pool="a\"} 1\nb\\"} 1)"));
}

TEST_CASE("series past the bound are summed, not lost") {
  Metrics metrics("eu");
  for (int n = 0; n < 1000; ++n) metrics.add(Metric::PoolHits, {std::to_string(n)});
  CHECK(metrics.json()["pool_hits_total"].size() == Metrics::kMostSeries + 1);
  CHECK(contains(metrics.text(), "pool=\"other\"} 744\n"));
}

}  // namespace
}  // namespace sbx::control
