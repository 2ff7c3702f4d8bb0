// Says how well each layer holds on this host, and how to make it hold better.
#pragma once

#include <string>
#include <vector>

#include "base/json.hpp"
#include "config/config.hpp"
#include "link/launcher.hpp"

namespace sbx::runtime {

Result<link::Identity> identity_for(const config::Config& config);
// Starts the launcher, which tries each layer. A host that cannot make sandboxes is Unsupported,
// with the cause and the cure.
Result<std::unique_ptr<link::Launcher>> start_launcher(const config::Config& config,
                                                       const link::Identity& identity);
// Unsupported unless each of these layers is hard, and for "users", unless those are real.
// For "separate_user", unless sandboxes are another user than the host.
Status require_layers(const wire::Hello::Reply& abilities, const link::Identity& identity,
                      const std::vector<std::string>& required);
// The doctor's report. Its trials are made in a directory of their own within `place`, or if that
// is empty, as near to the state directory as exists. `state_dir` may be null. Blocks.
Result<Json> report_on(link::Launcher& launcher, const config::Config& config,
                       const char* state_dir, std::string place);
// The same, without a runtime.
Result<Json> examine_host(const char* state_dir, const config::Config& config);

}  // namespace sbx::runtime
