// Tells what changes at a path in a sandbox, from the kernel's events. Each call blocks, on one
// worker at a time.
#pragma once

#include <sys/inotify.h>

#include <map>
#include <set>

#include "base/change.hpp"
#include "files/files.hpp"
#include "files/watch_allowance.hpp"

namespace sbx::files {

class ChangeReader {
 public:
  static constexpr std::size_t kMostDirectories = 16384;

  // `path` is a directory or a file. `tenant` is as for the allowance.
  static Result<ChangeReader> open(Files& files, const std::string& path, bool recursive,
                                   WatchAllowance allowance, std::string tenant);

  // Readable when `read` has something to look at.
  [[nodiscard]] int fd() const { return events_.get(); }
  // Appends some of the changes, or none. After an error no more will come.
  Status read(Files& files, std::vector<Change>& changes);

 private:
  Status watch(Files& files, int directory, const std::string& path);
  Status watch_beneath(Files& files, int directory, const std::string& path, int depth);
  Status watch_subdirectory(Files& files, const std::string& path, int depth);
  void forget_beneath(const std::string& path);
  Status follow(Files& files, const inotify_event& event, const std::string& name);
  Status count_work(const std::string& path);
  Status report(std::string path, Change::Kind kind);

  WatchAllowance allowance_;
  std::string tenant_;
  WatchAllowance::Lease instance_;
  std::vector<WatchAllowance::Lease> directories_;
  Fd events_;
  std::string top_;
  std::string only_;  // the name of the one file that is wanted, or empty
  bool recursive_ = false;
  std::map<int, std::string> paths_;  // by watch
  std::map<std::string, int> watches_;
  std::size_t path_bytes_ = 0;
  // Found in a new directory, and so perhaps the subject of an event that is yet to be read.
  std::set<std::string> found_;
  std::vector<Change>* changes_ = nullptr;  // during `read`
  // Of one `read`, or of `open`.
  std::size_t bytes_met_ = 0;
  std::size_t directories_met_ = 0;
};

}  // namespace sbx::files
