#include "store/chunker.hpp"

#include <algorithm>
#include <array>

namespace sbx::store {
namespace {

// These and the table decide every digest, so they can never change.
constexpr std::size_t kSmallestChunk = 128 << 10;
constexpr int kCutBits = 17;
constexpr std::size_t kSmallestHole = 32 << 10;
constexpr auto kGear = [] {
  std::array<std::uint64_t, 256> table{};
  std::uint64_t state = 0;
  for (std::uint64_t& value : table) {  // SplitMix64
    value = state += 0x9e3779b97f4a7c15;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    value ^= value >> 31;
  }
  return table;
}();

constexpr std::size_t kWindow = 16 << 20;

std::size_t leading_zeros(std::string_view bytes) {
  static constexpr std::array<char, 256> kZeros{};
  std::size_t count = 0;
  while (bytes.size() - count >= kZeros.size() &&
         std::memcmp(bytes.data() + count, kZeros.data(), kZeros.size()) == 0) {
    count += kZeros.size();
  }
  while (count < bytes.size() && bytes[count] == 0) ++count;
  return count;
}

// Where the first hole starts, or `limit`. Any hole covers a multiple of the smallest one's size.
std::size_t first_hole(std::string_view bytes, std::size_t limit) {
  const std::size_t end = std::min(bytes.size(), limit + kSmallestHole);
  for (std::size_t probe = 0; probe < end; probe += kSmallestHole) {
    if (bytes[probe] != 0) continue;
    std::size_t start = probe;
    while (start > 0 && bytes[start - 1] == 0) --start;
    if (leading_zeros(bytes.substr(start, kSmallestHole)) == kSmallestHole) {
      return std::min(start, limit);
    }
  }
  return limit;
}

// Zero if `bytes` starts with a hole.
std::size_t chunk_size(std::string_view bytes) {
  const std::size_t limit = first_hole(bytes, std::min(bytes.size(), kLargestChunk));
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  const std::uint64_t* gear = kGear.data();
  std::uint64_t hash = 0;
  for (std::size_t at = kSmallestChunk; at < limit; ++at) {
    hash = (hash << 1) + gear[data[at]];
    if (hash >> (64 - kCutBits) == 0) return at + 1;
  }
  return limit;
}

struct Cutter {
  std::vector<Extent> extents;
  std::uint64_t offset = 0;
  bool in_hole = false;

  // `window` starts at `offset`. Leaves a tail whose cut depends on bytes still to come.
  void cut(std::string_view window, bool last) {
    while (!window.empty()) {
      std::size_t size = 0;
      if (in_hole) {
        size = leading_zeros(window);
        in_hole = size == window.size();
      } else {
        if (!last && window.size() < kLargestChunk + kSmallestHole) return;
        size = chunk_size(window);
        in_hole = size == 0;
        if (size > 0) extents.push_back({offset, size, {}});
      }
      window.remove_prefix(size);
      offset += size;
    }
  }

  void skip_hole(int fd, std::uint64_t size) {
    if (!in_hole || offset >= size) return;
    const off_t data = ::lseek(fd, static_cast<off_t>(offset), SEEK_DATA);
    if (data >= 0) offset = std::min(static_cast<std::uint64_t>(data), size);
    if (data < 0 && errno == ENXIO) offset = size;
  }
};

}  // namespace

Status hash_content(int fd, Entry& file, Writer* writer, Meter& meter) {
  Cutter cutter;
  std::string window;
  std::vector<Extent>& extents = cutter.extents;
  while (cutter.offset < file.size) {
    const std::uint64_t start = cutter.offset;
    // What follows a hole is often a few bytes and another hole.
    const std::size_t most = cutter.in_hole ? 2 * kLargestChunk : kWindow;
    const std::size_t wanted = std::min<std::uint64_t>(most, file.size - start);
    SBX_TRY(read_range(fd, start, wanted, window));
    if (window.size() < wanted) file.size = start + window.size();

    const std::size_t first = extents.size();
    cutter.cut(window, start + window.size() == file.size);
    const std::size_t grain = file.size > kLargeFile ? 2 : SIZE_MAX;
    SBX_TRY(in_parallel(extents.size() - first, grain, [&](std::size_t index) {
      Extent& extent = extents[first + index];
      const auto bytes = std::string_view(window).substr(extent.offset - start, extent.size);
      extent.chunk = address_of(Kind::Chunk, bytes);
      return writer != nullptr ? writer->put(Kind::Chunk, extent.chunk, bytes) : Status();
    }));
    cutter.skip_hole(fd, file.size);
    SBX_TRY(meter.advance(cutter.offset - start));
  }

  file.data = 0;
  for (const Extent& extent : extents) file.data += extent.size;
  file.content = Kind::Chunk;
  file.address = extents.empty() ? Digest{} : extents.front().chunk;
  if (extents.empty() || extents.front().size == file.size) return {};
  const std::string list = encode_extents(extents);
  file.content = Kind::Extents;
  file.address = address_of(Kind::Extents, list);
  return writer != nullptr ? writer->put(Kind::Extents, file.address, list) : Status();
}

}  // namespace sbx::store
