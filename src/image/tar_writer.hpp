// Writes a tar archive in the pax format. The same entries always give the same bytes.
#pragma once

#include <functional>
#include <string>

#include "image/tar_entry.hpp"

namespace sbx::image {

class TarWriter {
 public:
  explicit TarWriter(std::function<Status(std::string_view)> sink) : sink_(std::move(sink)) {}

  // `data` has the entry's size.
  Status add(const TarEntry& entry, std::string_view data = {});
  // Takes the entry's size from the start of `fd`.
  Status add_file(const TarEntry& entry, int fd);
  Status finish();

 private:
  void put_header(const TarEntry& entry);
  void pad();
  Status flush_if_full();

  std::function<Status(std::string_view)> sink_;
  std::string pending_;  // begins at a block's start
};

}  // namespace sbx::image
