// The `[images]` section of the configuration.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "image/reference.hpp"

namespace sbx {
class Fields;
}

namespace sbx::image {

struct Settings {
  // By registry: "host[:port][/prefix of repositories]".
  std::map<std::string, std::string> mirrors;
  std::vector<std::string> insecure;  // "host[:port]"
  std::uint64_t max_layer_size = std::uint64_t{32} << 30;
  std::uint64_t max_layer_entries = 2'000'000;
  double stall_timeout = 30;
  // The operator's image that every tenant may use, and that borrows the host's programs.
  std::optional<Reference> host_image;

  void read(Fields& section);
};

}  // namespace sbx::image
