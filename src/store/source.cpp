#include "store/source.hpp"

#include <algorithm>

namespace sbx::store {
namespace {

Status write_range(int fd, std::uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        TEMP_FAILURE_RETRY(::pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset)));
    if (written < 0) return system_error("write");
    bytes.remove_prefix(static_cast<std::size_t>(written));
    offset += static_cast<std::uint64_t>(written);
  }
  return {};
}

// copy_file_range shares the blocks where the file system can.
Status copy_range(int from, int to, off_t at, off_t end, Meter& meter) {
  constexpr off_t kStep = 8 << 20;
  std::string buffer;
  while (at < end) {
    const auto size = static_cast<std::size_t>(std::min(end - at, kStep));
    off_t in = at;
    off_t out = at;
    ssize_t copied = ::copy_file_range(from, &in, to, &out, size, 0);
    if (copied < 0) {
      SBX_TRY(read_range(from, static_cast<std::uint64_t>(at), size, buffer));
      SBX_TRY(write_range(to, static_cast<std::uint64_t>(at), buffer));
      copied = static_cast<ssize_t>(buffer.size());
    }
    if (copied == 0) break;
    at += copied;
    SBX_TRY(meter.advance(static_cast<std::uint64_t>(copied)));
  }
  return {};
}

Status copy_content(int from, int to, const struct stat& status, Meter& meter) {
  const off_t size = status.st_size;
  if (status.st_blocks * 512 >= size) return copy_range(from, to, 0, size, meter);
  for (off_t at = 0; at < size;) {
    const off_t data = ::lseek(from, at, SEEK_DATA);
    if (data < 0 && errno == ENXIO) break;
    at = data < 0 ? data : ::lseek(from, data, SEEK_HOLE);
    if (at < 0) return system_error("seek");
    SBX_TRY(copy_range(from, to, data, std::min(at, size), meter));
  }
  return check(::ftruncate(to, size), "truncate");
}

}  // namespace

Result<std::vector<Extent>> extents_of(Reader& reader, const Entry& file) {
  if (file.data == 0) return std::vector<Extent>();
  if (file.content == Kind::Chunk) return std::vector<Extent>{{0, file.size, file.address}};
  return decode_extents(SBX_TRY(reader.get(Kind::Extents, file.address)));
}

Result<std::vector<Item>> Source::list(const Item& directory) const {
  std::vector<Item> items;
  if (model_ != nullptr) {
    items.reserve(directory.node->children.size());
    for (const auto& child : directory.node->children) {
      if (child->entry.type != Type::Stray) items.push_back({child->entry, child.get()});
    }
    return items;
  }
  const std::string listing = SBX_TRY(reader_->get(Kind::Listing, directory.entry.address));
  std::vector<Entry> entries = SBX_TRY(decode_listing(listing));
  items.reserve(entries.size());
  for (Entry& entry : entries) items.push_back({std::move(entry)});
  return items;
}

Status Source::fill_from_store(int fd, const Entry& file, Meter& meter) const {
  const std::vector<Extent> extents = SBX_TRY(extents_of(*reader_, file));
  for (const Extent& extent : extents) {
    const std::string bytes = SBX_TRY(reader_->get(Kind::Chunk, extent.chunk));
    SBX_TRY(write_range(fd, extent.offset, bytes));
    SBX_TRY(meter.advance(bytes.size()));
  }
  if (file.data == file.size) return {};
  return check(::ftruncate(fd, static_cast<off_t>(file.size)), "truncate");
}

Result<bool> Source::fill(int fd, const Item& file, Fd& dir, Meter& meter) const {
  if (model_ == nullptr) {
    SBX_TRY(fill_from_store(fd, file.entry, meter));
    return true;
  }
  const Node& node = *file.node;
  if (!dir) dir = SBX_TRY(model_->open_directory(*node.parent));
  const Fd from = SBX_TRY(model_->open_file(dir.get(), node.entry.name));
  const struct stat status = SBX_TRY(stat_of(from.get()));
  if (!S_ISREG(status.st_mode)) return system_error("open", node.entry.name, ENOENT);
  SBX_TRY(copy_content(from.get(), fd, status, meter));
  return node.hashed && node.trusted && node.matches(SBX_TRY(stat_of(from.get())));
}

}  // namespace sbx::store
