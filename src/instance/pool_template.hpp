// A pool's configuration, resolved against this host: all that its members have in common.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "instance/services.hpp"
#include "volumes/volumes.hpp"

namespace sbx::instance {

struct PoolTemplate {
  // Blocks. Errors name the pool.
  static Result<std::shared_ptr<PoolTemplate>> resolve(Services& services,
                                                       config::PoolConfig config);

  // A command's environment, before its own additions, given the claim's settings.
  [[nodiscard]] std::map<std::string, std::string> environment(
      const config::SandboxSettings& claimed, const volumes::Volumes& volumes) const;

  // Fixed once it is resolved.
  config::PoolConfig config;
  volumes::PoolRoot root;
  // On the loop.
  std::shared_ptr<pool::Pool> pool;
  // Roots::of_pool sets them. Once `found_image` is true, any thread may read `image`.
  std::mutex finding_image;
  std::atomic<bool> found_image = false;
  std::optional<volumes::ImageStart> image;
};

}  // namespace sbx::instance
