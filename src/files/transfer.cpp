#include "files/transfer.hpp"

#include <algorithm>
#include <cstdio>

#include "base/text.hpp"
#include "base/whole_file.hpp"

namespace sbx::files {
namespace {

using Purpose = wire::OpenFile::Purpose;
using Action = wire::ChangeFile::Action;

// The disk that a copy of this entry takes, without what a directory holds.
std::uint64_t cost_of_copy(const struct stat& status) {
  constexpr std::uint64_t kBlock = 4096;
  if (!S_ISREG(status.st_mode)) return kBlock;
  const auto data =
      static_cast<std::uint64_t>(std::min<off_t>(status.st_size, status.st_blocks * 512));
  return std::max(kBlock, (data + kBlock - 1) / kBlock * kBlock);
}

class Transfer {
 public:
  Transfer(Files& files, const char* phase, std::uint64_t most, const Room* room = nullptr)
      : files_(files), phase_(phase), most_(most), room_(room) {}

  // Admits a whole upload ahead. What cannot be read is left for `upload` to report.
  Status admit_all(const std::string& host_path, const std::string& path) {
    struct stat source{};
    if (::stat(host_path.c_str(), &source) != 0) return {};
    std::uint64_t entries = 0;
    const std::uint64_t bytes = SBX_TRY(measure(AT_FDCWD, host_path, source, 0, entries));
    if (bytes > most_) return too_large(path);
    SBX_TRY(admit(bytes, entries));
    admitted_ = bytes;
    return {};
  }

  Status upload(int dir, const std::string& name, const std::string& path, int depth) {
    SBX_TRY(begin_entry(path, depth));
    // The source may lie in a directory that a sandbox can change, so no link in it is followed.
    const int follow = depth == 0 ? 0 : O_NOFOLLOW;
    const Fd entry = SBX_TRY(open_at(dir, name, O_PATH | follow));
    const struct stat status = SBX_TRY(stat_of(entry.get()));
    const mode_t mode = status.st_mode;
    const std::uint64_t cost = cost_of_copy(status);
    if (cost > admitted_) SBX_TRY(admit(cost - admitted_, 1));
    admitted_ -= std::min(admitted_, cost);
    // `copy` takes a file's content as it writes that.
    const auto content = static_cast<std::uint64_t>(S_ISREG(mode) ? status.st_size : 0);
    SBX_TRY(room_->space.take(cost - std::min(cost, content)));
    if (S_ISLNK(mode)) {
      const std::string target = SBX_TRY(read_link(entry.get(), ""));
      (void)files_.remove(path, false);
      return files_.change({Action::Link, path, target});
    }
    if (!S_ISREG(mode) && !S_ISDIR(mode)) return depth == 0 ? not_a_file(name) : Status();
    const auto source = open_at(AT_FDCWD, path_of_fd(entry.get()), O_RDONLY | O_NONBLOCK);
    if (!source) return system_error("open", quote(name), source.error().number);
    if (S_ISREG(mode)) return upload_file(source->get(), path, mode, depth);

    if (SBX_TRY(is_destination(source->get()))) return {};
    const bool existed = SBX_TRY(files_.exists(path));
    SBX_TRY(files_.make_directory(path));
    if (depth == 0) {
      const Fd target = SBX_TRY(files_.open({Purpose::List, path}));
      destination_ = SBX_TRY(stat_of(target.get()));
    }
    const auto children = SBX_TRY(list_directory(source->get(), Files::kLongestListing));
    for (const DirectoryEntry& child : children) {
      SBX_TRY(upload(source->get(), child.name, path + "/" + child.name, depth + 1));
    }
    return existed ? Status() : files_.change({Action::SetMode, path, {}, (mode & 0777) | S_IRWXU});
  }

  Status download(const std::string& path, mode_t mode, int dir, const std::string& name,
                  int depth) {
    SBX_TRY(begin_entry(path, depth));
    if (S_ISREG(mode)) return download_file(path, dir, name, depth);
    if (!S_ISDIR(mode)) return depth == 0 ? not_a_file(path) : Status();

    const Fd source = SBX_TRY(files_.open({Purpose::List, path, depth == 0}));
    if (SBX_TRY(is_destination(source.get()))) return {};
    const Fd target = SBX_TRY(open_host_directory(dir, name, mode));
    if (depth == 0) destination_ = SBX_TRY(stat_of(target.get()));
    const auto children = SBX_TRY(files_.entries_of(source.get(), path));
    for (const FileInfo& child : children) {
      if (!S_ISLNK(child.mode)) {
        SBX_TRY(download(path + "/" + child.name, child.mode, target.get(), child.name, depth + 1));
        continue;
      }
      SBX_TRY(begin_entry(path, depth));
      const std::string link = SBX_TRY(read_sandbox_link(source.get(), child.name));
      SBX_TRY(replace_entry(target.get(), child.name, [&](const std::string& temporary) {
        return check(::symlinkat(link.c_str(), target.get(), temporary.c_str()), "link");
      }));
    }
    return {};
  }

