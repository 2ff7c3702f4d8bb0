// The one gate that every operation passes: authenticate, authorise, quota, policy, audit.
#pragma once

#include "control/control.hpp"
#include "instance/claim.hpp"
#include "runtime/api/commands.hpp"
#include "runtime/api/files.hpp"

namespace sbx::runtime {

// For any thread, and never blocks, except where it says so.
class Gate {
 public:
  static Result<std::unique_ptr<Gate>> open(Runtime& runtime);
  // The runtime is closing, and its loop is about to stop: post no more to it.
  void stop();

  [[nodiscard]] control::Caller operator_caller() const;
  // Waits for the disk.
  Result<control::Caller> authenticate(std::string_view token);

  // Every call, first. Again for each further scope that its arguments turn out to need.
  Status admit(const Call& call, control::Scope scope);
  // Has an admitted call refused after all, if its token goes while it waits its turn.
  void check_again_later(const Call& call);
  static bool may_use_pool(const control::Principal& caller, const std::string& pool);
  // Sets claim.account, and lowers the pool's limits to the tenant's bounds.
  Status admit_claim(const Call& call, instance::Claim& claim);
  // Also logs it, and how it ends.
  Status admit_update(const Call& call, const config::ClaimOptions& changes);
  // The ticket holds the command's share of the quotas. It may be dropped without command_ended.
  Result<Ticket> admit_command(const Call& call, const exec::Command& command, bool shell_code);
  // With an outcome or an error.
  static void command_ended(CommandTicket& ticket, const loop::Outcome* outcome,
                            const Error* error);
  Status admit_file(const Call& call, const FileRequest& request);
  // For a named method that has been admitted: logs its arguments, and how it ends.
  void log_method(const Call& call, const Json& arguments);

  // On the loop. `closed` comes when its processes are gone; its account is dropped straight after.
  void opened(const Call& call, const instance::Claim& claim, Sandbox& sandbox);
  void closed(Sandbox& sandbox);

  // Logs and counts a sandbox's connections, on the network's thread.
  [[nodiscard]] net::Observer network_observer(const Sandbox& sandbox) const;

  [[nodiscard]] control::Control& control() const { return *control_; }

 private:
  void log_outcome(const Call& call, control::Detail detail);

  // Shared with calls in flight, whose last copy may be dropped after the runtime has closed.
  std::shared_ptr<control::Control> control_;
  std::atomic<std::int64_t> commands_ = 0;
};

}  // namespace sbx::runtime
