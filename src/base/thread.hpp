// The only way the library starts a thread.
#pragma once

#include <functional>
#include <thread>

#include "base/result.hpp"

namespace sbx {

// The thread blocks every signal, so the host's handlers never run on it and a broken pipe is only
// an EPIPE. `name` has at most 15 characters. `body` must not throw.
Result<std::thread> start_thread(const char* name, std::function<void()> body);

}  // namespace sbx
