// A store and a tree to test with, and a reading of trees that shares no code with the store's.
#pragma once

#include <linux/capability.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/sha256.hpp"
#include "base/text.hpp"
#include "store/store.hpp"
#include "support/support.hpp"

namespace sbx::test {

// Switches this thread's power to override permissions, and says whether it now has it.
inline bool override_permissions(bool on) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  ::syscall(SYS_capget, &header, sets.data());
  const unsigned bits = sets[0].permitted & (1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH);
  sets[0].effective = on ? sets[0].effective | bits : sets[0].effective & ~bits;
  return ::syscall(SYS_capset, &header, sets.data()) == 0 && on && bits != 0;
}

inline std::string noise(std::size_t size, std::uint64_t seed) {
  std::string bytes(size + 8, '\0');
  for (std::size_t at = 0; at < size; at += 8) {
    seed = seed * 6364136223846793005 + 1442695040888963407;
    const std::uint64_t word = seed ^ (seed >> 29);
    __builtin_memcpy(bytes.data() + at, &word, 8);
  }
  bytes.resize(size);
  return bytes;
}

// Each path's type, mode, mtime and content, and the first name of its inode.
using Snapshot = std::map<std::string, std::string>;

inline void snapshot_into(int dir, const std::string& prefix, Snapshot& out,
                          std::map<ino_t, std::string>& names) {
  std::map<std::string, struct stat> entries;
  for (const DirectoryEntry& entry : must(list_directory(dir))) {
    if (::fstatat(dir, entry.name.c_str(), &entries[entry.name], AT_SYMLINK_NOFOLLOW) < 0) {
      FAIL("cannot stat ", entry.name);
    }
  }
  for (const auto& [name, status] : entries) {
    const std::string path = prefix + name;
    std::string& line = out[path];
    line = std::to_string(status.st_mode) + " " + std::to_string(status.st_mtim.tv_sec) + "." +
           std::to_string(status.st_mtim.tv_nsec) + " " +
           names.emplace(status.st_ino, path).first->second + " ";
    if (S_ISREG(status.st_mode)) line += sha256(must(read_file(dir, name))).hex();
    if (S_ISLNK(status.st_mode)) line += must(read_link(dir, name));
    if (S_ISDIR(status.st_mode)) {
      snapshot_into(must(open_at(dir, name, O_RDONLY)).get(), path + "/", out, names);
    }
  }
}

inline Snapshot snapshot(int dir) {
  Snapshot out;
  std::map<ino_t, std::string> names;
  snapshot_into(dir, "", out, names);
  return out;
}

// The first path at which two snapshots differ, or nothing.
inline std::string difference(const Snapshot& one, const Snapshot& other) {
  const auto [a, b] = std::mismatch(one.begin(), one.end(), other.begin(), other.end());
  const auto show = [](auto at, const Snapshot& in) {
    return at == in.end() ? "nothing" : quote(at->first) + " " + at->second;
  };
  return a == one.end() && b == other.end() ? "" : show(a, one) + " against " + show(b, other);
}

inline store::Files files_of(int dir, store::Access access = {}) {
  auto tree = std::make_shared<store::Tree>(must(duplicate(dir)), std::move(access));
  return {{{store::kWorkspace, "/workspace", std::move(tree)}}};
}

struct Rig {
  explicit Rig(store::Access access = {}) : files(files_of(dir.fd(), std::move(access))) {}

  void write(const std::string& path, std::string_view data) const {
    if (const auto slash = path.rfind('/'); slash != std::string::npos) {
      must(make_directories(dir.fd(), path.substr(0, slash)));
    }
    must(write_file(dir.fd(), path, data));
  }
  // Enough files for the tree to be followed.
  void fill(int count = 150) const {
    for (int i = 0; i < count; ++i) {
      write("bulk" + std::to_string(i % 5) + "/" + std::to_string(i), std::to_string(i));
    }
  }
  [[nodiscard]] std::string read(const std::string& path) const {
    return must(read_file(dir.fd(), path));
  }
  [[nodiscard]] std::string at(const std::string& path) const { return dir.path() + "/" + path; }
  [[nodiscard]] struct stat status(const std::string& path) const {
    return must(stat_of(must(open_at(dir.fd(), path, O_PATH | O_NOFOLLOW)).get()));
  }
  [[nodiscard]] bool exists(const std::string& path) const {
    return static_cast<bool>(open_at(dir.fd(), path, O_PATH | O_NOFOLLOW));
  }
  store::Checkpoint save(std::vector<std::string> exclude = {}) const {
    return must(store->save(files, {.exclude = std::move(exclude)}));
  }
  void restore(const store::Checkpoint& checkpoint) const {
    must(store->restore(checkpoint.id, files, {}));
  }
  // Waits out the clock's tick first: what changed within it is not trusted to a watch.
  void follow() const {
    ::usleep(11000);
    files.places.front().tree->follow();
  }
  [[nodiscard]] std::string digest_from_scratch() const {
    return must(store->save(files_of(dir.fd()), {})).digest;
  }

  TempDir state;
  TempDir dir;
  std::shared_ptr<store::Store> store = must(store::Store::open(state.path()));
  store::Files files;
};

}  // namespace sbx::test
