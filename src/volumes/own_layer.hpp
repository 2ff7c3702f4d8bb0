// The small layer that lies on every image: mount points, and the files that tell of the sandbox's
// name and network. They are ordinary files there, which root can edit or replace.
#pragma once

#include "image/image.hpp"
#include "volumes/layers.hpp"

namespace sbx::volumes {

struct OwnLayer {
  std::string path;
  std::string shell;   // the image's bash, or else /bin/sh
  SharedLayer holder;  // which keeps it on disk
};

// For any thread.
class OwnLayers {
 public:
  // `resolver` is the address of the sandboxes' name server.
  OwnLayers(std::string scratch, std::uint32_t resolver, link::Launcher& launcher,
            loop::Workers& cleaners)
      : resolver_(resolver), launcher_(launcher), made_(std::move(scratch), launcher, cleaners) {}

  // Makes it at the image's first use. Blocks.
  Result<OwnLayer> of(const image::Unpacked& image);

 private:
  Status make(const std::vector<std::string>& layers, const std::string& directory);

  const std::uint32_t resolver_;
  link::Launcher& launcher_;
  Layers made_;  // by the image's id
};

}  // namespace sbx::volumes
