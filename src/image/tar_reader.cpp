#include "image/tar_reader.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <array>
#include <clocale>

#include "base/fd.hpp"
#include "base/library.hpp"
#include "base/text.hpp"

namespace sbx::image {
namespace {

constexpr std::uint64_t kLargestHeader = 16 << 20;

struct Libarchive : Library {
  Libarchive() : Library("images", "libarchive.so.13", "libarchive13") {}
  SBX_FUNCTION(archive, read_new);
  SBX_FUNCTION(archive, read_free);
  SBX_FUNCTION(archive, read_open2);
  SBX_FUNCTION(archive, read_next_header);
  SBX_FUNCTION(archive, read_data_block);
  SBX_FUNCTION(archive, read_support_format_tar);
  SBX_FUNCTION(archive, read_support_format_raw);
  SBX_FUNCTION(archive, read_support_format_empty);
  SBX_FUNCTION(archive, read_append_filter);
  SBX_FUNCTION(archive, read_data_skip);
  SBX_FUNCTION(archive, filter_bytes);
  SBX_FUNCTION(archive, error_string);
  SBX_FUNCTION(archive, entry_pathname);
  SBX_FUNCTION(archive, entry_hardlink);
  SBX_FUNCTION(archive, entry_symlink);
  SBX_FUNCTION(archive, entry_mode);
  SBX_FUNCTION(archive, entry_size);
  SBX_FUNCTION(archive, entry_uid);
  SBX_FUNCTION(archive, entry_gid);
  SBX_FUNCTION(archive, entry_mtime);
  SBX_FUNCTION(archive, entry_mtime_nsec);
  SBX_FUNCTION(archive, entry_sparse_count);
  SBX_FUNCTION(archive, entry_xattr_reset);
  SBX_FUNCTION(archive, entry_xattr_next);
  // libarchive converts names to the thread's locale, and in a UTF-8 one it normalises them. In
  // this one the conversion fails, and it gives their bytes.
  locale_t plain_locale = ::newlocale(LC_ALL_MASK, "C", nullptr);
};

const Libarchive& libarchive() {
  const DelayForks delay;
  static const Libarchive table;
  return table;
}

int filter_for(Compression compression) {
  if (compression == Compression::Gzip) return ARCHIVE_FILTER_GZIP;
  if (compression == Compression::Zstd) return ARCHIVE_FILTER_ZSTD;
  return compression == Compression::Xz ? ARCHIVE_FILTER_XZ : ARCHIVE_FILTER_BZIP2;
}

TarEntry describe_entry(archive_entry* header) {
  using enum TarEntry::Type;
  const Libarchive& lib = libarchive();
  const auto text = [](const char* given) { return given == nullptr ? "" : given; };
  const mode_t mode = lib.entry_mode(header);
  TarEntry entry{.path = text(lib.entry_pathname(header)),
                 .type = Device,
                 .mode = mode & 07777,
                 .uid = static_cast<std::uint64_t>(lib.entry_uid(header)),
                 .gid = static_cast<std::uint64_t>(lib.entry_gid(header)),
                 .mtime = {lib.entry_mtime(header), lib.entry_mtime_nsec(header)}};
  if (const char* target = lib.entry_hardlink(header)) {
    entry.type = HardLink;
    entry.target = target;
  } else if (S_ISLNK(mode)) {
    entry.type = Symlink;
    entry.target = text(lib.entry_symlink(header));
  } else if (S_ISREG(mode)) {
    entry.type = File;
    entry.size = static_cast<std::uint64_t>(lib.entry_size(header));
  } else if (S_ISDIR(mode) || S_ISFIFO(mode)) {
    entry.type = S_ISDIR(mode) ? Directory : Fifo;
  }
  const char* name = nullptr;
  const void* value = nullptr;
  std::size_t size = 0;
  lib.entry_xattr_reset(header);
  while (lib.entry_xattr_next(header, &name, &value, &size) == ARCHIVE_OK) {
    if (!is_kept_attribute(text(name))) continue;
    entry.attributes[name] = std::string_view(static_cast<const char*>(value), size);
  }
  return entry;
}

}  // namespace

Source source_of(int fd, std::size_t block) {
  return [fd, buffer = std::string(block, '\0')]() mutable -> Result<std::string_view> {
    const ssize_t got = TEMP_FAILURE_RETRY(::read(fd, buffer.data(), buffer.size()));
    SBX_TRY(check(got, "read"));
    return std::string_view(buffer.data(), static_cast<std::size_t>(got));
  };
}

Compression compression_of(int fd) {
  std::array<char, 10> bytes{};
  if (::pread(fd, bytes.data(), bytes.size(), 0) < 0) return Compression::None;
  const std::string_view start(bytes.data(), bytes.size());
  if (start.starts_with("\x1f\x8b\x08")) return Compression::Gzip;
  const bool skippable_frame = (start[0] & 0xF0) == 0x50 && start.substr(1, 3) == "\x2a\x4d\x18";
  if (start.starts_with("\x28\xb5\x2f\xfd") || skippable_frame) return Compression::Zstd;
  if (start.starts_with("BZh") && start.ends_with("1AY&SY")) return Compression::Bzip2;
  return start.starts_with("\3757zXZ") ? Compression::Xz : Compression::None;
}

Status load_archive_library() { return libarchive().check(); }

Status decompress(Compression compression, Source source, const Sink& sink) {
  TarReader reader(std::move(source), {});
  SBX_TRY(reader.start(compression));
  if (!SBX_TRY(reader.next())) return {};
  return reader.read([&](std::string_view data, std::uint64_t) { return sink(data); });
}

Result<std::unique_ptr<TarReader>> TarReader::open(Source source, Skip skip) {
  std::unique_ptr<TarReader> reader(new TarReader(std::move(source), std::move(skip)));
  SBX_TRY(reader->start(Compression::None));
  return reader;
}

TarReader::~TarReader() {
  if (archive_ != nullptr) libarchive().read_free(archive_);
}

Status TarReader::start(Compression compression) {
  const Libarchive& lib = libarchive();
  SBX_TRY(lib.check());
  compression_ = compression;
  archive_ = lib.read_new();
  if (archive_ == nullptr) return system_error("read an archive", {}, ENOMEM);
  lib.read_support_format_empty(archive_);
  if (compression == Compression::None) {
    lib.read_support_format_tar(archive_);
  } else {
    lib.read_support_format_raw(archive_);
    // Left to choose, libarchive stacks filters, and the inner ones can spin on no more input.
    if (lib.read_append_filter(archive_, filter_for(compression)) < ARCHIVE_WARN) return failure();
  }
  limit_feeding(compression == Compression::Gzip);
  const auto on_read = [](archive*, void* self, const void** data) -> la_ssize_t {
    auto& reader = *static_cast<TarReader*>(self);
    const auto bytes = reader.feed();
    if (!bytes) reader.source_error_ = bytes.error();
    if (!bytes) return ARCHIVE_FATAL;
    *data = bytes->data();
    return std::ssize(*bytes);
  };
  const auto on_skip = [](archive*, void* self, la_int64_t wanted) -> la_int64_t {
    auto& reader = *static_cast<TarReader*>(self);
    const std::int64_t skipped = reader.skip_ ? reader.skip_(wanted) : 0;
    reader.fed_ += static_cast<std::uint64_t>(skipped);
    return skipped;
  };
  if (lib.read_open2(archive_, this, nullptr, on_read, on_skip, nullptr) != ARCHIVE_OK) {
    return failure();
  }
  // A stream that fails before its first byte would pass for an empty one.
  if (compression != Compression::None && lib.error_string(archive_) != nullptr) return failure();
  return {};
}

// libarchive holds all of a header in memory: a tar entry's with its sparse map, or a gzip
// member's.
void TarReader::limit_feeding(bool limited) {
  most_fed_ = limited ? fed_ + kLargestHeader : UINT64_MAX;
}

// Some tools end a layer with its last file's last byte, so the final block is filled up here.
Result<std::string_view> TarReader::feed() {
  static constexpr std::array<char, kTarBlock> kZeros{};
  if (ended_) return std::string_view();
  if (fed_ > most_fed_)
    return invalid("a header is larger than " + format_size(kLargestHeader) + ", the limit");
  const std::string_view bytes = SBX_TRY(source_());
  fed_ += bytes.size();
  ended_ = bytes.empty();
  return ended_ && compression_ == Compression::None
             ? std::string_view(kZeros.data(), -fed_ % kTarBlock)
             : bytes;
}

Error TarReader::failure() const {
  if (source_error_) return *source_error_;
  const char* why = libarchive().error_string(archive_);
  return {Code::Corrupt, (compression_ == Compression::None ? "it is not a whole tar archive"
                                                            : "it cannot be decompressed") +
                             (why == nullptr ? "" : ": " + quote(why))};
}

Result<std::optional<TarEntry>> TarReader::next() {
  const Libarchive& lib = libarchive();
  if (compression_ == Compression::None) {
    limit_feeding(false);
    if (in_entry_ && lib.read_data_skip(archive_) < ARCHIVE_WARN) return failure();
    limit_feeding(true);
  }
  const locale_t before = ::uselocale(lib.plain_locale);
  archive_entry* header = nullptr;
  const int outcome = lib.read_next_header(archive_, &header);
  std::optional<TarEntry> entry;
  if (outcome == ARCHIVE_OK || outcome == ARCHIVE_WARN) entry = describe_entry(header);
  ::uselocale(before);
  in_entry_ = entry.has_value();
  if (source_error_ || (!entry && outcome != ARCHIVE_EOF)) return failure();
  if (ended_ && entry_end_ > fed_) return Error{Code::Corrupt, "the tar archive is cut short"};
  if (entry) entry_end_ = position() + (lib.entry_sparse_count(header) == 0 ? entry->size : 0);
  return entry;
}

Status TarReader::read(const std::function<Status(std::string_view, std::uint64_t)>& take) {
  for (;;) {
    const void* data = nullptr;
    std::size_t size = 0;
    la_int64_t offset = 0;
    limit_feeding(compression_ == Compression::Gzip);
    const int outcome = libarchive().read_data_block(archive_, &data, &size, &offset);
    if (outcome == ARCHIVE_EOF && !source_error_) return {};
    if (outcome != ARCHIVE_OK) return failure();
    SBX_TRY(take({static_cast<const char*>(data), size}, static_cast<std::uint64_t>(offset)));
  }
}

std::uint64_t TarReader::position() const {
  return static_cast<std::uint64_t>(libarchive().filter_bytes(archive_, 0));
}

}  // namespace sbx::image
