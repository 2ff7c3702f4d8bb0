// image owns OCI images: their names, the registry client, archives, unpacking, and the store that
// keeps them in the state directory. It may include base and store.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/fd.hpp"

namespace sbx::image {

struct Image {
  std::string name;        // as `docker images` shows it: "python:3.12-slim"
  std::string id;          // the digest of its configuration, which checkpoints name
  std::string digest;      // of its manifest for this platform
  std::uint64_t size = 0;  // of its layers as stored, in bytes
  double created = 0;      // as its configuration says; 0 if it does not
  std::map<std::string, std::string> env;
  std::string workdir;
  std::string user;
  std::vector<std::string> entrypoint;
  std::vector<std::string> cmd;
  std::string config = "{}";  // all of its configuration's member "config", as JSON
  std::string comment;        // of the last entry in its history
};

// What a commit says of the new image, beside its files.
struct Description {
  std::string config =
      "{}";  // JSON: each member replaces that of Image::config, or if null removes it
  std::string comment;
};

// An image that is ready to mount. While one lives, no process's gc removes the image.
struct Unpacked {
  Image image;
  std::vector<std::string> layers;  // host paths, top first; never empty
  Fd lock;
};

}  // namespace sbx::image
