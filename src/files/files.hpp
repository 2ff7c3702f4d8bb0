// files owns the file API: reading, writing and transferring a sandbox's files through its daemon.
// It may include link, and what that includes.
//
// File operations in a sandbox's view. The daemon opens and changes things, as the caller's user;
// the host reads and writes the descriptors that it hands back. Each call blocks, on a worker.
#pragma once

#include <functional>
#include <memory>

#include "base/fd.hpp"
#include "link/daemon.hpp"
#include "link/launcher.hpp"
#include "loop/operation.hpp"

namespace sbx::files {

struct FileInfo {
  std::string name;
  mode_t mode = 0;  // with its type
  std::int64_t size = 0;
  double mtime = 0;
  // Only `stat` gives these. See wire::StatFile.
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  std::string target;
  std::string link_id;
  std::vector<wire::Attribute> attributes;
};

// Paths are absolute, or in an image may start with "~". A call stops early if `reply` is
// cancelled.
class Files {
 public:
  static constexpr std::uint64_t kLargestRead = 1 << 30;
  static constexpr std::size_t kLongestListing = 1'000'000;
  static constexpr int kDeepest = 200;  // levels that remove, upload and download descend

  // Every call acts as `user`, which is empty unless the sandbox has an image.
  Files(loop::Loop& loop, const link::Launcher& launcher, std::shared_ptr<link::Daemon> daemon,
        loop::Reply reply, std::string user)
      : loop_(loop),
        launcher_(launcher),
        daemon_(std::move(daemon)),
        reply_(std::move(reply)),
        user_(std::move(user)) {}

  Result<std::string> read(const std::string& path, std::uint64_t offset,
                           std::optional<std::uint64_t> size);
  Status write(const std::string& path, std::string_view data, std::optional<mode_t> mode,
               bool append = false);
  // The same, with `fill` to write the open file.
  Status write_with(const std::string& path, const std::function<Status(int file)>& fill,
                    std::optional<mode_t> mode, bool append = false);
  // Changes nothing, and fails as a write would for its path, its mode or the user's rights.
  Status check_write(const std::string& path, std::optional<mode_t> mode);
  Result<std::vector<FileInfo>> list(const std::string& path);
  Result<FileInfo> stat(const std::string& path, bool follow, bool with_attributes = false);
  Result<bool> exists(const std::string& path);
  Status make_directory(const std::string& path);
  Status remove(const std::string& path, bool recursive);
  Status rename(const std::string& path, const std::string& other);

  // Gives only a regular file or a directory, as asked.
  Result<Fd> open(wire::OpenFile request,
                  link::Daemon::Until until = link::Daemon::Until::Answered);
  // Where the file that `open` gave is in the sandbox, with no link in the way.
  static Result<std::string> real_path(int fd) { return read_link(AT_FDCWD, path_of_fd(fd)); }
  Status change(wire::ChangeFile request);
  // Removes a file even after the caller has cancelled.
  void discard(const std::string& path);
  // The entries of an open directory, by name.
  Result<std::vector<FileInfo>> entries_of(int dir, const std::string& shown);
  // For the host's own calls on a descriptor that the daemon opened. In an image its file may
  // belong to a user over whom the host has no rights; `work` gets them, as in Launcher::as_owner.
  Status as_owner(const std::function<Status()>& work) const;
  // Fails once the caller has cancelled, or `depth` is too great.
  [[nodiscard]] Status may_continue(const std::string& path, int depth = 0) const;
  [[nodiscard]] const loop::Reply& reply() const { return reply_; }

 private:
  Status remove_recursively(const std::string& path, int depth);

  loop::Loop& loop_;
  const link::Launcher& launcher_;
  std::shared_ptr<link::Daemon> daemon_;
  loop::Reply reply_;
  std::string user_;
};

}  // namespace sbx::files
