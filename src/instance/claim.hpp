// A claim: from the caller's options to an open sandbox.
#pragma once

#include "config/claim_plan.hpp"
#include "instance/sandbox.hpp"

namespace sbx::instance {

struct Claim {
  control::Caller caller;
  loop::Reply reply;
  // Whether long work should give up.
  std::function<bool()> abandoned;
  std::shared_ptr<PoolTemplate> pool;
  config::ClaimOptions options;
  config::ClaimPlan plan;
  double began = 0;  // monotonic
  // These go to the sandbox, or are dropped with a claim that fails.
  std::shared_ptr<Account> account;
  std::shared_ptr<StoredFiles> files;
  std::optional<limits::SharedQuota> workspace_quota;
  // For a fork: runs on the loop just before the parent's files are read, and calls back there.
  std::function<void(std::function<void(Status)>)> take_parents_turn;
  // Runs on the loop once the sandbox is open, just before the reply delivers it.
  std::function<void(const Claim&, Sandbox&)> on_opened;

  // Whether an image's workdir is to have a workspace or a host directory mounted on it.
  [[nodiscard]] bool covers_workdir() const;
};

// From any thread, for a claim that has been admitted. The reply delivers the sandbox, or the error
// once all that the claim took has been given back.
void carry_out(Services& services, std::shared_ptr<Claim> claim);

}  // namespace sbx::instance
