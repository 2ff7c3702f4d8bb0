#include "volumes/spares.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <utility>

#include "base/thread.hpp"
#include "base/tree.hpp"
#include "limits/disk.hpp"
#include "loop/loop.hpp"

namespace sbx::volumes {
namespace {

constexpr std::size_t kMostSpares = 16;
constexpr std::uint64_t kMostSpareBytes = std::uint64_t{8} << 30;
constexpr std::uint64_t kLeastFreeForSpares = 1 << 30;
constexpr std::chrono::minutes kSpareLifetime(5);

}  // namespace

struct Spares::Spare {
  Spare(Key of, std::string at, std::shared_ptr<store::Tree> known, store::Access how)
      : key(std::move(of)), path(std::move(at)), tree(std::move(known)), access(std::move(how)) {}

  Key key;
  std::string path;
  std::shared_ptr<store::Tree> tree;
  store::Access access;
  std::chrono::steady_clock::time_point expires = std::chrono::steady_clock::now() + kSpareLifetime;
  std::once_flag once;
  std::atomic<bool> examined = false;
  std::optional<std::uint64_t> bytes;  // once examined, if it is fit
};

Spares::~Spares() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void Spares::keep(Key key, const std::string& path, std::shared_ptr<store::Tree> tree,
                  store::Access access) {
  if (limits::free_space(scratch_).bytes < floor_ + kLeastFreeForSpares) return;
  const std::lock_guard lock(mutex_);
  // Room for twice as many, since half are homes that will prove too small. Past that, sandboxes
  // close faster than their directories can be examined.
  if (spares_.size() >= 2 * kMostSpares) return;
  if (!thread_.joinable()) {
    auto started = start_thread("sbx-spares", [this] { loop::contain([this] { tend(); }); });
    if (!started) return;
    thread_ = started.take();
  }
  const std::string kept = scratch_ + "/spare-" + std::to_string(++kept_);
  // Moving a directory writes to it.
  if (::chmod(path.c_str(), 0755) < 0 || ::rename(path.c_str(), kept.c_str()) < 0) return;
  spares_.push_front(
      std::make_shared<Spare>(std::move(key), kept, std::move(tree), std::move(access)));
  wake_.notify_all();
}

bool Spares::examine(Spare& spare) {
  std::call_once(spare.once, [&] {
    // A restore leaves these alone, and the next sandbox must not find them.
    const auto remove = [&](const std::string& name) {
      return static_cast<bool>(remove_tree(AT_FDCWD, spare.path + "/" + name));
    };
    const bool emptied = std::ranges::all_of(spare.access.untouched, remove) &&
                         std::ranges::all_of(spare.access.optional, remove);
    spare.tree->set_access(spare.access);
    const auto bytes = spare.tree->retire(kMostSpareBytes, [this] { return stopping_.load(); });
    if (emptied && bytes) spare.bytes = *bytes;
    spare.examined = true;
  });
  return spare.bytes.has_value();
}

std::shared_ptr<store::Tree> Spares::take(const Key& key, const std::string& path) {
  std::unique_lock lock(mutex_);
  const auto merit = [&](const std::shared_ptr<Spare>& spare) {
    if (spare->key.tenant != key.tenant || spare->key.tree != key.tree) return 0;
    if (spare->examined && !spare->bytes) return 0;
    return (spare->key.origin == key.origin ? 3 : 1) + (spare->examined ? 1 : 0);
  };
  const auto best = std::ranges::max_element(spares_, {}, merit);
  if (best == spares_.end() || merit(*best) == 0) return nullptr;
  const std::shared_ptr<Spare> spare = std::move(*best);
  spares_.erase(best);
  lock.unlock();
  if (examine(*spare) && ::rename(spare->path.c_str(), path.c_str()) == 0) return spare->tree;
  lock.lock();
  spare->expires = {};
  spares_.push_back(spare);
  wake_.notify_all();
  return nullptr;
}

void Spares::drop() {
  std::unique_lock lock(mutex_);
  const auto dropped = std::exchange(spares_, {});
  lock.unlock();
  for (const auto& spare : dropped) {
    std::call_once(spare->once, [] {});  // waits for an examination, or forestalls it
    (void)spare->tree->followed();       // waits for a reader, whose open file would keep its space
    (void)remove_tree(AT_FDCWD, spare->path);
  }
}

std::shared_ptr<Spares::Spare> Spares::take_surplus() {
  std::size_t count = 0;
  std::uint64_t bytes = 0;
  for (auto at = spares_.begin(); at != spares_.end(); ++at) {
    std::shared_ptr<Spare> spare = *at;
    if (!spare->examined) continue;
    bytes += spare->bytes.value_or(0);
    if (!spare->bytes || ++count > kMostSpares || bytes > kMostSpareBytes ||
        spare->expires <= std::chrono::steady_clock::now()) {
      spares_.erase(at);
      return spare;
    }
  }
  return nullptr;
}

void Spares::tend() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const auto next = std::ranges::find_if(spares_, [](auto& spare) { return !spare->examined; });
    std::shared_ptr<Spare> fresh = next != spares_.end() ? *next : nullptr;
    std::shared_ptr<Spare> surplus = take_surplus();
    if (!fresh && !surplus) {
      if (spares_.empty()) {
        wake_.wait(lock);
      } else {
        wake_.wait_until(lock, std::chrono::steady_clock::time_point(spares_.back()->expires));
      }
      continue;
    }
    lock.unlock();
    if (fresh) examine(*fresh);
    if (surplus) (void)remove_tree(AT_FDCWD, surplus->path);
    fresh.reset();
    surplus.reset();
    lock.lock();
  }
}

}  // namespace sbx::volumes
