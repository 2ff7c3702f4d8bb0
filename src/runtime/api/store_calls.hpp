// What the handlers of checkpoints, images and workspaces share.
#pragma once

#include <functional>

#include "image/image.hpp"
#include "instance/checkpoints.hpp"
#include "loop/workers.hpp"
#include "runtime/call.hpp"
#include "store/store.hpp"

namespace sbx::runtime {

// Reports its progress to the caller, and gives up with them. `call` must outlive it.
store::Job job_for(const Call& call, const char* phase);
// Needs the scope `host` if the call's sandbox works in a host directory.
Status admit_to_host_directory(const Call& call);
// A sandbox's checkpoints are its owner's, even when the operator asks for them.
const control::Tenant& tenant_of(const Call& call);

// Answers with what `work` returns. A call on a sandbox first takes its exclusive turn.
Status answer_on(loop::Workers& workers, const Call& call,
                 std::function<Result<Json>(const Call&)> work);
// The same with the tenant's store, once the arguments have proved good.
using StoreWork = std::function<Result<Json>(const Call&, store::Store&)>;
Status quick_call(const Call& call, Fields& arguments, StoreWork work);
Status long_call(const Call& call, Fields& arguments, StoreWork work);
// The same, for an answer that is the DONE event's data, and not JSON.
Status long_call_for_data(const Call& call, Fields& arguments,
                          std::function<Result<std::string>(const Call&, store::Store&)> work);

// Has `write` fill a new file, which takes the path only once it is whole and durable.
Status write_host_file(std::string path, const std::function<Status(int fd)>& write);

Json describe_image(const image::Image& image);
Json describe_checkpoint(const store::Checkpoint& checkpoint);
Json describe_change(const Change& change);
Json describe_changes(const std::vector<Change>& changes);

}  // namespace sbx::runtime
