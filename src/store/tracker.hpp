// Hears from inotify which nodes have changed, so that a survey can pass over the rest.
//
// Every file has a watch of its own. Watching directories alone would miss a write through a hard
// link that is made elsewhere and then removed. A watch fires once, which bounds the queue by the
// number of changed nodes however much is written.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "base/fd.hpp"
#include "store/node.hpp"

namespace sbx::store {

class Tracker {
 public:
  // Null unless this process's share of the user's inotify limits has room for `nodes` more.
  static std::unique_ptr<Tracker> open(std::uint64_t nodes);
  explicit Tracker(Fd inotify) : inotify_(std::move(inotify)) {}
  ~Tracker();

  // Watches what `path` names, and says whether it could. It fails once the watches run out.
  Result<bool> add(Node& node, const std::string& path);
  // Stops watching a node, which the next survey then looks at. From any thread.
  void remove(Node& node);
  void remove_inode(ino_t inode);
  // Removes and distrusts the nodes whose watches have fired. False if events were lost.
  bool drain();

 private:
  struct Watched {
    Node* node;
    ino_t inode;
  };
  using Watches = std::unordered_multimap<int, Watched>;
  void erase(Watches::iterator watch);

  Fd inotify_;
  std::mutex mutex_;
  Watches watches_;  // hard links share a watch
  std::unordered_map<ino_t, int> inodes_;
};

}  // namespace sbx::store