 private:
  static Status not_a_file(const std::string& path) {
    return Error{Code::System, quote(path) + " is not a regular file or a directory", ENXIO,
                 "open"};
  }

  Result<std::uint64_t> measure(int dir, const std::string& name, const struct stat& status,
                                int depth, std::uint64_t& entries) const {
    SBX_TRY(files_.may_continue(name));
    ++entries;
    std::uint64_t bytes = cost_of_copy(status);
    if (!S_ISDIR(status.st_mode) || depth > Files::kDeepest) return bytes;
    const auto opened = open_at(dir, name, O_RDONLY | O_DIRECTORY | (depth == 0 ? 0 : O_NOFOLLOW));
    const auto children =
        opened ? list_directory(opened->get(), Files::kLongestListing) : opened.error();
    if (!children) return bytes;
    for (const DirectoryEntry& child : *children) {
      struct stat below{};
      if (::fstatat(opened->get(), child.name.c_str(), &below, AT_SYMLINK_NOFOLLOW) != 0) continue;
      bytes += SBX_TRY(measure(opened->get(), child.name, below, depth + 1, entries));
      if (bytes > most_) break;
    }
    return bytes;
  }

  Status admit(std::uint64_t bytes, std::uint64_t entries) const {
    SBX_TRY(room_->space.reserve(bytes, entries));
    return room_->admit(bytes);
  }

  Result<std::string> read_sandbox_link(int dir, const std::string& name) const {
    std::string target;
    const auto read = [&]() -> Status {
      target = SBX_TRY(read_link(dir, name));
      return {};
    };
    SBX_TRY(files_.as_owner(read));
    return target;
  }

  // Through a `directory` or a mount, the copy may lie inside its source. It is not copied again.
  Result<bool> is_destination(int dir) const {
    const struct stat status = SBX_TRY(stat_of(dir));
    return destination_ && destination_->st_dev == status.st_dev &&
           destination_->st_ino == status.st_ino;
  }

  // Hard links let a small tree name far more than it holds, so the total is what counts.
  Status charge(const std::string& path, std::uint64_t bytes) {
    copied_ += bytes;
    if (copied_ <= most_) return files_.may_continue(path);
    return too_large(path);
  }

  [[nodiscard]] Error too_large(const std::string& path) const {
    return Error{Code::System,
                 std::string(phase_) + " " + quote(path) +
                     ": more than the sandbox's disk limit of " + format_size(most_),
                 ENOSPC, phase_};
  }

  Status begin_entry(const std::string& path, int depth) {
    SBX_TRY(files_.may_continue(path, depth));
    return charge(path, 512);
  }

  // Up to the size that it has now, however a writer extends it.
  Status copy(int from, int to, const std::string& path) {
    const struct stat status = SBX_TRY(stat_of(from));
    buffer_.resize(1 << 20);
    for (off_t at = 0; at < status.st_size;) {
      const off_t data = ::lseek(from, at, SEEK_DATA);
      if (data < 0 && errno == ENXIO) break;
      at = std::max(at, data);
      const auto wanted = std::clamp<off_t>(status.st_size - at, 0, std::ssize(buffer_));
      const ssize_t got = ::pread(from, buffer_.data(), static_cast<std::size_t>(wanted), at);
      SBX_TRY(check(got, "read", path));
      if (got == 0) break;
      SBX_TRY(charge(path, static_cast<std::uint64_t>(got)));
      if (room_ != nullptr) SBX_TRY(room_->space.take(static_cast<std::uint64_t>(got)));
      SBX_TRY(check(::lseek(to, at, SEEK_SET), "seek", path));
      SBX_TRY(write_all(to, {buffer_.data(), static_cast<std::size_t>(got)}));
      at += got;
      if (got == std::ssize(buffer_)) files_.reply().progress(phase_, copied_, 0);
    }
    SBX_TRY(check(::ftruncate(to, status.st_size), "write", path));
    const std::array times{status.st_atim, status.st_mtim};
    const auto set_times = [&] { return check(::futimens(to, times.data()), "touch", path); };
    if (!set_times()) (void)files_.as_owner(set_times);
    return {};
  }

