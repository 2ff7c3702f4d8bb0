#include "runtime/checkpoints/checkpoints.hpp"

namespace sbx::runtime {
namespace {

Error no_store() { return {Code::Unsupported, "this build has no workspaces or checkpoints"}; }

}  // namespace

std::vector<Method> checkpoint_methods() { return {}; }
Result<std::unique_ptr<Checkpoints>> Checkpoints::open(Runtime&) {
  return std::make_unique<Checkpoints>();
}
Status Checkpoints::copy_writable(const std::string&, const Tree&) { return no_store(); }
Status Checkpoints::prepare(Claim&) { return no_store(); }
Status Checkpoints::fill(Claim&, Sandbox&) { return no_store(); }
void Checkpoints::release(Sandbox&) {}

}  // namespace sbx::runtime
