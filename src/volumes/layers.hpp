// Directories that sandboxes share as the lower layers of their overlays: a checkpoint that has
// been written out, or a copy of the files of a fork's parent. Nothing ever changes one.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "link/launcher.hpp"
#include "loop/workers.hpp"
#include "store/tree.hpp"

namespace sbx::volumes {

// Its directory is removed once its last owner has gone.
struct Layer {
  std::string path;
  std::shared_ptr<store::Tree> tree;
  std::uint64_t data = 0;  // in its files, at most
  std::uint64_t disk = 0;  // as a sandbox's limit counts it
  // If set, the directory holds only a difference from this layer, and the sizes are those of what
  // the two show together. See store::Stacking.
  std::shared_ptr<const Layer> base;
  std::uint64_t waste = 0;  // the disk that the two take beyond that

  // What an overlay needs to show it, bottom first.
  [[nodiscard]] std::vector<const Layer*> parts() const {
    return base ? std::vector{base.get(), this} : std::vector{this};
  }
};
using SharedLayer = std::shared_ptr<const Layer>;

// For any thread, but not within Launcher::as_owner. Its calls block.
class Layers {
 public:
  struct Wanted {
    std::string key;  // equal keys mean equal files, of one tenant
    std::uint64_t bytes = 0;
    store::Access access;
    // Only for a whole root. Those of one family lie on one image, and are of one tenant.
    std::string family;
  };

  // The last two must outlive every layer.
  Layers(std::string scratch, const link::Launcher& launcher, loop::Workers& cleaners)
      : scratch_(std::move(scratch)), launcher_(launcher), cleaners_(cleaners) {}

  // Unless that layer exists, or another thread is making it, has `fill` write it into an empty
  // one. The last few stay for a later call even when no sandbox has them.
  Result<SharedLayer> get(Wanted wanted, const std::function<Status(Layer&)>& fill);
  // The newest few layers of the family that exist and have no base, newest first.
  std::vector<SharedLayer> bases_of(const std::string& family);
  // Lets the last few go. The ones that no sandbox has are removed before it returns. It may be
  // called within `fill`, and within Launcher::as_owner.
  void drop_recent();
  // The same for these.
  static void let_go(std::vector<SharedLayer> layers);

 private:
  struct Slot {
    std::mutex making;
    std::weak_ptr<const Layer> layer;
  };
  std::shared_ptr<Slot> slot_for(const std::string& key);
  Result<std::shared_ptr<Layer>> make_empty(Wanted wanted);
  void add_base(const std::string& family, const SharedLayer& layer);
  void keep_recent(const SharedLayer& layer);

  const std::string scratch_;
  const link::Launcher& launcher_;
  loop::Workers& cleaners_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Slot>> slots_;
  std::list<SharedLayer> recent_;                                        // newest first
  std::list<std::pair<std::string, std::weak_ptr<const Layer>>> bases_;  // with their families
};

}  // namespace sbx::volumes
