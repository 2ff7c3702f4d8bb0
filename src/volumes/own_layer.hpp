// The small layer that lies on every image: mount points, and the files that tell of the sandbox's
// name and network. They are ordinary files there, which root can edit or replace.
#pragma once

#include <map>
#include <mutex>

#include "image/image.hpp"
#include "link/launcher.hpp"

namespace sbx::volumes {

struct OwnLayer {
  std::string path;
  std::string shell;  // the image's bash, or else /bin/sh
};

// For any thread.
class OwnLayers {
 public:
  // `resolver` is the address of the sandboxes' name server.
  OwnLayers(std::string scratch, std::uint32_t resolver, link::Launcher& launcher)
      : scratch_(std::move(scratch)), resolver_(resolver), launcher_(launcher) {}

  // Makes it at the image's first use. Blocks.
  Result<OwnLayer> of(const image::Unpacked& image);

 private:
  Result<OwnLayer> make(const std::vector<std::string>& layers);

  const std::string scratch_;
  const std::uint32_t resolver_;
  link::Launcher& launcher_;
  std::mutex mutex_;
  std::map<std::string, OwnLayer> made_;  // by the image's id
};

}  // namespace sbx::volumes
