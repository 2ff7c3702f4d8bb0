// A file of the host's that gathers bytes for a sandbox's file. It holds no descriptor between
// calls. Each call blocks, and is for one thread at a time.
#pragma once

#include <cstdint>
#include <string>

#include "base/result.hpp"

namespace sbx::files {

class Spool {
 public:
  explicit Spool(std::string path) : path_(std::move(path)) {}

  Status create() const;
  Status append(std::string_view data);
  // The disk that `move_to` needs beyond what the spool has, if the file is on the same one.
  [[nodiscard]] Result<std::uint64_t> room_to_move() const;
  // Writes it all to `file`, and frees each part that has gone, where the file system can.
  Status move_to(int file) const;
  void remove() const;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }

 private:
  std::string path_;
  std::uint64_t size_ = 0;
};

}  // namespace sbx::files
