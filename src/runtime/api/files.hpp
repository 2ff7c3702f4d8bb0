// The file API, from the gate to the daemon.
#pragma once

#include "runtime/call.hpp"

namespace sbx::runtime {

struct FileRequest {
  enum class Action : std::uint8_t {
    Read,
    Write,
    List,
    Stat,
    Exists,
    MakeDirectory,
    Remove,
    Rename,
    Upload,
    Download,
    // The rest are methods, with JSON arguments.
    Link,
    HardLink,
    Metadata,
    SetMetadata
  };
  Action action = Action::Read;
  std::string path;
  std::string other;
  std::string data;
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> size;  // to read; or that a writer had, in place of `data`
  std::optional<mode_t> mode;
  bool recursive = false;
  std::string user;  // empty for the sandbox's own
  bool append = false;
  std::optional<std::uint32_t> uid;
  std::optional<std::uint32_t> gid;
  std::optional<double> mtime;
  std::vector<wire::Attribute> attributes;
};
// Runs on the caller's thread, and does not block.
Status use_files(const Call& call, FileRequest request);
// The first step of that: makes its paths absolute, and its user the one to tell the daemon.
Status complete_request(const Sandbox& sandbox, FileRequest& request);

// These two block. A directory on the host's disk that a write to `path` would take space from.
Result<Fd> disk_of(const Sandbox& sandbox, const std::string& path);
Result<bool> is_state_disk(const Sandbox& sandbox, int disk);

}  // namespace sbx::runtime
