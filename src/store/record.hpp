// An object as it lies in a pack or a bundle: framed, compressed and checksummed.
#pragma once

#include <string>
#include <string_view>

#include "store/format.hpp"

namespace sbx::store {

struct Object {
  Kind kind;
  Digest address;
  std::string bytes;
};

constexpr std::size_t kRecordHeaderSize = 42;

std::string make_record(Kind kind, const Digest& address, std::string_view bytes);
// The size of the whole record that starts with `header`.
Result<std::size_t> record_size(std::string_view header);
// Checks the checksum, and then the bytes against their address.
Result<Object> open_record(std::string_view record);

// Reads `size` bytes, or as many as there are.
Status read_range(int fd, std::uint64_t offset, std::size_t size, std::string& into);

}  // namespace sbx::store
