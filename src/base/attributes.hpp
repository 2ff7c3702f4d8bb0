// The extended attributes that images and checkpoints keep, as a sandbox sees them.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/ids.hpp"
#include "base/result.hpp"

namespace sbx {

using Attributes = std::map<std::string, std::string>;

// Access control lists, and `user.*` less overlayfs's own. A sandbox can set no other, and a file
// capability that it may not have would stop the program from starting.
bool is_kept_attribute(std::string_view name);

// Both take an open file or directory, pass over attributes that are not kept, and map the ids in
// access control lists.
Result<Attributes> read_attributes(int fd, const IdMap& ids);
Status write_attributes(int fd, const Attributes& attributes, const IdMap& ids);

}  // namespace sbx
