#include "store/format.hpp"

#include <linux/limits.h>

#include <algorithm>
#include <climits>
#include <set>

#include "store/bytes.hpp"

namespace sbx::store {
namespace {

constexpr std::uint64_t kManifestVersion = 2;
// Marks an included path among a tree's patterns, where it excludes nothing.
constexpr std::string_view kIncluded = "!/";
constexpr std::size_t kMostTrees = 1024;
// An entry that has an owner or attributes spells its type as a capital, which lacks this bit.
constexpr std::uint64_t kSmallLetter = 0x20;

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

bool has_ownership(const Entry& entry) {
  return entry.uid != 0 || entry.gid != 0 || !entry.attributes.empty();
}

void put_ownership(std::string& out, const Entry& entry) {
  put_number(out, entry.uid);
  put_number(out, entry.gid);
  put_number(out, entry.attributes.size());
  for (const auto& [name, value] : entry.attributes) {
    put_text(out, name);
    put_text(out, value);
  }
}

void take_ownership(Decoder& in, Entry& entry) {
  entry.uid = static_cast<std::uint32_t>(in.number(IdMap::kCount - 1));
  entry.gid = static_cast<std::uint32_t>(in.number(IdMap::kCount - 1));
  const bool may_have_any = entry.type == Type::File || entry.type == Type::Directory;
  std::string_view last;
  std::size_t listed = 0;
  for (std::uint64_t left = in.number(may_have_any ? XATTR_LIST_MAX : 0); left > 0; --left) {
    const std::string_view name = in.text(XATTR_NAME_MAX);
    listed += name.size() + 1;
    in.require(is_kept_attribute(name) && last < name && listed <= XATTR_LIST_MAX);
    if (!in.more()) return in.require(false);
    entry.attributes.emplace(name, in.text(XATTR_SIZE_MAX));
    last = name;
  }
}

std::uint64_t version_of(const Manifest& manifest) {
  const bool extended =
      !manifest.image.id.empty() || manifest.totals.extended > 0 ||
      std::ranges::any_of(manifest.trees, [](const auto& tree) { return tree.top.extended(); });
  return extended ? 2 : 1;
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

bool Entry::same_access(const Entry& other) const {
  return mode == other.mode && uid == other.uid && gid == other.gid &&
         attributes == other.attributes;
}

bool Entry::extended() const { return type == Type::Deleted || has_ownership(*this); }

std::uint64_t Entry::text_bytes() const {
  constexpr std::uint64_t kMapNode = 112;
  std::uint64_t bytes = target.size();
  for (const auto& [key, value] : attributes) bytes += kMapNode + key.size() + value.size();
  return bytes;
}

void append_entry(std::string& listing, const Entry& entry) {
  put_text(listing, entry.name);
  const bool owned = has_ownership(entry);
  put_fixed(listing, static_cast<std::uint64_t>(entry.type) & ~(owned ? kSmallLetter : 0), 1);
  if (entry.type == Type::Deleted) return;
  put_metadata(listing, entry);
  if (owned) put_ownership(listing, entry);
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
  for (std::uint64_t text_bytes = 0; in.more();) {
    Entry entry;
    entry.name = in.text();
    in.require(is_name(entry.name) && (entries.empty() || entries.back().name < entry.name) &&
               entries.size() < kMostEntries);
    const std::uint64_t letter = in.fixed(1);
    const bool owned = (letter & kSmallLetter) == 0;
    entry.type = static_cast<Type>(letter | kSmallLetter);
    if (entry.type != Type::Deleted) {
      take_metadata(in, entry);
      if (owned) take_ownership(in, entry);
    }
    in.require(owned == has_ownership(entry));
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
      case Type::Deleted:
        break;
      default:
        in.require(false);
    }
    text_bytes += entry.text_bytes();
    in.require(text_bytes <= kMostText);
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
  const bool file = entry.type != Type::Directory && entry.type != Type::Deleted;
  merge({1, file ? 1U : 0U, entry.size, entry.data, below.depth + 1, entry.extended() ? 1U : 0U});
  merge(below);
}

void Totals::merge(const Totals& other) {
  add_saturating(entries, other.entries);
  add_saturating(files, other.files);
  add_saturating(size, other.size);
  add_saturating(data, other.data);
  add_saturating(extended, other.extended);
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

Digest SavedTree::digest() const {
  std::string contents;
  put_contents(contents, *this);
  put_metadata(contents, top);
  put_ownership(contents, top);
  return sha256("s", contents);
}

Digest Manifest::digest() const {
  std::string contents;
  if (!image.id.empty()) put_text(contents, image.id);
  for (const SavedTree& tree : trees) put_contents(contents, tree);
  return sha256(image.id.empty() ? "d" : "i", contents);
}

const SavedTree* Manifest::find(std::string_view name) const {
  const auto found = std::ranges::find(trees, name, &SavedTree::name);
  return found == trees.end() ? nullptr : &*found;
}

std::string encode_manifest(const Manifest& manifest) {
  std::string out;
  const Totals& totals = manifest.totals;
  const std::uint64_t version = version_of(manifest);
  for (const std::uint64_t number :
       {version, totals.entries, totals.files, totals.size, totals.data, totals.depth}) {
    put_number(out, number);
  }
  if (version > 1) {
    put_number(out, totals.extended);
    put_text(out, manifest.image.id);
    if (!manifest.image.id.empty()) put_text(out, manifest.image.name);
  }
  for (const SavedTree& tree : manifest.trees) {
    put_contents(out, tree);
    put_text(out, tree.path);
    put_metadata(out, tree.top);
    if (version > 1) put_ownership(out, tree.top);
    put_number(out, tree.exclude.size() + tree.include.size());
    for (const std::string& pattern : tree.exclude) put_text(out, pattern);
    for (const std::string& path : tree.include) put_text(out, std::string(kIncluded) + path);
  }
  return out;
}

Result<Manifest> decode_manifest(std::string_view bytes) {
  Decoder in(bytes);
  const std::uint64_t version = in.number();
  if (version > kManifestVersion) return too_new("the checkpoint", version, kManifestVersion);
  Manifest manifest{{}, {in.number(), in.number(), in.number(), in.number(), in.number()}};
  if (version > 1) {
    manifest.totals.extended = in.number();
    manifest.image.id = in.text(PATH_MAX);
    if (!manifest.image.id.empty()) manifest.image.name = in.text(PATH_MAX);
  }
  for (std::uint64_t text_bytes = 0; in.more();) {
    SavedTree tree;
    tree.name = take_c_string(in);
    in.require(manifest.trees.empty() || manifest.trees.back().name < tree.name);
    in.require(manifest.trees.size() < kMostTrees);
    tree.top.address = in.digest();
    tree.links = take_links(in);
    tree.path = take_c_string(in);
    take_metadata(in, tree.top);
    if (version > 1) take_ownership(in, tree.top);
    text_bytes += tree.top.text_bytes();
    in.require(text_bytes <= kMostText);
    for (std::uint64_t patterns = in.number(UINT16_MAX); patterns > 0; --patterns) {
      const std::string_view pattern = in.text();
      if (tree.name != kWorkspace && pattern.starts_with(kIncluded)) {
        tree.include.emplace_back(pattern.substr(kIncluded.size()));
      } else {
        tree.exclude.emplace_back(pattern);
      }
    }
    manifest.trees.push_back(std::move(tree));
  }
  in.require(version == version_of(manifest));
  if (!in.finished()) return corrupt("the checkpoint's manifest is malformed");
  return manifest;
}

Error too_new(std::string_view what, std::uint64_t found, std::uint64_t known) {
  return {Code::Unsupported, std::string(what) + " has format version " + std::to_string(found) +
                                 ", and this release reads up to " + std::to_string(known) +
                                 ": upgrade statesandbox"};
}

}  // namespace sbx::store
