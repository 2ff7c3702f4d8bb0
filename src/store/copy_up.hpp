// Makes the upper layer of an overlay with redirect_dir and index describe itself.
//
// Such an overlay shows two kinds of change that are not in its upper layer: the lower entries of a
// renamed directory, and the other names of a lower hard link that was changed through one of them.
#pragma once

#include <vector>

#include "store/model.hpp"

namespace sbx::store {

// Copies both up, through Place::merged, and says whether `upper` needs a new survey. It and
// `below`, the place's trees, have been surveyed.
Result<bool> copy_up_borrowed(const Place& place, Model& upper, const std::vector<Model*>& below,
                              Meter& meter);

// The directories of an upper layer that have Node::renamed.
std::vector<Node*> renamed_directories(Model& upper);

}  // namespace sbx::store
