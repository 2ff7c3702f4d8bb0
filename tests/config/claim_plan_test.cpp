#include "config/claim_plan.hpp"

#include <set>

#include "support/support.hpp"

namespace sbx::test {
namespace {

using config::ClaimPlan;
using control::Scope;

ClaimPlan plan_of(const Json& given, bool is_fork = false) {
  const config::PoolConfig pool;
  config::ClaimOptions options;
  Fields fields(given);
  options.read(fields, pool);
  must(fields.finish());
  return config::plan_claim(options, pool.settings, is_fork);
}

}  // namespace

TEST_CASE("every option that is read has a row, and every row is read") {
  const auto read =
      Fields::keys_read_by([](Fields& fields) { config::ClaimOptions().read(fields, {}); });
  std::set<std::string> rows;
  for (const config::ClaimOption& option : config::claim_options()) {
    CHECK(rows.insert(option.key).second);
    CHECK((option.is_set == nullptr) == (option.steps == config::kNoStep));
  }
  CHECK(rows == std::set(read.begin(), read.end()));
}

TEST_CASE("a claim that asks for what the pool has is plain") {
  CHECK(plan_of(Json::object()).steps == config::kNoStep);
  const ClaimPlan same = plan_of({{"memory", "2G"},
                                  {"workdir", "/workspace/"},
                                  {"mounts", Json::array()},
                                  {"idle_timeout", 5}});
  CHECK(same.steps == config::kNoStep);
  CHECK(same.scopes.empty());
  const ClaimPlan with_env = plan_of({{"env", {{"A", "1"}}}});
  CHECK(with_env.is_plain());
  CHECK(with_env.has(config::kEnvironment));
}

TEST_CASE("each other option takes its step, and needs its scope") {
  struct Case {
    Json given;
    unsigned step;
    std::vector<Scope> scopes;
  };
  using enum config::ClaimStep;
  const Json mount{{"source", "/a"}, {"target", "/b"}};
  for (const Case& each :
       std::vector<Case>{{{{"workdir", "/app"}}, kMounts},
                         {{{"memory", "1G"}}, kLimits},
                         {{{"cpus", 1}}, kLimits},
                         {{{"processes", 9}}, kLimits},
                         {{{"disk", nullptr}}, kLimits},
                         {{{"workspace", "kept"}}, kStoredFiles},
                         {{{"checkpoint", "id"}}, kStoredFiles, {Scope::Checkpoints}},
                         {{{"copy_on_write", true}}, kStoredFiles},
                         {{{"image", "debian"}}, kImage},
                         {{{"pull", "never"}}, kImage},
                         {{{"user", "app"}}, kImage},
                         {{{"directory", "/a"}}, kHostPaths, {Scope::Host}},
                         {{{"mounts", Json::array({mount})}}, kHostPaths, {Scope::Host}},
                         {{{"tools", Json::array({"go"})}}, kNewProcesses, {Scope::Host}},
                         {{{"host_ports", Json::array({80})}}, kNetwork, {Scope::Host}},
                         {{{"allow", Json::array({"a.test"})}}, kNetwork, {Scope::Network}}}) {
    INFO(dump_json(each.given));
    const ClaimPlan plan = plan_of(each.given);
    CHECK_FALSE(plan.is_plain());
    CHECK(plan.has(each.step));
    CHECK(plan.scopes == each.scopes);
  }
}

TEST_CASE("a fork is filled, whatever its options") {
  CHECK(plan_of(Json::object(), true).has(config::kStoredFiles));
}

}  // namespace sbx::test
