// One entry of a tar archive, and the names that are special in a layer.
#pragma once

#include <cstdint>
#include <ctime>
#include <string>
#include <string_view>

#include "base/attributes.hpp"

namespace sbx::image {

inline constexpr std::size_t kTarBlock = 512;
// ".wh.NAME" deletes the NAME of the layers below.
inline constexpr std::string_view kWhiteout = ".wh.";

struct TarEntry {
  // The values are those of a header's type field.
  enum class Type : char {
    File = '0',
    HardLink = '1',
    Symlink = '2',
    Device = '3',
    Directory = '5',
    Fifo = '6',
  };

  std::string path;
  Type type = Type::File;
  std::uint32_t mode = 0644;
  std::uint64_t size = 0;  // of a file
  std::string target;      // of either kind of link
  std::uint64_t uid = 0;
  std::uint64_t gid = 0;
  timespec mtime{};
  Attributes attributes;
};

}  // namespace sbx::image
