// Builds one empty sandbox and tests its walls, so that a host's faults show before the first
// claim.
#pragma once

#include "helper/namespaces.hpp"

namespace sbx::helper {

// Fails if the namespaces or the filter do not work. Otherwise fills in what it found of Landlock.
Result<wire::Hello::Reply> try_sandbox(Namespaces& namespaces, const wire::Hello& hello);

}  // namespace sbx::helper
