// The files of what is imported, whether it is a folder or a tar archive.
#pragma once

#include <map>
#include <string>

#include "image/draft.hpp"

namespace sbx::image {

// A run of a file's bytes.
struct Slice {
  Fd file;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  Status copy_to(const Sink& sink) const;
};

// For any thread, once it is open.
class ImportSource {
 public:
  // A compressed archive is first decompressed into the draft.
  static Result<ImportSource> open(const Host& host, Draft& draft, const std::string& path);

  [[nodiscard]] bool is_folder() const { return folder_; }
  // A regular file, by its path from the top. NotFound if there is none.
  [[nodiscard]] Result<Slice> find(const std::string& path) const;
  // It is cut just past `most` bytes.
  [[nodiscard]] Result<std::string> read(const std::string& path, std::uint64_t most) const;

  // All of an archive. No digest vouches for it, so it is Corrupt without a tar's closing block.
  [[nodiscard]] Result<Slice> whole() const;
  // The latest time of the entries that were looked at.
  [[nodiscard]] double newest() const { return newest_; }

 private:
  struct Member {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    std::string link;  // the path of another member, or empty
  };
  Status index(const Proceed& proceed);

  Fd fd_;
  bool folder_ = false;
  std::map<std::string, Member> members_;
  double newest_ = 0;
};

}  // namespace sbx::image
