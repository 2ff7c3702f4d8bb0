// Says how well each layer holds on this host, and how to make it hold better.
#pragma once

#include <string>
#include <vector>

#include "base/json.hpp"
#include "config/config.hpp"
#include "link/launcher.hpp"

namespace sbx::runtime {

// Starts the launcher, which tries each layer. A host that cannot make sandboxes is Unsupported,
// with the cause and the cure.
Result<std::unique_ptr<link::Launcher>> start_launcher(const config::Config& config,
                                                       const link::Identity& identity);
// {"ok", "layers": {name: {"state", "detail", "cure"}}}
Json report_layers(const wire::Hello::Reply& abilities);
// Which package database vouches for /etc, and which of its files were changed. Blocks.
Result<Json> report_etc();
// Unsupported unless each of these layers is hard, and for "users", unless those are real.
Status require_layers(const wire::Hello::Reply& abilities, const link::Identity& identity,
                      const std::vector<std::string>& required);
// The report, without a runtime. `state_dir` may be null.
Result<Json> examine_host(const char* state_dir, const config::Config& config);

}  // namespace sbx::runtime
