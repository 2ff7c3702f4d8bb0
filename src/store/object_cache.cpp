#include "store/object_cache.hpp"

#include <atomic>
#include <mutex>

namespace sbx::store {
namespace {

constexpr std::uint64_t kMostCachedBytes = 256 << 20;
constexpr std::uint64_t kCacheEntryBytes = 160;

std::atomic<std::uint64_t> cached_bytes = 0;

}  // namespace

ObjectCache::~ObjectCache() { cached_bytes -= bytes_; }

const Object* ObjectCache::find(const Digest& address) {
  const std::shared_lock lock(mutex_);
  const auto found = objects_.find(address);
  return found == objects_.end() ? nullptr : &found->second;
}

void ObjectCache::offer(const Object& object) {
  const std::uint64_t bytes = object.bytes.size() + kCacheEntryBytes;
  if (cached_bytes + bytes > kMostCachedBytes) return;
  const std::lock_guard lock(mutex_);
  if (!objects_.try_emplace(object.address, object).second) return;
  bytes_ += bytes;
  cached_bytes += bytes;
}

}  // namespace sbx::store
