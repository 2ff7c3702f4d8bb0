#include "volumes/layers.hpp"

#include "base/text.hpp"
#include "limits/disk.hpp"

namespace sbx::volumes {
namespace {

constexpr std::size_t kMostRecentLayers = 16;
constexpr std::size_t kMostBases = 4;
constexpr std::uint64_t kMostRecentBytes = std::uint64_t{8} << 30;

// Set while this thread wants the space of the layers that it lets go, and so removes them itself.
thread_local bool removes_layers = false;

}  // namespace

std::shared_ptr<Layers::Slot> Layers::slot_for(const std::string& key) {
  const std::lock_guard lock(mutex_);
  if (const auto known = slots_.find(key); known != slots_.end()) return known->second;
  std::erase_if(slots_, [](const auto& slot) {
    const std::unique_lock idle(slot.second->making, std::try_to_lock);
    return idle && slot.second.use_count() == 1 && slot.second->layer.expired();
  });
  return slots_[key] = std::make_shared<Slot>();
}

Result<std::shared_ptr<Layer>> Layers::make_empty(Wanted wanted) {
  const std::string path = scratch_ + "/layer-" + SBX_TRY(random_hex(8));
  SBX_TRY(check(::mkdir(path.c_str(), 0700), "mkdir", path));
  const auto remove = [&launcher = launcher_, &cleaners = cleaners_](const Layer* layer) {
    auto task = [&launcher, owned = SharedLayer(layer)] {
      (void)launcher.remove_tree(owned->path);
    };
    if (removes_layers) return task();
    // Once they have stopped, the whole scratch directory is about to go.
    (void)cleaners.post(std::move(task));
  };
  std::shared_ptr<Layer> layer(new Layer{.path = path, .data = wanted.bytes}, remove);
  wanted.access.immutable = true;
  layer->tree = std::make_shared<store::Tree>(
      SBX_TRY(open_at(AT_FDCWD, path, O_PATH | O_DIRECTORY)), std::move(wanted.access));
  return layer;
}

void Layers::keep_recent(const SharedLayer& layer) {
  const std::lock_guard lock(mutex_);
  recent_.remove(layer);
  recent_.push_front(layer);
  std::size_t count = 0;
  std::uint64_t total = 0;
  std::erase_if(recent_, [&](const auto& kept) {
    total += kept->disk;
    ++count;
    return count > kMostRecentLayers || (count > 1 && total > kMostRecentBytes);
  });
}

void Layers::drop_recent() {
  std::list<SharedLayer> dropped;
  {
    const std::lock_guard lock(mutex_);
    dropped.swap(recent_);
  }
  let_go({std::move_iterator(dropped.begin()), std::move_iterator(dropped.end())});
}

void Layers::let_go(std::vector<SharedLayer> layers) {
  removes_layers = true;
  layers.clear();
  removes_layers = false;
}

std::vector<SharedLayer> Layers::bases_of(const std::string& family) {
  std::vector<SharedLayer> found;
  const std::lock_guard lock(mutex_);
  for (const auto& [its_family, base] : bases_) {
    if (its_family != family || found.size() == kMostBases) continue;
    if (SharedLayer alive = base.lock()) found.push_back(std::move(alive));
  }
  return found;
}

void Layers::add_base(const std::string& family, const SharedLayer& layer) {
  const std::lock_guard lock(mutex_);
  std::erase_if(bases_, [](const auto& base) { return base.second.expired(); });
  bases_.emplace_front(family, layer);
}

Result<SharedLayer> Layers::get(Wanted wanted, const std::function<Status(Layer&)>& fill) {
  const auto slot = slot_for(wanted.key);
  const std::lock_guard making(slot->making);
  SharedLayer layer = slot->layer.lock();
  if (!layer) {
    const std::string family = wanted.family;
    const auto made = SBX_TRY(make_empty(std::move(wanted)));
    SBX_TRY(fill(*made));
    SBX_TRY(launcher_.as_owner([&] {
      // No mode keeps the owner out.
      const limits::LockedOpener none = [](int, const std::string& name, int) {
        return system_error("open", name, EACCES);
      };
      made->disk = limits::measure_tree(made->path, 0, none, [] { return false; });
      return Status();
    }));
    if (made->base) {
      made->disk += made->base->disk - made->waste;
    } else if (!family.empty()) {
      add_base(family, made);
    }
    slot->layer = layer = made;
  }
  keep_recent(layer);
  return layer;
}

}  // namespace sbx::volumes
