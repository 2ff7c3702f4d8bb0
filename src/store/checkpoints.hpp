// Checkpoints as the catalogue holds them, and the objects that each one reaches.
#pragma once

#include "store/image_view.hpp"
#include "store/packs.hpp"
#include "store/store.hpp"

namespace sbx::store {

struct Loaded {
  Digest address;
  Manifest manifest;
};
Result<Loaded> load_manifest(Reader& reader, const std::string& id);

// `the image "python:3.12" (sha256:0123456789ab)`, or `no image`.
std::string describe(const ImageRef& image);

// Null for a checkpoint that has no image.
Result<std::unique_ptr<ImageView>> view_of(const ImageRef& named, const ImageAt& image);

// Stores the manifest, and commits the writer together with a new checkpoint.
Result<Checkpoint> publish(Writer& writer, const Manifest& manifest,
                           const std::optional<std::string>& label, double created);

using Addresses = std::unordered_set<Digest, DigestHash>;
using Reached = std::function<Status(const Digest& address)>;
// Calls `reached` for each object that is not yet in `seen`, after all those that it refers to. An
// error gets the path that the object belongs to, and goes to `failed`, which may let the walk go
// on.
Status reach_objects(Reader& reader, const Loaded& checkpoint, Addresses& seen,
                     const Reached& reached,
                     const std::function<Status(const Error&)>& failed = {});

}  // namespace sbx::store
