#include "control/audit/reader.hpp"

#include <algorithm>
#include <utility>

#include "base/json.hpp"
#include "base/text.hpp"
#include "control/audit/detail.hpp"
#include "control/audit/index.hpp"

namespace sbx::control {
namespace {

// The log at one moment. Only its last file can grow, and only its first ones can go.
struct Snapshot {
  Fd directory;
  std::optional<Head> head;
  std::vector<std::uint64_t> logs;
  std::size_t last_size = 0;

  // Nothing if the file has gone since.
  [[nodiscard]] Result<std::optional<std::string>> read(std::uint64_t log) const {
    Result<std::string> text =
        read_file(directory.get(), log_name(log), log == logs.back() ? last_size : SIZE_MAX);
    if (text) return std::optional(text.take());
    if (text.error().number == ENOENT) return std::optional<std::string>();
    return text.error();
  }
};

Result<Snapshot> take_snapshot(const std::string& path) {
  Snapshot snapshot;
  Result<Fd> directory = open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY);
  if (!directory && directory.error().number == ENOENT) return snapshot;
  snapshot.directory = SBX_TRY(std::move(directory));
  const int fd = snapshot.directory.get();
  const HeadFile lock = SBX_TRY(HeadFile::lock(fd));
  snapshot.head = SBX_TRY(read_head(fd));
  snapshot.logs = SBX_TRY(list_logs(fd));
  if (!snapshot.logs.empty()) {
    struct stat status{};
    SBX_TRY(check(::fstatat(fd, log_name(snapshot.logs.back()).c_str(), &status, 0), "stat"));
    snapshot.last_size = static_cast<std::size_t>(status.st_size);
  }
  return snapshot;
}

bool passes(const Json& event, const AuditFilter& filter) {
  const auto is = [&](const char* key, const std::optional<std::string>& wanted) {
    return !wanted || event.value(key, Json()) == *wanted;
  };
  const Json action = event.value("action", Json());
  const Json time = event.value("time", Json());
  const Json seq = event.value("seq", Json());
  if (!action.is_string() || !time.is_number()) return false;
  if (filter.after > 0 && !(seq.is_number_unsigned() && seq.get<std::uint64_t>() > filter.after))
    return false;
  return is("tenant", filter.tenant) && is("sandbox", filter.sandbox) &&
         (is("action", filter.action) ||
          action.get_ref<const std::string&>().starts_with(*filter.action + ".")) &&
         (!filter.since || time.get<double>() >= *filter.since);
}

// Text that a passing line must hold. To look for it costs far less than to parse the line.
std::vector<std::string> needles_of(const AuditFilter& filter) {
  std::vector<std::string> needles;
  for (const auto* wanted : {&filter.tenant, &filter.sandbox, &filter.action}) {
    if (!*wanted) continue;
    append_text(needles.emplace_back(), **wanted);
    needles.back().pop_back();  // the closing quote, for an action's family
  }
  return needles;
}

// Reads only the blocks, and parses only the lines, that may hold an answer.
class Query {
 public:
  explicit Query(const AuditFilter& filter) : filter_(filter), needles_(needles_of(filter)) {}

  [[nodiscard]] bool is_full() const { return filter_.limit && count_ >= *filter_.limit; }

  Status search(int directory, const LogFile& log) {
    const std::vector<Block> blocks = SBX_TRY(index_log(directory, log));
    std::uint64_t start = 0;
    for (const Block& block : blocks) {
      const std::uint64_t from = std::exchange(start, block.end);
      if (is_full() || !block.newest.may_pass(filter_.after, filter_.since)) continue;
      const std::string text = SBX_TRY(log.read(from, block.end));
      for (const std::string_view line : split(text, '\n')) consider(line);
    }
    return {};
  }

  std::string finish() {
    answer_ += ']';
    return std::move(answer_);
  }

 private:
  void consider(std::string_view line) {
    const auto found = [&](const std::string& needle) { return line.find(needle) < line.size(); };
    if (is_full() || !glance_at(line).may_pass(filter_.after, filter_.since) ||
        !std::ranges::all_of(needles_, found))
      return;
    Result<Json> event = parse_json(line);
    if (!event || !event->is_object() || !passes(*event, filter_)) return;
    for (const char* key : {"v", "prev", "hash"}) event->erase(key);
    if (count_++ > 0) answer_ += ',';
    answer_ += dump_json(*event);
  }

