#include "store/source.hpp"

#include <algorithm>

#include "base/text.hpp"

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
Status copy_range(int from, int to, off_t at, off_t end, Meter& meter, DiskShare& space) {
  constexpr off_t kStep = 8 << 20;
  std::string buffer;
  while (at < end) {
    const auto size = static_cast<std::size_t>(std::min(end - at, kStep));
    SBX_TRY(space.take(size));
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

Status copy_content(int from, int to, const struct stat& status, Meter& meter, DiskShare& space) {
  const off_t size = status.st_size;
  if (status.st_blocks * 512 >= size) return copy_range(from, to, 0, size, meter, space);
  for (off_t at = 0; at < size;) {
    const off_t data = ::lseek(from, at, SEEK_DATA);
    if (data < 0 && errno == ENXIO) break;
    at = data < 0 ? data : ::lseek(from, data, SEEK_HOLE);
    if (at < 0) return system_error("seek");
    SBX_TRY(copy_range(from, to, data, std::min(at, size), meter, space));
  }
  return check(::ftruncate(to, size), "truncate");
}

}  // namespace

Result<std::vector<Extent>> extents_of(Reader& reader, const Entry& file) {
  if (file.data == 0) return std::vector<Extent>();
  if (file.content == Kind::Chunk) return std::vector<Extent>{{0, file.size, file.address}};
  return decode_extents(SBX_TRY(reader.get(Kind::Extents, file.address)));
}

Result<Fd> FileOpener::open(const Item& file) {
  const Node& node = *file.node;
  if (directory_ != node.parent) {
    fd_ = SBX_TRY(file.model->open_directory(*node.parent));
    directory_ = node.parent;
  }
  Fd opened = SBX_TRY(file.model->open_file(fd_.get(), node.entry.name));
  if (!S_ISREG(SBX_TRY(stat_of(opened.get())).st_mode)) {
    return system_error("open", node.entry.name, ENOENT);
  }
  return opened;
}

void Source::fit_to(const Access& access) {
  keeps_owners_ = access.ids && access.ids->has_others();
  keeps_attributes_ = access.ids.has_value();
  keeps_deletions_ = access.marks != Access::Marks::None;
  fit(top_.entry);
}

Source Source::part(MergedDirectory& top) const {
  Source part = *this;
  part.top_.merged = &top;
  part.links_.clear();
  return part;
}

void Source::fit(Entry& entry) const {
  if (!keeps_owners_) entry.uid = entry.gid = 0;
  if (!keeps_attributes_) entry.attributes.clear();
}

Result<std::vector<Item>> Source::list(const Item& directory) const {
  std::vector<Item> items;
  if (directory.merged != nullptr) {
    items = directory.merged->items;
  } else if (directory.node != nullptr) {
    items.reserve(directory.node->children.size());
    for (const auto& child : directory.node->children) {
      items.push_back({child->entry, child.get(), directory.model});
    }
  } else {
    const std::string listing = SBX_TRY(reader_->get(Kind::Listing, directory.entry.address));
    std::vector<Entry> entries = SBX_TRY(decode_listing(listing));
    items.reserve(entries.size());
    for (Entry& entry : entries) items.push_back({std::move(entry)});
  }
  std::erase_if(items, [&](const Item& item) {
    const Type type = item.entry.type;
    return type == Type::Stray || (type == Type::Deleted && !keeps_deletions_);
  });
  for (Item& item : items) {
    fit(item.entry);
    item.opaque = marked_ && item.node != nullptr && item.node->opaque;
  }
  return items;
}

Result<std::string> Source::read(const Item& file) const {
  if (file.node != nullptr)
    return read_all(SBX_TRY(FileOpener().open(file)).get(), file.entry.size);
  std::string content(file.entry.size, '\0');
  const std::vector<Extent> extents = SBX_TRY(extents_of(*reader_, file.entry));
  for (const Extent& extent : extents) {
    const std::string bytes = SBX_TRY(reader_->get(Kind::Chunk, extent.chunk));
    if (extent.offset > content.size() || bytes.size() > content.size() - extent.offset)
      return corrupt("a chunk lies past the end of " + quote(file.entry.name));
    content.replace(extent.offset, bytes.size(), bytes);
  }
  return content;
}

Status Source::fill_from_store(int fd, const Entry& file, Meter& meter, DiskShare& space) const {
  const std::vector<Extent> extents = SBX_TRY(extents_of(*reader_, file));
  for (const Extent& extent : extents) {
    const std::string bytes = SBX_TRY(reader_->get(Kind::Chunk, extent.chunk));
    SBX_TRY(space.take(bytes.size()));
    SBX_TRY(write_range(fd, extent.offset, bytes));
    SBX_TRY(meter.advance(bytes.size()));
  }
  if (file.data == file.size) return {};
  return check(::ftruncate(fd, static_cast<off_t>(file.size)), "truncate");
}

Result<bool> Source::fill(int fd, const Item& file, FileOpener& opener, Meter& meter,
                          DiskShare& space) const {
  if (file.node == nullptr) {
    SBX_TRY(fill_from_store(fd, file.entry, meter, space));
    return true;
  }
  const Node& node = *file.node;
  const Fd from = SBX_TRY(opener.open(file));
  SBX_TRY(copy_content(from.get(), fd, SBX_TRY(stat_of(from.get())), meter, space));
  return node.hashed && node.trusted && node.matches(SBX_TRY(stat_of(from.get())));
}

}  // namespace sbx::store
