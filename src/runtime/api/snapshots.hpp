// Reads a sandbox's files for the store: checkpoint, diff, patch and commit. This is what restores
// and forks share with them.
#pragma once

#include "runtime/call.hpp"
#include "store/store.hpp"

namespace sbx::runtime {

// The argument `include`, as instance::while_frozen takes it.
Result<std::vector<std::string>> read_include(const Sandbox& sandbox, Fields& arguments);

// These block, and need the sandbox's exclusive turn.
// Within instance::while_frozen, which gave `files`.
Result<store::Checkpoint> save_frozen(const Call& call, store::Store& store,
                                      const store::Files& files, store::SaveOptions options);
Result<std::vector<Change>> changes_since(const Call& call, store::Store& store,
                                          const std::string& id);

}  // namespace sbx::runtime
