// The objects that a checkpoint is made of, and their encodings. See docs/formats.md.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "base/attributes.hpp"
#include "base/result.hpp"
#include "base/sha256.hpp"

namespace sbx::store {

constexpr std::size_t kLargestChunk = 1 << 20;
constexpr std::size_t kLargestObject = 128 << 20;
constexpr std::uint64_t kMostDepth = 8192;
constexpr std::uint64_t kMostEntries = 5'000'000;
constexpr std::size_t kLongestLabel = 4096;
// Links and attributes cost a sandbox far less than their text costs the host, which holds all of
// it in memory.
constexpr std::uint64_t kMostText = 256 << 20;

enum class Kind : char { Chunk = 'c', Extents = 'e', Listing = 't', Manifest = 'm' };

Digest address_of(Kind kind, std::string_view bytes);

struct DigestHash {
  std::size_t operator()(const Digest& digest) const noexcept {
    std::size_t start = 0;
    std::memcpy(&start, digest.bytes.data(), sizeof start);
    return start;
  }
};

struct Time {
  std::int64_t seconds = 0;
  std::uint32_t nanoseconds = 0;
  auto operator<=>(const Time&) const = default;
};

// A Stray is a socket or a device, which is never stored. Deleted is a name that the image has and
// the sandbox has not; such an entry holds nothing but its name.
enum class Type : char {
  File = 'f',
  Directory = 'd',
  Symlink = 'l',
  Fifo = 'p',
  Deleted = 'x',
  Stray = '?'
};

struct Entry {
  std::string name;
  Type type = Type::Directory;
  std::uint32_t mode = 0;
  Time mtime;
  std::uint64_t size = 0;      // of a file
  std::uint64_t data = 0;      // how much of that is not holes
  Kind content = Kind::Chunk;  // what a file's address leads to, if it has data
  Digest address;              // of a file's content, or a directory's listing
  std::string target;          // of a symbolic link
  std::uint32_t uid = 0;       // as the sandbox sees it
  std::uint32_t gid = 0;
  Attributes attributes;  // of a file or a directory

  bool operator==(const Entry&) const = default;
  // Whatever the name, mode, mtime, owner and attributes.
  [[nodiscard]] bool same_content(const Entry& other) const;
  // Whether the mode, owner and attributes are equal.
  [[nodiscard]] bool same_access(const Entry& other) const;
  // Whether version 1 of the format cannot hold it.
  [[nodiscard]] bool extended() const;
  // The memory that its link target and attributes take.
  [[nodiscard]] std::uint64_t text_bytes() const;
};

// A listing is a directory's entries, in the order of their names' bytes.
void append_entry(std::string& listing, const Entry& entry);
Result<std::vector<Entry>> decode_listing(std::string_view bytes);

struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  Digest chunk;
};
std::string encode_extents(const std::vector<Extent>& extents);
Result<std::vector<Extent>> decode_extents(std::string_view bytes);

// Of all that lies below a directory. The sums saturate.
struct Totals {
  std::uint64_t entries = 0;
  std::uint64_t files = 0;  // entries that are neither directories nor deletions
  std::uint64_t size = 0;
  std::uint64_t data = 0;
  std::uint64_t depth = 0;
  std::uint64_t extended = 0;  // entries that need version 2

  void add(const Entry& entry, const Totals& below);
  void merge(const Totals& other);
  bool operator==(const Totals&) const = default;
};
Status check_limits(const Totals& totals);

// Each group is the paths of one inode. Paths and groups are sorted.
using LinkGroups = std::vector<std::vector<std::string>>;

// The tree that exclude patterns apply to.
constexpr const char* kWorkspace = "workspace";
// The tree that may have `include`, the part of it that is saved only then, and how many paths of
// that part it may name.
constexpr const char* kHome = "home";
constexpr const char* kHomeCache = ".cache";
constexpr std::size_t kMostIncluded = 1024;
// The tree at "/" of a sandbox with an image. It holds only what the sandbox has changed.
constexpr const char* kRoot = "root";

struct ImageRef {
  std::string id;  // empty if there is no image
  std::string name;
};

struct SavedTree {
  std::string name;
  std::string path;  // where it appeared in the sandbox
  Entry top;
  LinkGroups links;
  std::vector<std::string> exclude;
  std::vector<std::string> include;  // as in Place

  // Of its name, its contents and its top's metadata.
  [[nodiscard]] Digest digest() const;
};

struct Manifest {
  std::vector<SavedTree> trees;  // by name
  Totals totals;
  ImageRef image;

  // Of the image's id, and the trees' names and contents alone.
  [[nodiscard]] Digest digest() const;
  [[nodiscard]] const SavedTree* find(std::string_view name) const;
};
std::string encode_manifest(const Manifest& manifest);
Result<Manifest> decode_manifest(std::string_view bytes);

inline Error corrupt(std::string message) { return {Code::Corrupt, std::move(message)}; }
// "what has format version 2, and this release reads up to 1: ..."
Error too_new(std::string_view what, std::uint64_t found, std::uint64_t known);

}  // namespace sbx::store
