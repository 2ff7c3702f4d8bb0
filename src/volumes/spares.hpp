// Directories of closed sandboxes, kept because restoring one by difference is far quicker than
// writing a tree anew. Each goes only to the tenant that left it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <thread>

#include "store/tree.hpp"

namespace sbx::volumes {

// For any thread. Its calls block.
class Spares {
 public:
  struct Key {
    std::string tenant;
    std::string tree;
    std::string origin;  // only preferred
  };

  // They are kept in `scratch`, and left there at the end. None is kept on a disk that is near
  // `floor` free bytes.
  Spares(std::string scratch, std::uint64_t floor) : scratch_(std::move(scratch)), floor_(floor) {}
  ~Spares();

  // Moves the directory at `path` away, if it can.
  void keep(Key key, const std::string& path, std::shared_ptr<store::Tree> tree,
            store::Access access);
  // Moves one to `path`. Null if there is none.
  std::shared_ptr<store::Tree> take(const Key& key, const std::string& path);
  // Removes them all.
  void drop();

 private:
  struct Spare;
  // Whether it is fit to keep, which is worked out once.
  bool examine(Spare& spare);
  std::shared_ptr<Spare> take_surplus();
  void tend();

  const std::string scratch_;
  const std::uint64_t floor_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::list<std::shared_ptr<Spare>> spares_;  // newest first
  std::uint64_t kept_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace sbx::volumes
