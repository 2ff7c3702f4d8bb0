// The part of the host user's inotify instances and watches that `files.watch` may take. The rest
// is for checkpoints and the user's own programs. For any thread.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "base/result.hpp"

namespace sbx::files {

class WatchAllowance {
 public:
  // It gives back what it stands for when it goes.
  using Lease = std::shared_ptr<void>;

  // A tenant never holds more than it leaves for the others. `tenant` is empty for the operator.
  Result<Lease> take_instance(const std::string& tenant) { return take(instances_, tenant); }
  Result<Lease> take_directory(const std::string& tenant) { return take(directories_, tenant); }

 private:
  struct Stock {
    const char* setting;
    std::uint64_t divisor;  // of that setting
    std::mutex mutex = {};
    std::uint64_t most = 0;
    std::uint64_t held = 0;
    std::map<std::string, std::uint64_t> held_by = {};
  };
  static Result<Lease> take(const std::shared_ptr<Stock>& stock, const std::string& tenant);

  std::shared_ptr<Stock> instances_{new Stock{"max_user_instances", 2}};
  std::shared_ptr<Stock> directories_{new Stock{"max_user_watches", 5}};
};

// Busy, with the cure.
Error no_more_watches(const std::string& setting);

}  // namespace sbx::files
