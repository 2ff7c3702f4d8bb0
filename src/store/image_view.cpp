#include "store/image_view.hpp"

#include <algorithm>

#include "store/chunker.hpp"

namespace sbx::store {

Result<Fd> ImageView::open_directory(std::span<const std::string_view> path) const {
  auto opened = files_.open_directory(path);
  if (!opened && has_vanished(opened.error())) return Fd();
  return opened;
}

Result<std::vector<std::string>> ImageView::names(int dir) {
  std::vector<DirectoryEntry> entries = SBX_TRY(list_directory(dir));
  std::vector<std::string> sorted;
  sorted.reserve(entries.size());
  for (DirectoryEntry& found : entries) sorted.push_back(std::move(found.name));
  std::ranges::sort(sorted);
  return sorted;
}

Result<std::optional<Type>> ImageView::type(int dir, const std::string& name) const {
  const auto status = files_.stat_entry(dir, name);
  if (status) return std::optional(type_of(*status));
  if (has_vanished(status.error())) return std::optional<Type>();
  return status.error();
}

Result<std::optional<Entry>> ImageView::entry(int dir, const std::string& name) const {
  const auto status = files_.stat_entry(dir, name);
  if (!status && !has_vanished(status.error())) return status.error();
  if (!status || type_of(*status) == Type::Stray) return std::optional<Entry>();
  Node node(nullptr, name, type_of(*status));
  node.take_status(*status, files_.access.ids);
  if (node.entry.type == Type::Symlink) node.entry.target = SBX_TRY(read_link(dir, name));
  if (node.entry.type == Type::File || node.is_directory()) {
    const Fd fd = SBX_TRY(files_.open_file(dir, name));
    node.entry.attributes = SBX_TRY(read_attributes(fd.get(), *files_.access.ids));
  }
  return std::optional(std::move(node.entry));
}

Result<std::string> ImageView::read(int dir, const Entry& file) const {
  return read_all(SBX_TRY(files_.open_file(dir, file.name)).get(), file.size);
}

Status ImageView::hash(int dir, Entry& file, Meter& meter) const {
  meter.expect(file.size);
  const Fd fd = SBX_TRY(files_.open_file(dir, file.name));
  return hash_content(fd.get(), file, nullptr, meter);
}

}  // namespace sbx::store
