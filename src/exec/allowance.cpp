#include "exec/allowance.hpp"

#include <sys/resource.h>

#include <atomic>

namespace sbx::exec {

std::shared_ptr<void> allow_spare_descriptors(std::size_t count) {
  static std::atomic<std::size_t> held = 0;  // by every runtime of the process
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const std::size_t total = held += count;
  const std::shared_ptr<void> token(&held, [count](void*) { held -= count; });
  return total <= limit.rlim_cur / 32 ? token : nullptr;
}

}  // namespace sbx::exec
