// Descriptors that are opened ahead only save time, so all of them together get a small part of the
// host's limit, and never crowd out those that are needed.
#pragma once

#include <memory>

namespace sbx::exec {

// Counts this many for as long as the token lasts. Null if there is no room for them.
std::shared_ptr<void> allow_spare_descriptors(std::size_t count);

}  // namespace sbx::exec
