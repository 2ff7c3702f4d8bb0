// Puts an entry in a directory so that it is there whole, or not at all.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "base/result.hpp"

namespace sbx {

// Has `make` create an entry under a passing name, which then replaces `name`, even if that is a
// link. A failure leaves what was there.
Status replace_entry(int dir, const std::string& name,
                     const std::function<Status(const std::string& passing)>& make);

// The same for a file that `write` fills. Where the file system has O_TMPFILE, the file has no name
// until it is whole, so a process that is killed meanwhile leaves nothing.
Status write_whole_file(int dir, const std::string& name, mode_t mode,
                        const std::function<Status(int fd)>& write);

// A rename that fails with EEXIST if `to` is there. Where the file system cannot promise that, as
// ZFS before 2.2 cannot, a file or an empty directory that appears at that instant is replaced.
Status move_without_replacing(const std::string& from, const std::string& to);

}  // namespace sbx
