#include "store/bundle.hpp"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "store/bytes.hpp"
#include "store/checkpoints.hpp"
#include "store/filter.hpp"

namespace sbx::store {
namespace {

constexpr std::string_view kBundleMagic = "SBXBUNDL";
constexpr std::uint64_t kBundleVersion = 1;
constexpr std::uint64_t kLargestBundle = std::uint64_t{256} << 30;
// Any bundle may expand to this much, and a larger one to more, in proportion.
constexpr std::uint64_t kFreeData = std::uint64_t{16} << 30;
constexpr std::uint64_t kDataPerByte = 1000;
constexpr std::uint64_t kFreeEntries = 1'000'000;
constexpr std::uint64_t kFreeDescription = 256 << 20;
constexpr std::uint64_t kDescriptionPerByte = 16;

// Returns the header's size.
Result<std::size_t> decode_bundle_header(std::string_view bytes, BundleHeader& header) {
  Decoder in(bytes);
  if (in.take(kBundleMagic.size()) != kBundleMagic) return corrupt("it is not a checkpoint bundle");
  const std::uint64_t version = in.fixed(4);
  if (version > kBundleVersion) return too_new("it", version, kBundleVersion);
  header.created = std::bit_cast<double>(in.fixed(8));
  if (in.fixed(1) != 0) header.label = in.text(kLongestLabel);
  const std::string again = encode_bundle_header(header);
  if (!bytes.starts_with(again) || !std::isfinite(header.created)) {
    return corrupt("its header is damaged");
  }
  return again.size();
}

// An image is looked up, and perhaps pulled, by what the manifest says of it.
Status check_image(const Manifest& manifest) {
  const auto& [id, name] = manifest.image;
  const SavedTree* root = manifest.find(kRoot);
  if (id.empty() && root == nullptr) return {};
  constexpr std::string_view kPrefix = "sha256:";
  const bool digest = id.starts_with(kPrefix) && id.size() == kPrefix.size() + 2 * Digest::kSize &&
                      id.find_first_not_of("0123456789abcdef", kPrefix.size()) == std::string::npos;
  if (!digest || !std::ranges::all_of(name, [](char c) { return c > ' ' && c <= '~'; })) {
    return corrupt("it does not name its image by a digest and a plain name");
  }
  if (root == nullptr || root->path != "/") return corrupt("it has an image, but no root");
  return {};
}

}  // namespace

std::string encode_bundle_header(const BundleHeader& header) {
  std::string out(kBundleMagic);
  put_fixed(out, kBundleVersion, 4);
  put_fixed(out, std::bit_cast<std::uint64_t>(header.created), 8);
  put_fixed(out, header.label ? 1 : 0, 1);
  if (header.label) put_text(out, *header.label);
  put_fixed(out, XXH3_64bits(out.data(), out.size()), 8);
  return out;
}

BundleChecker::BundleChecker(std::uint64_t bundle_size) : bundle_size_(bundle_size) {}

Status BundleChecker::check_expansion(const Totals& totals) const {
  SBX_TRY(check_limits(totals));
  if (totals.data > kFreeData + kDataPerByte * bundle_size_ ||
      totals.entries > kFreeEntries + bundle_size_ ||
      described_ > kFreeDescription + kDescriptionPerByte * bundle_size_) {
    return invalid("it expands to more than a bundle of " + format_size(bundle_size_) + " may");
  }
  return {};
}

Result<Totals> BundleChecker::totals_of(Kind kind, const Digest& address) const {
  const auto found = known_.find(address);
  if (found == known_.end() || found->second.kind != kind) {
    return corrupt("it lacks an object that it refers to");
  }
  return found->second.totals;
}

Result<Totals> BundleChecker::add_extents(std::string_view bytes) const {
  const std::vector<Extent> extents = SBX_TRY(decode_extents(bytes));
  Totals totals;
  for (const Extent& extent : extents) {
    if (SBX_TRY(totals_of(Kind::Chunk, extent.chunk)).data != extent.size) {
      return corrupt("a chunk is not of its stated size");
    }
    totals.data += extent.size;
    totals.size = extent.offset + extent.size;
  }
  return totals;
}

Status BundleChecker::add_listing(const Object& object, Known& known) {
  std::vector<Entry> entries = SBX_TRY(decode_listing(object.bytes));
  listed_ += entries.size();
  for (const Entry& entry : entries) {
    Known below{Kind::Listing};
    if (entry.type == Type::Directory) {
      SBX_TRY(totals_of(Kind::Listing, entry.address));
      below = known_.at(entry.address);
    }
    known.totals.add(entry, below.totals);
    known.deletes = known.deletes || below.deletes || entry.type == Type::Deleted;
    known.text_bytes += entry.text_bytes() + below.text_bytes;
    text_bytes_ += entry.text_bytes();
    if (std::max(known.text_bytes, text_bytes_) >
        kFreeDescription + kDescriptionPerByte * bundle_size_) {
      return invalid("its attributes and its links expand to more than a bundle of " +
                     format_size(bundle_size_) + " may");
    }
    if (entry.data == 0) continue;
    const Totals content = SBX_TRY(totals_of(entry.content, entry.address));
    if (content.data != entry.data || content.size > entry.size) {
      return corrupt("the file " + quote(entry.name) + " is not of its stated size");
    }
  }
  if (std::ranges::any_of(manifest_->trees, [](const auto& tree) { return !tree.links.empty(); })) {
    listings_[object.address] = std::move(entries);
  }
  return {};
}

Status BundleChecker::add(const Object& object) {
  if ((object.kind == Kind::Manifest) == manifest_.has_value() || known_.contains(object.address)) {
    return corrupt("its objects are out of order");
  }
  (object.kind == Kind::Chunk ? unpacked_ : described_) += object.bytes.size();
  Known known{object.kind};
  switch (object.kind) {
    case Kind::Manifest:
      manifest_ = SBX_TRY(decode_manifest(object.bytes));
      SBX_TRY(check_image(*manifest_));
      return check_expansion(manifest_->totals);
    case Kind::Chunk:
      known.totals.size = known.totals.data = object.bytes.size();
      break;
    case Kind::Extents:
      known.totals = SBX_TRY(add_extents(object.bytes));
      break;
    case Kind::Listing:
      SBX_TRY(add_listing(object, known));
      break;
  }
  SBX_TRY(check_expansion(known.totals));
  known_.emplace(object.address, known);
  if (unpacked_ > manifest_->totals.data || listed_ > manifest_->totals.entries) {
    return corrupt("it holds more than its manifest states");
  }
  return {};
}

Status BundleChecker::check_links(const SavedTree& tree) const {
  const auto find = [&](const std::string& path) -> const Entry* {
    const Entry* entry = &tree.top;
    for (const std::string_view name : split(path, '/')) {
      if (entry->type != Type::Directory) return nullptr;
      const std::vector<Entry>& entries = listings_.at(entry->address);
      const auto found = std::ranges::lower_bound(entries, name, std::less<>(), &Entry::name);
      if (found == entries.end() || found->name != name) return nullptr;
      entry = &*found;
    }
    return entry->type == Type::Directory || entry->type == Type::Deleted ? nullptr : entry;
  };
  for (const auto& group : tree.links) {
    const Entry* first = find(group.front());
    for (const std::string& path : group) {
      const Entry* entry = find(path);
      if (entry == nullptr || !entry->same_content(*first) || !entry->same_access(*first) ||
          entry->mtime != first->mtime) {
        return corrupt("the hard link " + quote(path) + " does not match its file");
      }
    }
  }
  return {};
}

bool may_be_included(const std::string& path) {
  return path.size() < PATH_MAX && is_beneath(path, kHomeCache);
}

Result<Manifest> BundleChecker::finish() {
  if (!manifest_) return corrupt("it has no manifest");
  Totals totals;
  for (const SavedTree& tree : manifest_->trees) {
    totals.merge(SBX_TRY(totals_of(Kind::Listing, tree.top.address)));
    if (known_.at(tree.top.address).deletes && tree.name != kRoot) {
      return corrupt("it holds deletions outside the root");
    }
    SBX_TRY(check_links(tree));
    SBX_TRY(Filter::make(tree.exclude, {}));
    // Excluded paths outlive a restore, and only the workspace may have any.
    if (!tree.exclude.empty() && tree.name != kWorkspace) {
      return corrupt("it excludes paths outside the workspace");
    }
    if (tree.include.size() > (tree.name == kHome ? kMostIncluded : 0) ||
        !std::ranges::all_of(tree.include, may_be_included)) {
      return corrupt("it includes paths outside the home's cache");
    }
  }
  if (totals != manifest_->totals) return corrupt("it does not hold what its manifest states");
  return *manifest_;
}

Result<Bundle> read_bundle(int fd, Meter& meter,
                           const std::function<Status(const Digest&, std::string_view)>& keep) {
  const struct stat status = SBX_TRY(stat_of(fd));
  if (!S_ISREG(status.st_mode)) return invalid("it is not a regular file");
  const auto size = static_cast<std::uint64_t>(status.st_size);
  if (size > kLargestBundle) return invalid("a bundle is at most " + format_size(kLargestBundle));

  Bundle bundle;
  std::string bytes;
  SBX_TRY(read_range(fd, 0, 2 * kLongestLabel, bytes));
  std::uint64_t at = SBX_TRY(decode_bundle_header(bytes, bundle.header));
  meter.expect(size - at);
  BundleChecker checker(size);
  for (; at < size; at += bytes.size()) {
    SBX_TRY(read_range(fd, at, kRecordHeaderSize, bytes));
    const std::size_t length = SBX_TRY(record_size(bytes));
    if (length > size - at) return corrupt("it is cut short");
    SBX_TRY(read_range(fd, at, length, bytes));
    const Object object = SBX_TRY(open_record(bytes));
    SBX_TRY(checker.add(object));
    if (object.kind != Kind::Manifest) SBX_TRY(keep(object.address, bytes));
    SBX_TRY(meter.advance(length));
  }
  bundle.manifest = SBX_TRY(checker.finish());
  return bundle;
}

Result<Checkpoint> Store::import_from(int fd, std::optional<std::uint64_t> quota, const Job& job) {
  Meter meter(job);
  const auto reader = SBX_TRY(Reader::open(*catalogue_, Reader::Hold::Shared, meter));
  const auto writer = SBX_TRY(Writer::open(*reader, quota));
  const Bundle bundle =
      SBX_TRY(read_bundle(fd, meter, [&](const Digest& address, std::string_view record) {
        return writer->adopt(address, record);
      }));
  return publish(*writer, bundle.manifest, bundle.header.label, bundle.header.created);
}

Status Store::export_to(const std::string& id, int fd, const Job& job) {
  constexpr std::size_t kBuffer = 1 << 20;
  Meter meter(job);
  const auto reader = SBX_TRY(Reader::open(*catalogue_, Reader::Hold::Shared, meter));
  const Checkpoint checkpoint = SBX_TRY(get(id));
  const Loaded loaded = SBX_TRY(load_manifest(*reader, id));
  meter.expect(loaded.manifest.totals.data);
  std::string out = encode_bundle_header({checkpoint.created, checkpoint.label});
  const auto append = [&](const Digest& address) -> Status {
    const std::string record = SBX_TRY(reader->record(address));
    const Object object = SBX_TRY(open_record(record));
    if (object.address != address) return corrupt("the index is damaged");
    out += record;
    if (out.size() >= kBuffer) SBX_TRY(write_all(fd, std::exchange(out, {})));
    return meter.advance(object.kind == Kind::Chunk ? object.bytes.size() : 0);
  };
  SBX_TRY(append(loaded.address));
  Addresses seen{loaded.address};
  SBX_TRY(reach_objects(*reader, loaded, seen, append));
  return write_all(fd, out);
}

}  // namespace sbx::store
