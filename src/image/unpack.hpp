// Applies a layer's tar to a root. The tar is hostile: nothing that it holds can land outside.
#pragma once

#include "image/host.hpp"
#include "image/tar_reader.hpp"

namespace sbx::image {

// The most that a blob of that size may unpack to. `check` names the limit that `bytes` passes.
struct SizeLimit {
  std::uint64_t blob_size;
  std::uint64_t max_layer_size;
  Status check(std::uint64_t bytes) const;
};
Status check_entry_count(std::uint64_t entries, const Settings& settings);

// `root` shows the layers below, so a whiteout is a plain deletion. Call it inside Host::as_owner.
// It does not read `tar` past the archive's end.
Status apply_tar(const Host& host, Source tar, int root, const SizeLimit& limit,
                 const Proceed& proceed);

// The same for a layer's blob, which it decompresses on a second thread. Unless `diff_id` is empty,
// the tar must have that digest. `advance` hears of the blob's bytes as they are read.
Status apply_blob(const Host& host, int blob, const std::string& diff_id, int root,
                  const std::function<Status(std::uint64_t)>& advance);

}  // namespace sbx::image
