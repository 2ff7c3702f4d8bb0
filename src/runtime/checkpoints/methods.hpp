// The named methods on checkpoints and workspaces, and what their handlers share.
#pragma once

#include <functional>

#include "loop/workers.hpp"
#include "runtime/call.hpp"
#include "store/store.hpp"

namespace sbx::runtime {

// On a sandbox's files (sandbox_methods.cpp), and on what a tenant has stored (store_methods.cpp).
std::vector<Method> checkpoint_methods();
std::vector<Method> store_methods();

// A sandbox's checkpoints are its owner's, even when the operator asks for them.
const control::Tenant& tenant_of(const Call& call);

// Answers with what `work` returns. A call on a sandbox first takes its exclusive turn.
Status answer_on(loop::Workers& workers, const Call& call,
                 std::function<Result<Json>(const Call&)> work);
// The same with the tenant's store, once the arguments have proved good.
using StoreWork = std::function<Result<Json>(const Call&, store::Store&)>;
Status quick_call(const Call& call, Fields& arguments, StoreWork work);
Status long_call(const Call& call, Fields& arguments, StoreWork work);

Json describe_checkpoint(const store::Checkpoint& checkpoint);
Json describe_changes(const std::vector<store::Change>& changes);

}  // namespace sbx::runtime
