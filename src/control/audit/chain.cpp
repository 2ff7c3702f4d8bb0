#include "control/audit/chain.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "control/audit/index.hpp"

namespace sbx::control {

// Small files keep the cap close: pruning drops at most an eighth of the log.
std::uint64_t Chain::file_size() const {
  constexpr std::uint64_t kLargest = std::uint64_t{16} << 20;
  return max_size_ ? std::min(*max_size_ / 8, kLargest) : kLargest;
}

Result<Chain::OpenLog> Chain::open_log(int directory, std::uint64_t first) {
  OpenLog log;
  log.fd =
      SBX_TRY(open_at(directory, log_name(first), O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW, 0600));
  log.size = static_cast<std::uint64_t>(SBX_TRY(stat_of(log.fd.get())).st_size);
  return log;
}

// A writer that died between its events and the head left the file ahead. A file that is behind
// was cut: the chain then goes on from the head, so that the gap stays in sight.
Status Chain::resume(OpenLog& log, Link& last) {
  for (const std::uint64_t window : {std::uint64_t{4096}, std::uint64_t{1} << 20}) {
    const auto start = static_cast<off_t>(log.size - std::min(log.size, window));
    SBX_TRY(check(::lseek(log.fd.get(), start, SEEK_SET), "seek"));
    const std::string tail = SBX_TRY(read_all(log.fd.get(), window));
    log.torn = !tail.empty() && tail.back() != '\n';
    const std::vector<std::string_view> lines = split(tail, '\n');
    for (auto text = lines.rbegin(); text != lines.rend(); ++text) {
      const std::optional<Line> line = read_line(*text);
      if (!line || !line->intact) continue;
      if (line->link.seq > last.seq) last = line->link;
      return {};
    }
  }
  return {};
}

// Writes as many events as the file has room for, and at least one.
Status Chain::fill(OpenLog& log, std::string_view& batch, Link& last) const {
  std::string text = log.torn ? "\n" : "";
  std::string_view left = batch;
  Link reached = last;
  do {
    const std::size_t end = left.find('\n');
    append_line(text, left.substr(0, end), reached);
    left.remove_prefix(end + 1);
  } while (!left.empty() && log.size + text.size() + left.find('\n') + kLineFrame <= file_size());

  Status status = write_all(log.fd.get(), text);
  // Before the head, which must never be ahead of the disk.
  if (status) status = check(::fdatasync(log.fd.get()), "sync");
  if (!status) {
    SBX_TRY(check(::ftruncate(log.fd.get(), static_cast<off_t>(log.size)), "undo a partial write"));
    return status;
  }
  log.size += text.size();
  log.torn = false;
  batch = left;
  last = reached;
  return {};
}

// Leaves room for one more full file.
Status Chain::prune(int directory, std::vector<std::uint64_t>& logs, HeadFile& file,
                    Head& head) const {
  if (!max_size_) return {};
  std::uint64_t total = file_size();
  auto kept = logs.end() - 1;
  for (; kept != logs.begin(); --kept) {
    struct stat status{};
    SBX_TRY(check(::fstatat(directory, log_name(kept[-1]).c_str(), &status, 0), "stat"));
    total += static_cast<std::uint64_t>(status.st_size);
    if (total > *max_size_) break;
  }
  if (kept == logs.begin()) return {};
  // The head goes first: after a crash here, no file is missed.
  head.first = std::max(head.first, *kept);
  SBX_TRY(file.write(head));
  SBX_TRY(file.sync());
  for (auto old = logs.begin(); old != kept; ++old) {
    SBX_TRY(check(::unlinkat(directory, log_name(*old).c_str(), 0), "remove an old file"));
  }
  remove_indexes(directory, *kept);
  logs.erase(logs.begin(), kept);
  return {};
}

Status Chain::append(std::string_view& batch) {
  // One level only: a state directory that was removed is not brought back.
  if (::mkdir(directory_.c_str(), 0700) != 0 && errno != EEXIST) return system_error("mkdir");
  const Fd directory = SBX_TRY(open_at(AT_FDCWD, directory_, O_RDONLY | O_DIRECTORY));
  HeadFile file = SBX_TRY(HeadFile::lock(directory.get()));
  const std::optional<Head> stored = SBX_TRY(read_head(directory.get()));
  Head head = stored.value_or(Head{});
  if (written_.seq > head.last.seq) head.last = written_;
  std::vector<std::uint64_t> logs = SBX_TRY(list_logs(directory.get()));

  OpenLog log;
  if (!logs.empty()) {
    log = SBX_TRY(open_log(directory.get(), logs.back()));
    SBX_TRY(resume(log, head.last));
  }
  while (!batch.empty()) {
    const std::size_t next = batch.find('\n') + kLineFrame;
    const bool full = log.size > 0 && log.size + next > file_size();
    if (logs.empty() || (full && head.last.seq >= logs.back())) {
      logs.push_back(head.last.seq + 1);
      SBX_TRY(prune(directory.get(), logs, file, head));
      log = SBX_TRY(open_log(directory.get(), logs.back()));
      SBX_TRY(check(::fsync(directory.get()), "sync"));
    }
    SBX_TRY(fill(log, batch, head.last));
    written_ = head.last;
    SBX_TRY(file.write(head));
    // The file is full if events are left. Should this fail, the first reader makes the index.
    (void)index_log(directory.get(), {log.fd.get(), logs.back(), log.size, batch.empty()});
  }
  return {};
}

}  // namespace sbx::control
