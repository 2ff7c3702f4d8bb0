// Keeps the last of the process's descriptors for work that is already under way. For any thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/result.hpp"

namespace sbx {

// Each needs more descriptors to be free than the one before, and so is refused sooner.
enum class Demand : std::uint8_t {
  Command,   // or a step, in a sandbox that is there
  Newcomer,  // a sandbox, or a session
  Cache,     // descriptors that only save time
};

// The soft limit, which the host may change at any time.
std::size_t descriptor_limit();

// Fails with EMFILE, and the cure, unless there is room. `what` completes "no room for".
Status admit_descriptors(Demand demand, const char* what);

}  // namespace sbx
