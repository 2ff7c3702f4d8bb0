// Gives a sandbox the network that its claim asked for.
#pragma once

#include <functional>

#include "runtime/call.hpp"

namespace sbx::runtime {

std::vector<Method> network_methods();

// On a worker, during any claim that is not plain. The sandbox has its owner and options.
Status open_network(Sandbox& sandbox);
// On a worker, for every sandbox, once its processes are gone.
void close_network(Sandbox& sandbox);
// From any thread, as a command starts. The result, if not empty, lists what was refused since.
std::function<std::vector<std::string>()> note_denials(const Sandbox& sandbox);

}  // namespace sbx::runtime
