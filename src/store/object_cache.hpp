// Objects that have been read and checked, kept so that restores which overlap do that only once.
#pragma once

#include <cstdint>
#include <shared_mutex>
#include <unordered_map>

#include "store/record.hpp"

namespace sbx::store {

// For any thread. It forgets nothing, and takes no more once all caches together hold 256 MiB.
class ObjectCache {
 public:
  ObjectCache() = default;
  ObjectCache(const ObjectCache&) = delete;
  ObjectCache& operator=(const ObjectCache&) = delete;
  ~ObjectCache();

  // Null if it is not there. The object lasts as long as the cache.
  const Object* find(const Digest& address);
  void offer(const Object& object);

 private:
  std::shared_mutex mutex_;
  std::unordered_map<Digest, Object, DigestHash> objects_;
  std::uint64_t bytes_ = 0;
};

}  // namespace sbx::store
