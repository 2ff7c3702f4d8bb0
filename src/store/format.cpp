#include "store/format.hpp"

#include <algorithm>
#include <climits>
#include <set>

#include "store/bytes.hpp"

namespace sbx::store {
namespace {

constexpr std::uint64_t kManifestVersion = 1;
constexpr std::size_t kMostTrees = 1024;

bool is_name(std::string_view name) {
  return !name.empty() && name.size() <= NAME_MAX && name != "." && name != ".." &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos;
}

bool is_relative_path(std::string_view path) {
  for (;;) {
    const std::size_t slash = path.find('/');
    if (!is_name(path.substr(0, slash))) return false;
    if (slash == std::string_view::npos) return true;
    path.remove_prefix(slash + 1);
  }
}

std::string take_c_string(Decoder& in) {
  const std::string_view text = in.text(PATH_MAX - 1);
  in.require(!text.empty() && text.find('\0') == std::string_view::npos);
  return std::string(text);
}

void put_metadata(std::string& out, const Entry& entry) {
  put_number(out, entry.mode);
  put_fixed(out, static_cast<std::uint64_t>(entry.mtime.seconds), 8);
  put_number(out, entry.mtime.nanoseconds);
}

void take_metadata(Decoder& in, Entry& entry) {
  entry.mode = static_cast<std::uint32_t>(in.number(07777));
  entry.mtime.seconds = static_cast<std::int64_t>(in.fixed(8));
  entry.mtime.nanoseconds = static_cast<std::uint32_t>(in.number(999'999'999));
}

void take_file_content(Decoder& in, Entry& file) {
  file.size = in.number();
  file.data = in.number(file.size);
  if (file.data == 0) return;
  file.content = static_cast<Kind>(in.fixed(1));
  in.require(file.content == Kind::Extents ||
             (file.content == Kind::Chunk && file.data == file.size));
  file.address = in.digest();
}

void put_contents(std::string& out, const SavedTree& tree) {
  put_text(out, tree.name);
  out += tree.top.address.view();
  put_number(out, tree.links.size());
  for (const auto& group : tree.links) {
    put_number(out, group.size());
    for (const std::string& path : group) put_text(out, path);
  }
}

LinkGroups take_links(Decoder& in) {
  LinkGroups links;
  std::set<std::string_view> seen;
  for (std::uint64_t groups = in.number(kMostEntries); groups > 0 && in.more(); --groups) {
    auto& group = links.emplace_back();
    for (std::uint64_t paths = in.number(kMostEntries); paths > 0 && in.more(); --paths) {
      const std::string_view path = in.text();
      in.require(is_relative_path(path) && seen.insert(path).second && seen.size() <= kMostEntries);
      group.emplace_back(path);
    }
    in.require(group.size() > 1 && std::is_sorted(group.begin(), group.end()));
  }
  in.require(std::is_sorted(links.begin(), links.end()));
  return links;
}

void add_saturating(std::uint64_t& sum, std::uint64_t more) {
  sum = std::min<std::uint64_t>(sum + more, INT64_MAX);
}

}  // namespace

Digest address_of(Kind kind, std::string_view bytes) {
  const char tag = static_cast<char>(kind);
  return sha256({&tag, 1}, bytes);
}

bool Entry::same_content(const Entry& other) const {
  return type == other.type && size == other.size && address == other.address &&
         target == other.target;
}

void append_entry(std::string& listing, const Entry& entry) {
  put_text(listing, entry.name);
  listing += static_cast<char>(entry.type);
  put_metadata(listing, entry);
  if (entry.type == Type::Symlink) put_text(listing, entry.target);
  if (entry.type == Type::Directory) listing += entry.address.view();
  if (entry.type != Type::File) return;
  put_number(listing, entry.size);
  put_number(listing, entry.data);
  if (entry.data == 0) return;
  listing += static_cast<char>(entry.content);
  listing += entry.address.view();
}

Result<std::vector<Entry>> decode_listing(std::string_view bytes) {
  std::vector<Entry> entries;
  Decoder in(bytes);
  while (in.more()) {
    Entry entry;
    entry.name = in.text();
    in.require(is_name(entry.name) && (entries.empty() || entries.back().name < entry.name) &&
               entries.size() < kMostEntries);
    entry.type = static_cast<Type>(in.fixed(1));
    take_metadata(in, entry);
    switch (entry.type) {
      case Type::File:
        take_file_content(in, entry);
        break;
      case Type::Directory:
        entry.address = in.digest();
        break;
      case Type::Symlink:
        entry.target = take_c_string(in);
        break;
      case Type::Fifo:
        break;
      default:
        in.require(false);
    }
    entries.push_back(std::move(entry));
  }
  if (!in.finished()) return corrupt("a directory's listing is malformed");
  return entries;
}

std::string encode_extents(const std::vector<Extent>& extents) {
  std::string out;
  std::uint64_t end = 0;
  for (const Extent& extent : extents) {
    put_number(out, extent.offset - end);
    put_number(out, extent.size);
    out += extent.chunk.view();
    end = extent.offset + extent.size;
  }
  return out;
}

Result<std::vector<Extent>> decode_extents(std::string_view bytes) {
  std::vector<Extent> extents;
  Decoder in(bytes);
  for (std::uint64_t end = 0; in.more();) {
    const Extent extent{end + in.number(INT64_MAX - end), in.number(kLargestChunk), in.digest()};
    end = extent.offset + extent.size;
    in.require(extent.size > 0 && end <= INT64_MAX);
    extents.push_back(extent);
  }
  if (!in.finished() || extents.empty()) return corrupt("a file's list of chunks is malformed");
  return extents;
}

void Totals::add(const Entry& entry, const Totals& below) {
  merge({1, entry.type == Type::Directory ? 0U : 1U, entry.size, entry.data, below.depth + 1});
  merge(below);
}

void Totals::merge(const Totals& other) {
  add_saturating(entries, other.entries);
  add_saturating(files, other.files);
  add_saturating(size, other.size);
  add_saturating(data, other.data);
  depth = std::max(depth, other.depth);
}

Status check_limits(const Totals& totals) {
  if (totals.depth > kMostDepth) {
    return invalid("a checkpoint's paths are at most " + std::to_string(kMostDepth) +
                   " levels deep");
  }
  if (totals.entries > kMostEntries) {
    return invalid("a checkpoint holds at most " + std::to_string(kMostEntries) + " entries");
  }
  return {};
}

Digest Manifest::digest() const {
  std::string contents;
  for (const SavedTree& tree : trees) put_contents(contents, tree);
  return sha256("d", contents);
}

const SavedTree* Manifest::find(std::string_view name) const {
  const auto found = std::ranges::find(trees, name, &SavedTree::name);
  return found == trees.end() ? nullptr : &*found;
}

std::string encode_manifest(const Manifest& manifest) {
  std::string out;
  const Totals& totals = manifest.totals;
  for (const std::uint64_t number :
       {kManifestVersion, totals.entries, totals.files, totals.size, totals.data, totals.depth}) {
    put_number(out, number);
  }
  for (const SavedTree& tree : manifest.trees) {
    put_contents(out, tree);
    put_text(out, tree.path);
    put_metadata(out, tree.top);
    put_number(out, tree.exclude.size());
    for (const std::string& pattern : tree.exclude) put_text(out, pattern);
  }
  return out;
}

Result<Manifest> decode_manifest(std::string_view bytes) {
  Decoder in(bytes);
  const std::uint64_t version = in.number();
  if (version > kManifestVersion) return too_new("the checkpoint", version, kManifestVersion);
  in.require(version == kManifestVersion);
  Manifest manifest{{}, {in.number(), in.number(), in.number(), in.number(), in.number()}};
  while (in.more()) {
    SavedTree tree;
    tree.name = take_c_string(in);
    in.require(manifest.trees.empty() || manifest.trees.back().name < tree.name);
    in.require(manifest.trees.size() < kMostTrees);
    tree.top.address = in.digest();
    tree.links = take_links(in);
    tree.path = take_c_string(in);
    take_metadata(in, tree.top);
    const std::uint64_t patterns = in.number(UINT16_MAX);
    while (tree.exclude.size() < patterns) tree.exclude.emplace_back(in.text());
    manifest.trees.push_back(std::move(tree));
  }
  if (!in.finished()) return corrupt("the checkpoint's manifest is malformed");
  return manifest;
}

Error too_new(std::string_view what, std::uint64_t found, std::uint64_t known) {
  return {Code::Unsupported, std::string(what) + " has format version " + std::to_string(found) +
                                 ", and this release reads up to " + std::to_string(known) +
                                 ": upgrade statesandbox"};
}

}  // namespace sbx::store
