// Finds out whether each thing that a claim can ask for works on this host, by asking for it.
#pragma once

#include <string>

#include "base/json.hpp"
#include "config/config.hpp"

namespace sbx::runtime {

// {name: {"ok", "detail"}}, where a failure's detail is the error that a caller would get. It opens
// a runtime of its own in `directory`, which is new and is the caller's to remove. Blocks.
Json try_claims(const config::Config& config, const std::string& directory);

}  // namespace sbx::runtime
