// Keeps the last of the process's descriptors for work that is already under way. For any thread.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/result.hpp"

namespace sbx {

// Each is the number of sixteenths of the limit that must be free, of a limit of 2,048 at the most.
enum class Demand : std::uint8_t {
  Command = 1,   // or a step, in a sandbox that is there
  Newcomer = 2,  // a sandbox, or a session
  Cache = 8,     // descriptors that only save time
};

// The soft limit, which the host may change at any time.
std::size_t descriptor_limit();

// Fails with EMFILE, and the cure, unless there is room. `what` completes "no room for".
Status admit_descriptors(Demand demand, const char* what);

}  // namespace sbx
