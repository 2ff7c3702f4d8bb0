// Shares out the host's descriptors. Used on the network's loop only.
#pragma once

#include <sys/resource.h>

#include <cstddef>
#include <memory>

namespace sbx::net {

// What sandboxes make the host hold comes to half of its limit, so the host always has the rest.
struct Budget {
  std::size_t held = 0;

  [[nodiscard]] std::size_t left() const {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur / 2 > held ? limit.rlim_cur / 2 - held : 0;
  }
};

// One sandbox's part of the budget, for one purpose. It must outlive its leases.
class Share {
  struct Return {
    std::size_t count;
    void operator()(Share* share) const {
      share->held_ -= count;
      share->budget_.held -= count;
    }
  };

 public:
  using Lease = std::unique_ptr<Share, Return>;

  Share(Budget& budget, std::size_t most) : budget_(budget), most_(most) {}

  // Empty if refused. A share never holds more than it leaves for the others, and its first few
  // are granted whatever the others hold.
  Lease take(std::size_t count) {
    constexpr std::size_t kAssured = 8;
    const std::size_t wanted = held_ + count;
    if (wanted > most_ || (wanted > kAssured && wanted + count > budget_.left())) return {};
    held_ = wanted;
    budget_.held += count;
    return Lease(this, Return{count});
  }

 private:
  Budget& budget_;
  std::size_t most_;
  std::size_t held_ = 0;
};

}  // namespace sbx::net