  const AuditFilter& filter_;
  const std::vector<std::string> needles_;
  std::string answer_ = "[";
  std::uint64_t count_ = 0;
};

class Verifier {
 public:
  Verifier(const Snapshot& snapshot, const Link& written) {
    const Head head = snapshot.head.value_or(Head{});
    if (!snapshot.head && !snapshot.logs.empty()) note("head: it is missing or damaged");
    end_ = written.seq > head.last.seq ? written : head.last;
    // A crash while pruning leaves files from before the head's first event.
    const std::uint64_t first =
        snapshot.logs.empty() ? head.first : std::min(head.first, snapshot.logs.front());
    if (first > 1) last_ = {first - 1, ""};
  }

  void file(const std::string& name, std::string_view text) {
    for (std::size_t number = 1; !text.empty(); ++number) {
      const std::size_t end = text.find('\n');
      const std::string problem = line(text.substr(0, end));
      if (!problem.empty()) note(name + " line " + std::to_string(number) + ": " + problem);
      if (end == std::string_view::npos) return note(name + ": the end is torn");
      text.remove_prefix(end + 1);
    }
  }

  std::vector<std::string> finish() {
    if (last_.seq < end_.seq) note("the end was cut off: " + missing(end_.seq));
    if (unlisted_ > 0) problems_.push_back("and " + std::to_string(unlisted_) + " more");
    return std::move(problems_);
  }

 private:
  static constexpr std::size_t kMostProblems = 100;

  std::string line(std::string_view text) {
    const std::optional<Line> found = read_line(text);
    if (!found) return "it is not a whole event";
    if (!found->intact) {
      // Its number cannot be trusted, and the next line should not be blamed for that.
      last_ = {last_.seq + 1, ""};
      return "event " + std::to_string(last_.seq) + " was changed";
    }
    std::string problem = break_before(*found);
    last_ = found->link;
    if (problem.empty() && text.find(dropped_) != std::string_view::npos) {
      return "events were dropped here, because the log could not be written";
    }
    return problem;
  }

  [[nodiscard]] std::string break_before(const Line& found) const {
    const auto event = [&] { return "event " + std::to_string(found.link.seq); };
    if (found.link.seq > last_.seq + 1) return missing(found.link.seq - 1);
    if (found.link.seq <= last_.seq) return event() + " is repeated or out of order";
    if (!last_.hash.empty() && found.previous != last_.hash) {
      return "the event before " + event() + " was replaced";
    }
    if (found.link.seq == end_.seq && found.link.hash != end_.hash)
      return event() + " was replaced";
    return {};
  }

  [[nodiscard]] std::string missing(std::uint64_t last) const {
    if (last == last_.seq + 1) return "event " + std::to_string(last) + " is missing";
    return "events " + std::to_string(last_.seq + 1) + " to " + std::to_string(last) +
           " are missing";
  }

  void note(std::string problem) {
    if (problems_.size() < kMostProblems) {
      problems_.push_back(std::move(problem));
    } else {
      ++unlisted_;
    }
  }

  // Users' text cannot hold this, since its quotes would be escaped.
  const std::string dropped_ = R"("sandbox":null,"action":")" + std::string(kDroppedAction) + '"';
  Link last_;  // with no hash where it is not known
  Link end_;
  std::vector<std::string> problems_;
  std::size_t unlisted_ = 0;
};

}  // namespace

Result<std::string> read_events(const std::string& directory, const AuditFilter& filter) {
  const Snapshot snapshot = SBX_TRY(take_snapshot(directory));
  Query query(filter);
  const std::vector<std::uint64_t>& logs = snapshot.logs;
  for (std::size_t at = 0; at < logs.size() && !query.is_full(); ++at) {
    const bool is_last = at + 1 == logs.size();
    if (!is_last && logs[at + 1] - 1 <= filter.after) continue;
    const auto file = open_at(snapshot.directory.get(), log_name(logs[at]), O_RDONLY);
    if (!file && file.error().number == ENOENT) continue;
    if (!file) return file.error();
    const std::uint64_t size =
        is_last ? snapshot.last_size
                : static_cast<std::uint64_t>(SBX_TRY(stat_of(file->get())).st_size);
    SBX_TRY(query.search(snapshot.directory.get(), {file->get(), logs[at], size, is_last}));
  }
  return query.finish();
}

Result<std::vector<std::string>> verify_log(const std::string& directory, const Link& written) {
  // A file that goes meanwhile was pruned or removed, and only a new snapshot can tell which.
  for (int attempts = 5;; --attempts) {
    const Snapshot snapshot = SBX_TRY(take_snapshot(directory));
    Verifier verifier(snapshot, written);
    bool whole = true;
    for (const std::uint64_t log : snapshot.logs) {
      const std::optional<std::string> text = SBX_TRY(snapshot.read(log));
      if (text) verifier.file(log_name(log), *text);
      whole = whole && text;
    }
    if (whole || attempts == 1) return verifier.finish();
  }
}

}  // namespace sbx::control
