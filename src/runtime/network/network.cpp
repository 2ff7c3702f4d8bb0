#include "runtime/network/network.hpp"

#include "runtime/runtime.hpp"

namespace sbx::runtime {

std::vector<Method> network_methods() { return {}; }

Status open_network(Sandbox& sandbox) {
  if (sandbox.options.access.empty()) return {};
  return Error{Code::Unsupported, "this build has no network"};
}

void close_network(Sandbox&) {}

std::function<std::vector<std::string>()> note_denials(const Sandbox&) { return {}; }

}  // namespace sbx::runtime
