// Giving user namespaces their ids.
#pragma once

#include <string>

#include "base/fd.hpp"
#include "base/ids.hpp"

namespace sbx::helper {

// IdMap::first in the namespace of a launcher that has subordinate ids.
inline constexpr uid_t kFirstSubordinateId = 100'001;

// A line of a uid_map or a gid_map.
std::string id_range(unsigned inside, unsigned outside, unsigned count = 1);
// The lines that map root and the other users of an image.
std::string id_ranges(const IdMap& ids);
// `process` is a pid. It may set its groups only if it gets more than one.
Status write_id_maps(pid_t process, const std::string& users, const std::string& groups);

// Moves the launcher into a user namespace in which it is the sandboxes' user. Unless they are
// empty, `first_uid` and `first_gid` start its subordinate ids, which it takes too if newuidmap and
// newgidmap let it. Uid 0 stays unmapped, or it would own the daemons' files in /proc.
Status enter_launcher_namespace(const std::string& first_uid, const std::string& first_gid);
// In that namespace.
bool has_subordinate_ids();

// For a daemon that is root: a new user namespace with the same ids. The kernel counts processes,
// pending signals, locked memory and inotify watches for each user, and for such a namespace as a
// whole. The bounds on the whole are the caller's own limits, and `processes` unless that is 0.
Result<Fd> make_inner_namespace(bool has_others, std::uint64_t processes);

}  // namespace sbx::helper
