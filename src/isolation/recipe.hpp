// isolation owns what a sandbox is made of: its namespaces, root file system, system call filter
// and Landlock rules. It may include base.
//
// The host writes a Recipe, which is only data; the helper carries it out.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/result.hpp"

namespace sbx::isolation {

inline constexpr uid_t kAgentId = 1000;  // the uid and gid inside
inline constexpr const char* kHome = "/home/agent";
inline constexpr const char* kWorkspace = "/workspace";
// Without an image: empty, until the sandbox has a secret.
inline constexpr const char* kTrustDirectory = "/run/statesandbox/trust";
inline constexpr const char* kHostname = "sandbox";

struct Mount {
  enum class Kind : std::uint8_t {
    System,   // part of the root: read-only, with its owners as they are
    Device,   // one harmless device node
    Private,  // from the state directory, and already the sandbox user's
    Host,     // the caller's: what its owner owns, the sandbox user owns
    Layered,  // an overlay of `lowers`; `source` holds its directories "upper" and "work"
  };
  Kind kind = Kind::Host;
  std::string source;
  std::string target;
  bool writable = false;
  std::uint64_t device = 0;  // with `inode`: what the host saw at `source`, or 0
  std::uint64_t inode = 0;
  std::vector<std::string> lowers;  // top first
  SBX_FIELDS(kind, source, target, writable, device, inode, lowers)
  bool operator==(const Mount&) const = default;
};

// Whether it is the sandbox's own /tmp or /var/tmp.
inline bool is_temporary(const Mount& mount) {
  return mount.kind == Mount::Kind::Private &&
         (mount.target == "/tmp" || mount.target == "/var/tmp");
}

// Something written into the root's own small file system.
struct Entry {
  enum class Kind : std::uint8_t {
    Directory,
    File,
    Program,  // a file that may be run
    Link,
    Stored,  // all the entries from `path` down, encoded in the host's file that `content` names
  };
  Kind kind = Kind::Directory;
  std::string path;
  std::string content;
  SBX_FIELDS(kind, path, content)
};

// A directory of the root that is the same for a whole pool, and that nobody can write to. The
// launcher builds it once, and each sandbox gets a mount of it.
struct Section {
  std::string path;
  std::vector<Entry> entries;
  std::vector<Mount> mounts;
  SBX_FIELDS(path, entries, mounts)
};

// Layers to leave off. Only a build with SBX_TEST_SWITCHES heeds them.
enum Switch : std::uint8_t {
  kNoLandlock = 1,
  kNoFilter = 2,
  kNoReadOnly = 4,
  kLeakSocket = 8,  // commands get the daemon's socket, to play a daemon that lies
  kDumpable = 16,
};

// Of a sandbox that runs an image, and so has a writable root, and root and other users in it.
struct ImageRoot {
  Mount mount;                  // Layered, at "/"
  std::uint64_t processes = 0;  // the most that all its users may have together, or 0 for any
  std::string workdir;          // made for `user`, if it is missing
  std::string user;
  SBX_FIELDS(mount, processes, workdir, user)

  explicit operator bool() const { return mount.kind == Mount::Kind::Layered; }
};

struct Recipe {
  ImageRoot image;  // or else the root is a small, read-only file system
  std::vector<Entry> entries;
  std::vector<Section> sections;
  std::vector<Mount> mounts;  // parents first
  std::uint64_t shm_size = 0;
  std::uint32_t address = 0;  // of lo, beside 127.0.0.1; in host order
  std::uint8_t prefix = 0;
  std::vector<std::string> filters;  // BPF programs
  std::string command_filter;        // one more, or none, which a claim can still replace
  bool landlock = false;
  std::uint8_t switches = 0;
  SBX_FIELDS(image, entries, sections, mounts, shm_size, address, prefix, filters, command_filter,
             landlock, switches)
};

// The places that Landlock lets a sandbox with these mounts write to.
inline std::vector<std::string> writable_paths(const std::vector<Mount>& mounts, bool has_image) {
  if (has_image) return {"/dev/shm", "/dev/mqueue", "/"};
  std::vector<std::string> paths{"/dev/shm", "/dev/mqueue"};
  for (const Mount& mount : mounts) {
    if (mount.writable) paths.push_back(mount.target);
  }
  return paths;
}

// What a claim changes in a warm sandbox, or a restore in one with an image.
struct Changes {
  std::vector<std::string> unmount;
  std::vector<Entry> entries;
  std::vector<Mount> mounts;
  std::uint64_t shm_size = 0;  // or 0, to keep it
  std::uint8_t switches = 0;
  bool has_image = false;
  bool live = false;  // commands may be running, so it only mounts, and the root stays as it is
  // With an image, and no process but the daemon: a first mount at "/" replaces the root. All the
  // sandbox's other mounts must then follow it.
  [[nodiscard]] bool replaces_root() const { return !mounts.empty() && mounts[0].target == "/"; }
  SBX_FIELDS(unmount, entries, mounts, shm_size, switches, has_image, live)
};

}  // namespace sbx::isolation
