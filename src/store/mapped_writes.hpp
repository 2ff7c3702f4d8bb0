// Whether a write through a shared mapping shows in a file's times.
//
// A file system that keeps files on a disk or a server must hear of the first write to each page,
// and moves the times then. One in memory maps a page writable as soon as it is read.
#pragma once

#include <string>

namespace sbx::store {

// By the type in a statfs, which must not be an overlay's.
bool hides_mapped_writes(unsigned long file_system);

// By a trial with a file of its own, which also tells for an overlay. False if it cannot be made.
bool shows_mapped_writes(const std::string& directory);

}  // namespace sbx::store
