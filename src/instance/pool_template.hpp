// A pool's configuration, resolved against this host: all that its members have in common.
#pragma once

#include <memory>

#include "instance/services.hpp"

namespace sbx::instance {

struct PoolTemplate {
  // Blocks. Errors name the pool.
  static Result<std::shared_ptr<PoolTemplate>> resolve(Services& services,
                                                       config::PoolConfig config);

  // A command's environment, before its own additions, given the claim's settings and tools.
  [[nodiscard]] std::map<std::string, std::string> environment(
      const config::SandboxSettings& claimed, volumes::Toolset tools) const;

  // Fixed once it is resolved.
  config::PoolConfig config;
  volumes::PoolRoot root;
  // On the loop.
  std::shared_ptr<pool::Pool> pool;
};

}  // namespace sbx::instance
