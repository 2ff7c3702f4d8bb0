// A small file beside the catalogue that says how far the catalogue has come. It is written after
// each commit, so it may lag behind a true catalogue, but is never ahead of one.
#pragma once

#include <cstdint>
#include <optional>

#include "base/result.hpp"

namespace sbx::store {

struct Progress {
  std::int64_t store = 0;  // random, and never changes
  std::int64_t changes = 0;
};

// Nothing if the store in `directory` has no witness, or none that can be understood.
Result<std::optional<Progress>> read_witness(int directory);
// Leaves one that is further on as it is.
Status advance_witness(int directory, const Progress& progress);

}  // namespace sbx::store