  Status upload_file(int source, const std::string& path, mode_t mode, int depth) {
    // The source and the target may be one file, in a `directory`: truncating it would lose it.
    const std::string temporary = path.substr(0, path.rfind('/') + 1) + SBX_TRY(temporary_name());
    if (depth == 0 && (path.ends_with('/') || path == "~"))
      return system_error("open", quote(path), EISDIR);
    const auto target =
        files_.open({Purpose::Write, temporary, false, static_cast<std::int32_t>(mode & 0777)});
    if (!target && target.error().code == Code::System)
      return system_error("write", quote(path), target.error().number);
    if (!target) return target.error();
    Status status = copy(source, target->get(), path);
    if (status) status = files_.rename(temporary, path);
    if (!status) files_.discard(temporary);
    return status;
  }

  Status download_file(const std::string& path, int dir, const std::string& name, int depth) {
    const Fd source = SBX_TRY(files_.open({Purpose::Read, path, depth == 0}));
    const mode_t mode = SBX_TRY(stat_of(source.get())).st_mode & 0777;
    return write_whole_file(dir, name, mode, [&](int fd) { return copy(source.get(), fd, path); });
  }

  static Result<std::string> temporary_name() { return ".transfer-" + SBX_TRY(random_hex(8)); }

  static Result<Fd> open_host_directory(int dir, const std::string& name, mode_t mode) {
    struct stat present{};
    if (::fstatat(dir, name.c_str(), &present, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISLNK(present.st_mode)) {
      ::unlinkat(dir, name.c_str(), 0);
    }
    if (::mkdirat(dir, name.c_str(), (mode & 0777) | S_IRWXU) != 0 && errno != EEXIST)
      return system_error("mkdir", name);
    return open_at(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  }

  Files& files_;
  const char* phase_;
  std::uint64_t most_;
  const Room* room_;            // of an upload
  std::uint64_t admitted_ = 0;  // and not yet used
  std::uint64_t copied_ = 0;
  std::optional<struct stat> destination_;
  std::string buffer_;
};

// The caller named this entry, and would not expect a device, or a link such as /dev/stdout, to be
// replaced. Nor can a link be followed: an earlier download may have put it there.
Status check_download_target(int dir, const std::string& name, const std::string& host_path) {
  struct stat present{};
  if (::fstatat(dir, name.c_str(), &present, AT_SYMLINK_NOFOLLOW) != 0) return {};
  if (S_ISREG(present.st_mode) || S_ISDIR(present.st_mode)) return {};
  return invalid("download to " + quote(host_path) +
                 (S_ISLNK(present.st_mode) ? ": it is a link; give the real path"
                                           : ": it is not a regular file or a directory"));
}

}  // namespace

Status upload(Files& files, const std::string& host_path, const std::string& path,
              std::uint64_t most, const Room& room) {
  Transfer transfer(files, "upload", most, &room);
  const auto target = files.stat(path, true);
  if (!target || !S_ISDIR(target->mode)) SBX_TRY(transfer.admit_all(host_path, path));
  return transfer.upload(AT_FDCWD, host_path, path, 0);
}

Status download(Files& files, const std::string& path, const std::string& host_path,
                std::uint64_t most) {
  const mode_t mode = SBX_TRY(files.stat(path, true)).mode;
  std::string name = host_path.substr(0, host_path.find_last_not_of('/') + 1);
  const std::size_t slash = name.rfind('/');
  const std::string parent = slash != std::string::npos ? name.substr(0, slash + 1)
                             : name.empty()             ? "/"
                                                        : ".";
  name = name.empty() ? "." : name.substr(slash + 1);
  SBX_TRY(make_directories(AT_FDCWD, parent, 0777));
  const Fd dir = SBX_TRY(open_at(AT_FDCWD, parent, O_PATH | O_DIRECTORY));
  SBX_TRY(check_download_target(dir.get(), name, host_path));
  return Transfer(files, "download", most).download(path, mode, dir.get(), name, 0);
}

}  // namespace sbx::files
