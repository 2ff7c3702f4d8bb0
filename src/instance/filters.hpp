// The seccomp programs of a runtime's sandboxes, each compiled at its first use.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "base/result.hpp"

namespace sbx::instance {

// For any thread.
class Filters {
 public:
  enum class Kind : std::uint8_t { Default, Debug, SetId, OneUser };
  Result<std::string> get(Kind kind);

 private:
  std::mutex mutex_;
  std::map<Kind, std::string> compiled_;
};

}  // namespace sbx::instance
