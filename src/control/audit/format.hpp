// The audit log on disk, as docs/formats.md describes it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"

namespace sbx::control {

inline constexpr std::uint64_t kAuditVersion = 1;
inline constexpr std::string_view kDroppedAction = "audit.dropped";
// The most that a line adds to its event's own members.
inline constexpr std::size_t kLineFrame = 192;

// A place in the chain: an event's number and hash. The chain starts after this default.
struct Link {
  std::uint64_t seq = 0;
  std::string hash = std::string(64, '0');
};

// Appends the line of the event after `last`, and moves `last` on to it. `members` are the
// event's own, without braces.
void append_line(std::string& out, std::string_view members, Link& last);

struct Line {
  Link link;
  std::string_view previous;  // the hash of the event before
  bool intact;                // the hash is that of the text
};
// Nothing unless `text`, less its newline, has the frame of a line.
std::optional<Line> read_line(std::string_view text);

// What the files should hold. Without it, cutting off either end of the chain would not show.
struct Head {
  std::uint64_t first = 1;  // the oldest event that the size cap has kept
  Link last;
};

// The head file, locked against other writers for as long as this lives.
class HeadFile {
 public:
  static Result<HeadFile> lock(int directory);
  HeadFile(HeadFile&&) = default;
  ~HeadFile();

  Status write(const Head& head);
  Status sync();

 private:
  explicit HeadFile(Fd fd) : fd_(std::move(fd)) {}
  Fd fd_;
};

// Nothing if it is missing or damaged. Unsupported if a newer version wrote it.
Result<std::optional<Head>> read_head(int directory);

// A file is named for its first event.
std::string log_name(std::uint64_t first);
// The first events' numbers, in order.
Result<std::vector<std::uint64_t>> list_logs(int directory);

}  // namespace sbx::control
