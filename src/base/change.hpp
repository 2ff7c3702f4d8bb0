// What has become of one path in a sandbox.
#pragma once

#include <cstdint>
#include <string>

namespace sbx {

struct Change {
  enum class Kind : std::uint8_t { Added, Modified, Deleted };
  std::string path;
  Kind kind;
  bool operator==(const Change&) const = default;
};

}  // namespace sbx
