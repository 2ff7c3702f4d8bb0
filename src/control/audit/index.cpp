#include "control/audit/index.hpp"

#include <algorithm>
#include <charconv>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace sbx::control {
namespace {

// A block ends with the first line that makes it this long.
constexpr std::uint64_t kBlockSize = 128 << 10;
constexpr std::uint64_t kMarkSize = 12;
constexpr std::size_t kLargestIndex = 1 << 20;
constexpr std::string_view kIndexPrefix = "index-";

std::string index_name(std::uint64_t first) {
  return std::string(kIndexPrefix) + std::to_string(first);
}

// Takes `opening` and the number after it from the start of `text`.
template <class Number>
bool take_number(std::string_view& text, std::string_view opening, Number& number) {
  if (!text.starts_with(opening)) return false;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data() + opening.size(), end, number);
  text = {rest, end};
  return error == std::errc();
}

Result<std::string> mark_at(const LogFile& log, std::uint64_t end) {
  return to_hex(SBX_TRY(log.read(end - std::min(end, kMarkSize), end)));
}

// As far as the stored index is whole, and nothing if it is that of other bytes.
Result<std::vector<Block>> stored_blocks(int directory, const LogFile& log) {
  std::vector<Block> blocks;
  const Result<std::string> stored = read_file(directory, index_name(log.first), kLargestIndex);
  if (!stored) return blocks;
  for (std::string_view text = *stored;;) {
    Block block;
    if (!take_number(text, "", block.end) || !take_number(text, " ", block.newest.seq) ||
        !take_number(text, " ", block.newest.milliseconds) || !text.starts_with(' '))
      break;
    const std::size_t newline = text.find('\n');
    if (newline != 1 + 2 * kMarkSize || block.end > log.size ||
        block.end <= (blocks.empty() ? 0 : blocks.back().end))
      break;
    block.mark = text.substr(1, newline - 1);
    text.remove_prefix(newline + 1);
    blocks.push_back(std::move(block));
  }
  if (!blocks.empty() && blocks.back().mark != SBX_TRY(mark_at(log, blocks.back().end)))
    blocks.clear();
  return blocks;
}

Status store_blocks(int directory, const LogFile& log, const std::vector<Block>& blocks) {
  std::string text;
  for (const Block& block : blocks) {
    text += join({std::to_string(block.end), std::to_string(block.newest.seq),
                  std::to_string(block.newest.milliseconds), block.mark + "\n"},
                 " ");
  }
  return write_file(directory, index_name(log.first), text, 0600);
}

// Nothing if it has yet to be written to its end.
Result<std::optional<Block>> block_from(const LogFile& log, std::uint64_t start) {
  std::string text;
  std::size_t newline = std::string::npos;
  for (std::uint64_t at = start; newline == std::string::npos && at < log.size; at += kBlockSize) {
    text += SBX_TRY(log.read(at, std::min(at + kBlockSize, log.size)));
    newline = text.find('\n', kBlockSize - 1);
  }
  if (newline != std::string::npos) {
    text.resize(newline + 1);
  } else if (log.is_last || text.empty()) {
    return std::optional<Block>();
  }
  Block block{.end = start + text.size(), .newest = {0, 0}};
  block.mark = SBX_TRY(mark_at(log, block.end));
  for (const std::string_view line : split(text, '\n')) {
    const Newest event = glance_at(line);
    block.newest = {std::max(block.newest.seq, event.seq),
                    std::max(block.newest.milliseconds, event.milliseconds)};
  }
  return std::optional(std::move(block));
}

}  // namespace

bool Newest::may_pass(std::uint64_t after, std::optional<double> since) const {
  return seq > after && (!since || static_cast<double>(milliseconds) / 1000 >= *since);
}

Newest glance_at(std::string_view line) {
  std::uint64_t seq = 0;
  double time = 0;
  if (!take_number(line, R"({"v":1,"seq":)", seq) || !take_number(line, R"(,"time":)", time) ||
      !(time >= 0 && time < 1e12))
    return {};
  return {seq, static_cast<std::uint64_t>(time * 1000) + 1};
}

Result<std::string> LogFile::read(std::uint64_t from, std::uint64_t to) const {
  SBX_TRY(check(::lseek(fd, static_cast<off_t>(from), SEEK_SET), "seek"));
  return read_all(fd, to - from);
}

Result<std::vector<Block>> index_log(int directory, const LogFile& log) {
  if (log.size < kBlockSize) return std::vector<Block>{{.end = log.size}};
  std::vector<Block> blocks = SBX_TRY(stored_blocks(directory, log));
  const std::size_t stored = blocks.size();
  const auto covered = [&] { return blocks.empty() ? 0 : blocks.back().end; };
  while (log.size - covered() >= (log.is_last ? kBlockSize : 1)) {
    std::optional<Block> block = SBX_TRY(block_from(log, covered()));
    if (!block) break;
    blocks.push_back(std::move(*block));
  }
  if (blocks.size() > stored) (void)store_blocks(directory, log, blocks);
  if (covered() < log.size) blocks.push_back({.end = log.size});
  return blocks;
}

// By a listing, since a reader may store an index just after its file has gone.
void remove_indexes(int directory, std::uint64_t first) {
  const auto entries = list_directory(directory);
  if (!entries) return;
  for (const DirectoryEntry& entry : *entries) {
    std::string_view name = entry.name;
    if (std::uint64_t of = 0; take_number(name, kIndexPrefix, of) && name.empty() && of < first)
      ::unlinkat(directory, entry.name.c_str(), 0);
  }
}

}  // namespace sbx::control
