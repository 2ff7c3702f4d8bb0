// Turns a checkpoint, or the files of a fork's parent, into layers that sandboxes share. These
// block.
#pragma once

#include "instance/claim.hpp"
#include "store/store.hpp"

namespace sbx::instance {

// Of a checkpoint that has no image.
Result<volumes::SharedLayer> layer_of_checkpoint(Services& services, const control::Tenant& tenant,
                                                 const std::string& id,
                                                 const store::Outline& outline,
                                                 const std::string& tree, const store::Job& job);
// To lie on the base of `stack`, which has the checkpoint's image. `freed` is as in
// store::RestoreOptions.
Result<volumes::SharedLayer> root_of_checkpoint(Services& services, const control::Tenant& tenant,
                                                const std::string& id,
                                                const store::Outline& outline,
                                                const volumes::ImageStack& stack,
                                                const store::Job& job, std::uint64_t freed = 0);

// For a fork's claim, with the parent's turn: a layer for each of the parent's trees that is named,
// all of one moment. Forks of a parent that has not changed get the same layers. That of a root
// lies on the parent's own shared layers, unless it sets StoredFiles::flattened.
Result<std::map<std::string, volumes::SharedLayer>> layers_of_parent(
    const Claim& claim, const std::vector<std::string>& trees);
// The same for all of a parent that has an image. A workspace's layer goes into the claim's files.
Result<volumes::ImageStack> stack_for_fork(Claim& claim);

}  // namespace sbx::instance
