// Reading tar archives and compressed streams, with libarchive.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "image/tar_entry.hpp"

struct archive;

namespace sbx::image {

// The next bytes of a stream, which stay valid until the next call. Empty at its end.
using Source = std::function<Result<std::string_view>()>;
using Sink = std::function<Status(std::string_view)>;

// Reads `fd` from where it stands.
Source source_of(int fd, std::size_t block = 256 << 10);

enum class Compression : std::uint8_t { None, Gzip, Zstd, Xz, Bzip2 };
// By the file's first bytes. A layer may not be in xz or bzip2.
Compression compression_of(int fd);
// Undoes that compression once, whatever comes out.
Status decompress(Compression compression, Source source, const Sink& sink);

// Loads libarchive now, if it has not been.
Status load_archive_library();

class TarReader {
 public:
  // `skip` may pass over up to that many bytes of the source, and says how many it did.
  using Skip = std::function<std::int64_t(std::int64_t)>;
  static Result<std::unique_ptr<TarReader>> open(Source source, Skip skip = {});
  TarReader(const TarReader&) = delete;
  TarReader& operator=(const TarReader&) = delete;
  ~TarReader();

  // Nothing at the archive's end. Names are the archive's own bytes, whatever the locale.
  Result<std::optional<TarEntry>> next();
  // Gives the present entry's data, less any holes.
  Status read(const std::function<Status(std::string_view data, std::uint64_t offset)>& take);
  // Straight after `next`: where in the source the entry's data begins.
  [[nodiscard]] std::uint64_t position() const;

 private:
  friend Status decompress(Compression compression, Source source, const Sink& sink);
  TarReader(Source source, Skip skip) : source_(std::move(source)), skip_(std::move(skip)) {}
  // With no compression it reads a tar, and otherwise a stream.
  Status start(Compression compression);
  void limit_feeding(bool limited);
  Result<std::string_view> feed();
  [[nodiscard]] Error failure() const;

  Source source_;
  Skip skip_;
  archive* archive_ = nullptr;
  Compression compression_ = Compression::None;
  bool in_entry_ = false;
  bool ended_ = false;
  std::uint64_t fed_ = 0;
  std::uint64_t most_fed_ = UINT64_MAX;
  std::uint64_t entry_end_ = 0;
  std::optional<Error> source_error_;
};

}  // namespace sbx::image
