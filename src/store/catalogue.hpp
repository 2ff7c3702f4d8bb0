// The SQLite file that lists a store's checkpoints and says where its objects lie.
//
// A catalogue that is lost does not open. One that is older than its witness can be read, so that
// its checkpoints can be rescued, but nothing is changed or removed on its word.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "base/disk_floor.hpp"
#include "base/fd.hpp"
#include "base/sqlite.hpp"
#include "store/witness.hpp"

namespace sbx::store {

// What one object's row may take, in the catalogue or in its log.
constexpr std::uint64_t kIndexBytesPerObject = 128;

struct Usage {
  std::uint64_t packed = 0;   // the packs' total
  std::uint64_t charged = 0;  // with the catalogue's rows: what the storage quota counts
  std::uint64_t objects = 0;
  std::uint64_t catalogue = 0;  // the size of its file, once its log is written into that
};

// Gives back the space that the store at `path` holds for a full disk, until its next change.
void release_reserve(const std::string& path);

struct Catalogue {
  // `floor` may be null.
  static Result<std::unique_ptr<Catalogue>> open(const std::string& path, DiskFloor* floor);

  // These take `mutex`.
  Result<Usage> usage();
  // Runs `work` in a transaction. Corrupt, with nothing changed, unless the catalogue is current.
  Status change(const std::function<Status()>& work);
  // The same for work that frees space, which succeeds on a full disk too. It may run twice.
  Status change_to_free(const std::function<Status()>& work);
  // Reads all of it. Corrupt, with the cure, unless it is current and agrees with itself.
  Status check_whole();

  // These need `mutex`.
  Result<Usage> read_usage();
  Status check_current();

  // Corrupt: "the checkpoint catalogue in ... `fault`", and the cure.
  [[nodiscard]] Error unfit(const std::string& fault) const;
  // The same for an error of SQLite's that shows damage. Any other comes back as it is.
  [[nodiscard]] Error explained(const Error& error) const;

  Fd directory;
  Fd packs;
  DiskFloor* floor = nullptr;
  std::mutex mutex;  // guards db
  Database db;

 private:
  Status connect();
  Status add_accounts();
  Result<Progress> read_progress();
  Result<bool> has_accounts();
  Status transact(const std::function<Status()>& work);
  Status check_tables();
  void keep_reserve();

  std::string path_;
  ino_t inode_ = 0;
};

}  // namespace sbx::store
