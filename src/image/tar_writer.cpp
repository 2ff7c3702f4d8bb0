#include "image/tar_writer.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"

namespace sbx::image {
namespace {

constexpr std::size_t kWriteSize = 256 << 10;
constexpr std::size_t kNameField = 100;
constexpr std::uint64_t kLargestNumber = 077777777777;

// "LENGTH key=value\n", where the length counts its own digits.
std::string pax_record(const std::string& key, std::string_view value) {
  const std::size_t rest = key.size() + value.size() + 3;
  const std::size_t digits = std::to_string(rest + std::to_string(rest).size()).size();
  return (std::to_string(rest + digits) + " " + key + "=").append(value) + "\n";
}

// What the header's own fields cannot hold.
std::string pax_records(const TarEntry& entry) {
  std::string records;
  if (entry.path.size() > kNameField) records += pax_record("path", entry.path);
  if (entry.target.size() > kNameField) records += pax_record("linkpath", entry.target);
  if (!is_utf8(records)) records.insert(0, pax_record("hdrcharset", "BINARY"));
  if (entry.size > kLargestNumber) records += pax_record("size", std::to_string(entry.size));
  const auto [seconds, nanoseconds] = entry.mtime;
  if (nanoseconds != 0 || static_cast<std::uint64_t>(seconds) > kLargestNumber) {
    // Readers disagree on what a negative time's fraction means.
    const std::string fraction = "." + std::to_string(1'000'000'000 + nanoseconds).substr(1);
    records += pax_record("mtime", std::to_string(seconds) + (seconds < 0 ? "" : fraction));
  }
  for (const auto& [name, value] : entry.attributes) {
    if (name.find('=') == std::string::npos) {
      records += pax_record("SCHILY.xattr." + name, value);
      continue;
    }
    std::string escaped;
    for (const char& letter : name) escaped += "%" + to_hex({&letter, 1});
    records += pax_record("LIBARCHIVE.xattr." + escaped, to_base64(value));
  }
  return records;
}

std::string ustar_header(const TarEntry& entry, char type) {
  std::string block(kTarBlock, '\0');
  const auto put_number = [&](std::size_t at, std::size_t digits, std::uint64_t number) {
    if (number > kLargestNumber) number = 0;
    for (; digits > 0; number >>= 3) block[at + --digits] = static_cast<char>('0' + (number & 7));
  };
  entry.path.copy(&block[0], kNameField);
  put_number(100, 7, entry.mode);
  put_number(108, 7, entry.uid);
  put_number(116, 7, entry.gid);
  put_number(124, 11, entry.size);
  put_number(136, 11, static_cast<std::uint64_t>(entry.mtime.tv_sec));
  block.replace(148, 8, 8, ' ');
  block[156] = type;
  entry.target.copy(&block[157], kNameField);
  block.replace(257, 5, "ustar").replace(263, 2, "00");
  std::uint64_t sum = 0;
  for (const char byte : block) sum += static_cast<unsigned char>(byte);
  put_number(148, 6, sum);
  block[154] = '\0';
  return block;
}

}  // namespace

void TarWriter::pad() { pending_.append(-pending_.size() % kTarBlock, '\0'); }

void TarWriter::put_header(const TarEntry& entry) {
  if (const std::string records = pax_records(entry); !records.empty()) {
    pending_ += ustar_header({.path = "PaxHeader", .size = records.size()}, 'x') + records;
    pad();
  }
  pending_ += ustar_header(entry, static_cast<char>(entry.type));
}

Status TarWriter::flush_if_full() {
  if (pending_.size() < kWriteSize) return {};
  const std::size_t whole = pending_.size() - pending_.size() % kTarBlock;
  SBX_TRY(sink_({pending_.data(), whole}));
  pending_.erase(0, whole);
  return {};
}

Status TarWriter::add(const TarEntry& entry, std::string_view data) {
  put_header(entry);
  pending_ += data;
  pad();
  return flush_if_full();
}

Status TarWriter::add_file(const TarEntry& entry, int fd) {
  put_header(entry);
  for (std::uint64_t done = 0; done < entry.size;) {
    const std::size_t start = pending_.size();
    const std::size_t wanted = std::min<std::uint64_t>(entry.size - done, kWriteSize);
    pending_.resize(start + wanted);
    const ssize_t got =
        TEMP_FAILURE_RETRY(::pread(fd, &pending_[start], wanted, static_cast<off_t>(done)));
    if (const int number = errno; got < 0) return system_error("read", quote(entry.path), number);
    if (got == 0) return Error{Code::Corrupt, quote(entry.path) + " is shorter than it should be"};
    pending_.resize(start + static_cast<std::size_t>(got));
    done += static_cast<std::uint64_t>(got);
    SBX_TRY(flush_if_full());
  }
  pad();
  return flush_if_full();
}

Status TarWriter::finish() { return sink_(pending_.append(2 * kTarBlock, '\0')); }

}  // namespace sbx::image
