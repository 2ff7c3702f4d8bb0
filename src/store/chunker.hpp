// Cuts a file into chunks and holes by its bytes alone, so that an insertion moves no later cut,
// and equal files get equal addresses however a file system laid them out.
#pragma once

#include "store/format.hpp"
#include "store/job.hpp"
#include "store/packs.hpp"

namespace sbx::store {

// A file past this size is spread over the cores, so it should be read with no others beside it.
constexpr std::uint64_t kLargeFile = 4 << 20;

// Reads up to `file.size` bytes, and sets the file's size, data, content and address. The chunks go
// to `writer`, if there is one.
Status hash_content(int fd, Entry& file, Writer* writer, Meter& meter);

}  // namespace sbx::store
