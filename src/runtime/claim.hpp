// A claim: from the caller's options to an open sandbox.
#pragma once

#include "runtime/call.hpp"
#include "runtime/sandbox.hpp"

namespace sbx::runtime {

struct Claim {
  Call call;
  std::shared_ptr<Profile> profile;
  ClaimOptions options;
  double began = 0;  // monotonic
  // These go to the sandbox, or are dropped with a claim that fails.
  std::shared_ptr<SandboxRecord> record;
  std::shared_ptr<SandboxFiles> files;
  // If set, runs on the loop once the claim has its member, which waits until it calls back there.
  std::function<void(std::function<void(Status)>)> before_fill;
};

// Chooses the pool, and reads the options. From any thread.
Result<std::shared_ptr<Claim>> read_claim(const Call& call, Json options);
// Passes the gate and carries it out. The reply delivers the sandbox. From any thread.
Status start_claim(const std::shared_ptr<Claim>& claim);

}  // namespace sbx::runtime
