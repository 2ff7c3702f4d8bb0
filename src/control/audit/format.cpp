#include "control/audit/format.hpp"

#include <sys/file.h>

#include <algorithm>
#include <thread>

#include "base/clock.hpp"
#include "base/json.hpp"
#include "base/sha256.hpp"
#include "base/text.hpp"

namespace sbx::control {
namespace {

constexpr std::string_view kLineOpening = R"({"v":1,"seq":)";
constexpr std::string_view kPreviousKey = R"(,"prev":")";
constexpr std::string_view kHashKey = R"(","hash":")";
constexpr std::string_view kLineClosing = R"("})";
constexpr std::size_t kHashDigits = 2 * Digest::kSize;

constexpr const char* kHeadName = "head";
// Always this long, so that one write within one sector replaces it.
constexpr std::size_t kHeadSize = 256;
constexpr double kLockPatience = 5;

constexpr std::string_view kLogPrefix = "audit-";
constexpr std::string_view kLogSuffix = ".jsonl";
constexpr std::size_t kLogDigits = 20;

}  // namespace

void append_line(std::string& out, std::string_view members, Link& last) {
  const std::size_t start = out.size();
  out.append(kLineOpening).append(std::to_string(++last.seq)).append(",").append(members);
  out.append(kPreviousKey).append(last.hash);
  last.hash = sha256(std::string_view(out).substr(start)).hex();
  out.append(kHashKey).append(last.hash).append(kLineClosing).push_back('\n');
}

std::optional<Line> read_line(std::string_view text) {
  constexpr std::size_t kUnhashed = kHashKey.size() + kHashDigits + kLineClosing.size();
  if (text.size() < kLineOpening.size() + kPreviousKey.size() + kHashDigits + kUnhashed ||
      !text.starts_with(kLineOpening) || !text.ends_with(kLineClosing)) {
    return std::nullopt;
  }
  const std::string_view hashed = text.substr(0, text.size() - kUnhashed);
  const std::string_view hash = text.substr(hashed.size() + kHashKey.size(), kHashDigits);
  const std::string_view number = text.substr(kLineOpening.size());
  const auto seq = parse_integer<std::uint64_t>(number.substr(0, number.find(',')));
  if (!seq || !text.substr(hashed.size()).starts_with(kHashKey) || !from_hex(hash)) {
    return std::nullopt;
  }
  return Line{.link = {*seq, std::string(hash)},
              .previous = hashed.substr(hashed.size() - kHashDigits),
              .intact = sha256(hashed).hex() == hash};
}

// Never waits for good: the holder may be a process that was stopped.
Result<HeadFile> HeadFile::lock(int directory) {
  Fd fd = SBX_TRY(open_at(directory, kHeadName, O_RDWR | O_CREAT | O_NOFOLLOW, 0600));
  const double deadline = monotonic_now() + kLockPatience;
  while (::flock(fd.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return system_error("lock", kHeadName);
    if (monotonic_now() > deadline)
      return Error{Code::Busy, "another process holds the log's lock"};
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return HeadFile(std::move(fd));
}

// Closing is not enough: a child that the host forked meanwhile shares the lock.
HeadFile::~HeadFile() {
  if (fd_) ::flock(fd_.get(), LOCK_UN);
}

Status HeadFile::write(const Head& head) {
  std::string text = dump_json({{"v", kAuditVersion},
                                {"first", head.first},
                                {"last", head.last.seq},
                                {"hash", head.last.hash}});
  text.resize(kHeadSize - 1, ' ');
  text += '\n';
  SBX_TRY(check(::lseek(fd_.get(), 0, SEEK_SET), "seek in", kHeadName));
  return write_all(fd_.get(), text);
}

Status HeadFile::sync() { return check(::fdatasync(fd_.get()), "sync", kHeadName); }

Result<std::optional<Head>> read_head(int directory) {
  const Result<std::string> text = read_file(directory, kHeadName, 16 * kHeadSize);
  if (!text && text.error().number != ENOENT) return text.error();
  const Result<Json> json = parse_json(text ? *text : "");
  const auto number = [&](const char* key) -> std::optional<std::uint64_t> {
    if (!json || !json->contains(key) || !json->at(key).is_number_unsigned()) return std::nullopt;
    return json->at(key).get<std::uint64_t>();
  };
  if (number("v") > kAuditVersion) {
    return Error{Code::Unsupported, "it has version " + std::to_string(*number("v")) +
                                        ", which is newer than this library; upgrade the library"};
  }
  if (!number("v") || !number("first") || !number("last") || !json->contains("hash") ||
      !json->at("hash").is_string()) {
    return std::optional<Head>();
  }
  Head head{*number("first"), {*number("last"), json->at("hash").get<std::string>()}};
  if (head.last.hash.size() != kHashDigits || !from_hex(head.last.hash))
    return std::optional<Head>();
  return std::optional(std::move(head));
}

std::string log_name(std::uint64_t first) {
  const std::string number = std::to_string(first);
  return std::string(kLogPrefix).append(kLogDigits - number.size(), '0').append(number) +=
         kLogSuffix;
}

Result<std::vector<std::uint64_t>> list_logs(int directory) {
  std::vector<std::uint64_t> logs;
  for (const DirectoryEntry& entry : SBX_TRY(list_directory(directory))) {
    if (!entry.name.starts_with(kLogPrefix)) continue;
    const auto first =
        parse_integer<std::uint64_t>(entry.name.substr(kLogPrefix.size(), kLogDigits));
    if (first && entry.name == log_name(*first)) logs.push_back(*first);
  }
  std::ranges::sort(logs);
  return logs;
}

}  // namespace sbx::control
