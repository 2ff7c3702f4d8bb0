// Copies a file or a tree between the host and a sandbox. Trees merge, links stay links, holes stay
// holes, and devices, sockets and FIFOs are left out. Only the source itself is followed if it is a
// link. Neither copies more than `most` bytes.
#pragma once

#include "base/disk_floor.hpp"
#include "files/files.hpp"

namespace sbx::files {

// What an upload has to fit in.
struct Room {
  std::function<Status(std::uint64_t bytes)>
      admit;  // asked once for each byte, before it is written
  DiskShare& space;
};

// To a new path, it is refused before anything is written. Into a directory that exists, where it
// may replace files, it is refused at the first file that does not fit.
Status upload(Files& files, const std::string& host_path, const std::string& path,
              std::uint64_t most, const Room& room);
// Never writes through a link on the host at or beneath `host_path`, and drops set-id bits.
Status download(Files& files, const std::string& path, const std::string& host_path,
                std::uint64_t most);

}  // namespace sbx::files
