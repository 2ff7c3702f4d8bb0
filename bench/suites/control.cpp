// What the control plane adds to a command, and how often a pool is warm under bursts.
#include <filesystem>
#include <fstream>

#include "../capi/handles.hpp"
#include "harness.hpp"
#include "runtime/gate.hpp"
#include "runtime/runtime.hpp"
#include "sandboxes.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

Runtime new_client(const Runtime& runtime) {
  call(runtime, "tenants.create", R"({"name": "bench", "commands_per_second": 1e6})");
  const std::string quoted = call(runtime, "tokens.issue", R"({"tenant": "bench"})")->json;
  const std::string token = quoted.substr(1, quoted.size() - 2);
  return {get<sbx_runtime>(sbx_runtime_client, runtime.get(), token.c_str()), sbx_runtime_free};
}

// Of the thread that writes the log.
double audit_cpu_seconds() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    double nanoseconds = 0;
    std::ifstream(task.path() / "comm") >> name;
    if (name == "sbx-audit" && std::ifstream(task.path() / "schedstat") >> nanoseconds) {
      return nanoseconds / 1e9;
    }
  }
  require(false, "read the audit thread's processor time");
  return 0;
}

// The gate cannot be turned off, so its calls are timed by themselves: each time after a real
// command, which leaves the caches as cold as they are in use. The log's writer is charged too.
void measure_gate() {
  const Runtime runtime = open_runtime(
      R"({"policy": {"rules": [{"name": "a", "program": "git", "args": "push .*--force"}]}})");
  const Runtime client = new_client(runtime);
  const Sandbox sandbox(client);
  const sbx_sandbox& handle = *sandbox.handle();
  sbx::runtime::Gate& gate = handle.runtime->gate();
  const sbx::runtime::Operation& run = sbx::runtime::operations::kRun;
  const sbx::runtime::Call attempt{
      *handle.runtime, handle.caller, run, handle.sandbox,
      sbx::loop::Reply(std::make_shared<sbx::loop::Operation>(nullptr))};
  const sbx::loop::Outcome outcome;
  const auto pass = [&](const sbx::exec::Command& command) {
    require(static_cast<bool>(gate.admit(attempt, run.scope)), "pass the gate");
    const auto ticket = gate.admit_command(attempt, command, true);
    require(static_cast<bool>(ticket), "admit a command");
    sbx::runtime::Gate::command_ended(**ticket, &outcome, nullptr);
  };

  const Argv argv = {"/bin/true", nullptr};
  const sbx::exec::Command same{.argv = {"/bin/true"}};
  const sbx::exec::Command script{.script =
                                      "cd src && grep -rn 'open|close' . | sort | head -n 20"};
  constexpr int kRounds = 2000;
  std::vector<double> commands, gates, scripts;
  const double writer_before = audit_cpu_seconds();
  for (int round = 0; round < kRounds; ++round) {
    sandbox.run(argv);
    gates.push_back(timed([&] { pass(same); }));
    commands.push_back(timed([&] { sandbox.run(argv); }));
    scripts.push_back(timed([&] { pass(script); }));
  }
  const double writer = (audit_cpu_seconds() - writer_before) / (4 * kRounds);
  for (auto* series : {&gates, &scripts}) {
    for (double& seconds : *series) seconds += writer;
  }
  report("command", commands);
  report("gate", gates);
  report("gate_for_a_pipeline", scripts);
}

// Bursts of 12 to 20 claims at once, about twice a second, on a default pool. Each sandbox runs a
// command and is closed. The first burst, which teaches the pool its size, is not counted.
void measure_hit_rate() {
  const Runtime runtime = open_runtime("{}");
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same trace in every run
  double hits = 0;
  double claims = 0;
  for (int burst = 0; burst <= 25; ++burst) {
    std::vector<sbx_op*> started(std::uniform_int_distribution<std::size_t>(12, 20)(random));
    for (sbx_op*& op : started) op = get<sbx_op>(sbx_claim_start, runtime.get(), nullptr);
    std::vector<sbx_sandbox*> sandboxes;
    sandboxes.reserve(started.size());
    for (sbx_op* op : started) sandboxes.push_back(sbx_event_take_sandbox(finish(op).get()));
    for (sbx_sandbox* sandbox : sandboxes) {
      const sbx_command command{.struct_size = sizeof command, .script = "true"};
      finish(get<sbx_op>(sbx_run_start, sandbox, &command));
      if (burst > 0) hits += sbx_sandbox_warm(sandbox) != 0 ? 1 : 0;
      if (burst > 0) ++claims;
      require(sbx_sandbox_close(sandbox, nullptr) == SBX_OK, "close a sandbox");
      sbx_sandbox_free(sandbox);
    }
    std::this_thread::sleep_for(1ms * std::uniform_int_distribution(300, 600)(random));
  }
  report("hit_rate", {100 * hits / claims}, "%");
}

}  // namespace
}  // namespace bench

int main() {
  bench::measure_gate();
  bench::measure_hit_rate();
}
