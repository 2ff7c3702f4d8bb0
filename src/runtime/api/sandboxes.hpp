// Claiming, finding and closing sandboxes. Each runs on the caller's thread, and does not block.
#pragma once

#include "runtime/call.hpp"

namespace sbx::runtime {

// The reply delivers the sandbox.
Status claim_sandbox(const Call& call, Json options);
// Answers at once. NotFound unless it is open, and the caller may see it.
Result<std::shared_ptr<Sandbox>> get_sandbox(const Call& call, const std::string& id);
// Answers once its processes and files are gone.
Status close_sandbox(const Call& call);

}  // namespace sbx::runtime
