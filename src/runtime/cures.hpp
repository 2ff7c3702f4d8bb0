// What to change on a host that cannot make sandboxes.
#pragma once

#include <string>

#include "base/result.hpp"

namespace sbx::runtime {

// For a launcher that did not start. The kernel says only "not permitted", so the settings that are
// known to cause it are looked at. Blocks.
std::string cure_for(const Error& failure, bool privileged);

}  // namespace sbx::runtime
