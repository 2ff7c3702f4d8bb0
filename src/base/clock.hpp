// Time, in seconds.
#pragma once

#include <chrono>

namespace sbx {

// Never steps back: for durations and deadlines.
inline double monotonic_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Since the Unix epoch: for what is stored or shown.
inline double wall_now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace sbx
