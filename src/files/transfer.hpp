// Copies a file or a tree between the host and a sandbox. Trees merge, links stay links, holes stay
// holes, and devices, sockets and FIFOs are left out. Only the source itself is followed if it is a
// link. Neither copies more than `most` bytes.
#pragma once

#include "files/files.hpp"

namespace sbx::files {

Status upload(Files& files, const std::string& host_path, const std::string& path,
              std::uint64_t most);
// Never writes through a link on the host at or beneath `host_path`, and drops set-id bits.
Status download(Files& files, const std::string& path, const std::string& host_path,
                std::uint64_t most);

}  // namespace sbx::files
