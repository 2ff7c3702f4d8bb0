// Removing a tree that hostile code built.
#pragma once

#include <string>

#include "base/result.hpp"

namespace sbx {

// Like rm -rf, at any depth with two descriptors. It follows no link, enters no mount, and opens up
// directories that the owner has locked. A path that does not exist is not an error.
Status remove_tree(int dir, const std::string& path);
// The same for all that a directory holds, which itself stays.
Status empty_directory(int dir);
// Removes all but the directories of a tree that nothing is changing, and says whether it got
// through. It gives up at any error, and if the tree has more than `most` directories.
bool leave_only_directories(const std::string& path, std::size_t most);

}  // namespace sbx
