// Finds the files that a frozen sandbox could go on changing without a trace.
#pragma once

#include "instance/sandbox.hpp"
#include "store/tree.hpp"

namespace sbx::instance {

// Blocks. Where it cannot tell, it suspects every file.
store::Writers find_writers(Sandbox& sandbox);

}  // namespace sbx::instance
