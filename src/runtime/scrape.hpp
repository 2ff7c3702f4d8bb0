// The runtime's metrics at one moment.
#pragma once

#include "control/metrics.hpp"

namespace sbx::runtime {

class Runtime;

// What the gate has counted, with what the pools and the tenants know. On the loop.
control::Metrics scrape(Runtime& runtime);

}  // namespace sbx::runtime
