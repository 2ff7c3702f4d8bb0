// control owns tenants, tokens, quotas, command policy, the audit log and metrics. It may include
// base only, and knows nothing of sandboxes: the runtime's gate applies it to them.
//
// Everything here is for any thread. Only what says so waits for the disk.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "control/audit.hpp"
#include "control/metrics.hpp"
#include "control/policy.hpp"
#include "control/principal.hpp"

namespace sbx::control {

class Registry;

struct Config {
  std::string region = "local";
  Policy policy;
  AuditConfig audit;

  // Takes `region`, [policy] and [audit] from the top of the configuration.
  void read(Fields& top);
};

// Who attempts what, for the record of a refusal.
struct Attempt {
  const Principal& caller;
  std::string_view operation;
  std::string_view sandbox = {};

  // An empty detail, or one that names the caller's token.
  [[nodiscard]] Detail detail() const;
};

// A script, or else an argv.
struct CommandText {
  std::string_view script;
  const std::vector<std::string>* argv = nullptr;
  bool inspected = true;       // false for a cell, which is no shell code
  std::int64_t number = 0;     // ties its start to its end in the log
  std::string_view user = {};  // empty unless the sandbox has an image
};

// Each refusal that these functions return has been logged and counted.
class Control {
 public:
  // `on_revoked` is the Registry's.
  static Result<std::unique_ptr<Control>> open(const std::string& state_dir, Config config,
                                               std::function<void()> on_revoked);
  Control(const Control&) = delete;
  Control& operator=(const Control&) = delete;
  ~Control();

  [[nodiscard]] const Caller& operator_principal() const;
  // Waits for the disk.
  Result<Caller> authenticate(std::string_view token);
  Status authorise(const Attempt& attempt, Scope scope);
  // Policy and quotas. The command's start is logged.
  Result<Permit> admit_command(const Attempt& attempt, const CommandText& command);
  // Logs and counts a refusal that was decided elsewhere, and hands it back.
  Error refuse(const Attempt& attempt, Error error);

  Registry& registry() { return *registry_; }
  [[nodiscard]] const Policy& policy() const { return config_.policy; }
  Audit& audit() { return *audit_; }
  Metrics& metrics() { return metrics_; }

 private:
  explicit Control(Config config);
  Error refuse(const Attempt& attempt, Error error, Detail detail);

  const Config config_;
  Metrics metrics_;
  std::unique_ptr<Audit> audit_;
  std::unique_ptr<Registry> registry_;
};

}  // namespace sbx::control
