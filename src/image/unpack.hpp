// Applies a layer's tar to a root. The tar is hostile: nothing that it holds can land outside.
#pragma once

#include "image/host.hpp"
#include "image/tar_reader.hpp"

namespace sbx::image {

// What the layers of one image have come to so far.
struct Expansion {
  std::uint64_t packed = 0;   // their blobs, each counted once
  std::uint64_t read = 0;     // their tars
  std::uint64_t written = 0;  // their files, and a block for each entry
};

// Each names the limit that is passed.
Status check_expansion(std::uint64_t packed, std::uint64_t bytes);
Status check_layer_size(std::uint64_t bytes, const Settings& settings);
Status check_entry_count(std::uint64_t entries, const Settings& settings);

// `root` shows the layers below, so a whiteout is a plain deletion. Call it inside Host::as_owner.
// It does not read `tar` past the archive's end.
Status apply_tar(const Host& host, Source tar, int root, Expansion& expansion,
                 const Proceed& proceed);

// The same for a layer's blob, which it decompresses on a second thread. Unless `diff_id` is empty,
// the tar must have that digest. `advance` hears of the blob's bytes as they are read.
Status apply_blob(const Host& host, int blob, const std::string& diff_id, int root,
                  Expansion& expansion, const std::function<Status(std::uint64_t)>& advance);

}  // namespace sbx::image
