// What the root of a sandbox with an image is made of, beneath the sandbox's own changes.
#pragma once

#include <memory>

#include "volumes/layers.hpp"
#include "volumes/own_layer.hpp"

namespace sbx::volumes {

// Keeps all its layers on disk.
struct ImageStack {
  std::shared_ptr<const image::Unpacked> image;
  OwnLayer own;
  std::vector<SharedLayer> shared;  // on those, bottom first

  // Each is top first. The base is what a checkpoint's changes are counted from.
  [[nodiscard]] std::vector<std::string> base() const {
    std::vector<std::string> paths{own.path};
    paths.insert(paths.end(), image->layers.begin(), image->layers.end());
    return paths;
  }
  [[nodiscard]] std::vector<std::string> lowers() const {
    std::vector<std::string> paths = base();
    for (const SharedLayer& layer : shared) {
      for (const Layer* part : layer->parts()) paths.insert(paths.begin(), part->path);
    }
    return paths;
  }
};

// All that is fixed as such a sandbox starts. A pool's member serves only a claim that wants the
// same.
struct ImageStart {
  ImageStack stack;
  std::string user;
  std::string workdir;
  std::uint64_t processes = 0;  // as in isolation::ImageRoot

  bool operator==(const ImageStart& other) const {
    return stack.image->image.id == other.stack.image->image.id &&
           stack.shared == other.stack.shared && user == other.user && workdir == other.workdir &&
           processes == other.processes;
  }
};

}  // namespace sbx::volumes
