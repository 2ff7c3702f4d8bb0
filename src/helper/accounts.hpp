// The users of a sandbox with an image, as its own /etc/passwd and /etc/group have them now.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/result.hpp"

namespace sbx::helper {

struct Account {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string name;  // empty for a uid with no entry
  std::string home = "/";

  // With a leading "~" replaced.
  [[nodiscard]] std::string expand(const std::string& path) const;
};

// `user` is as wire/messages.hpp describes it. Root and any uid need no entry. An explicit group
// replaces all of the user's own. The error for an unknown name has the step "user".
Result<Account> find_account(const std::string& user);

}  // namespace sbx::helper
