// Reads a place without a store: to tell whether it has changed, to copy it into a layer that
// sandboxes can share, and to turn it into a layer of an image.
//
// `place` is one of `files`, whose processes are stopped.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "store/format.hpp"
#include "store/job.hpp"
#include "store/tree.hpp"

namespace sbx::store {

class Stacking;

struct LayerOutline {
  Digest content;          // what Outline::contents would hold for a checkpoint of the place
  Totals own;              // of the place's tree alone
  std::uint64_t data = 0;  // with the layers below it, as the sandbox sees them
};
// Of any place, layered or not.
Result<LayerOutline> outline_layer(const Files& files, const Place& place, const Job& job = {});

// Writes the place's own tree into `empty`, with its marks, to be stacked on Place::below. With
// `flatten` it is merged with those layers, to be stacked on the image alone. `stacking` may
// have bases only for a root that is flattened and has no such layers, since it takes turns of its
// own.
Status copy_layer(const Files& files, const Place& place, Tree& empty, bool flatten,
                  const Job& job = {}, Stacking* stacking = nullptr);

struct ChangedEntry {
  const std::string& path;  // from the top, which itself comes first, as ""
  const Entry& entry;
  const std::string& same_as;  // the earlier path of which this is a hard link, or empty
  int content;                 // a regular file's, open for reading, unless `same_as` is set; or -1
};
using ChangeVisitor = std::function<Status(const ChangedEntry&)>;
// Gives each entry that a checkpoint of the place would hold, depth first and in the order of their
// names, on the calling thread.
Status visit_changes(const Files& files, const Place& place, const ChangeVisitor& visit,
                     const Job& job = {});

}  // namespace sbx::store
