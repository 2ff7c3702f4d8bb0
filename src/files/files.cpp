#include "files/files.hpp"

#include <linux/magic.h>
#include <sys/statfs.h>

#include <algorithm>
#include <climits>

#include "base/text.hpp"

namespace sbx::files {
namespace {

// The daemon's errno, in the host's own words.
Error file_error(std::string_view step, const std::string& path, const Error& cause) {
  if (cause.code != Code::System) return cause;
  // With no errno, or a user who is missing could pass for a file that is.
  if (cause.step == "user") return {Code::InvalidArgument, cause.message, 0, cause.step};
  Error error = system_error(step, quote(path), cause.number);
  if (cause.number == ENXIO)
    error.message = std::string(step) + " " + quote(path) + ": not a regular file";
  return error;
}

bool is_as_asked(int fd, wire::OpenFile::Purpose purpose) {
  using enum wire::OpenFile::Purpose;
  const auto status = stat_of(fd);
  struct statfs system{};
  const int flags = ::fcntl(fd, F_GETFL);
  return status && (status->st_mode & S_IFMT) == (purpose == List ? S_IFDIR : S_IFREG) &&
         (flags & (O_ACCMODE | O_PATH)) == (purpose == Write ? O_WRONLY : O_RDONLY) &&
         ::fstatfs(fd, &system) == 0 && system.f_type != PROC_SUPER_MAGIC;
}

double seconds_of(std::int64_t seconds, std::int64_t nanoseconds) {
  return static_cast<double>(seconds) + static_cast<double>(nanoseconds) / 1e9;
}

}  // namespace

Status Files::may_continue(const std::string& path, int depth) const {
  if (reply_.cancelled()) return loop::cancelled_error();
  if (path.size() >= PATH_MAX) return system_error("open", quote(path), ENAMETOOLONG);
  if (depth <= kDeepest) return {};
  return invalid(quote(path) + " is more than " + std::to_string(kDeepest) + " directories deep");
}

Status Files::as_owner(const std::function<Status()>& work) const {
  return user_.empty() ? work() : launcher_.as_owner(work);
}

Result<Fd> Files::open(wire::OpenFile request, link::Daemon::Until until) {
  request.user = user_;
  SBX_TRY(may_continue(request.path));
  auto answer = daemon_->call_blocking(request, until);
  if (!answer) return file_error("open", request.path, answer.error());
  if (is_as_asked(answer->fds[0].get(), request.purpose)) return std::move(answer->fds[0]);
  const char* lie = "its daemon sent the wrong kind of descriptor";
  loop_.call([&] { daemon_->condemn(lie); });
  return Error{Code::Closed, std::string("the sandbox crashed: ") + lie};
}

Status Files::change(wire::ChangeFile request) {
  request.user = user_;
  SBX_TRY(may_continue(request.path));
  SBX_TRY(may_continue(request.other));
  const auto answer = daemon_->call_blocking(request);
  if (answer) return {};
  constexpr std::array kSteps{"mkdir",  "chmod", "link",   "remove",
                              "rename", "link",  "change", "open"};
  Error error =
      file_error(kSteps.at(static_cast<std::size_t>(request.action)), request.path, answer.error());
  if (request.action == wire::ChangeFile::Action::Rename)
    error.message += " (to " + quote(request.other) + ")";
  return error;
}

void Files::discard(const std::string& path) {
  (void)daemon_->call_blocking(
      wire::ChangeFile{.action = wire::ChangeFile::Action::Remove, .path = path, .user = user_});
}

Result<std::string> Files::read(const std::string& path, std::uint64_t offset,
                                std::optional<std::uint64_t> size) {
  const Fd file = SBX_TRY(open({wire::OpenFile::Purpose::Read, path}));
  const auto length = static_cast<std::uint64_t>(SBX_TRY(stat_of(file.get())).st_size);
  const std::uint64_t wanted = std::min(length - std::min(offset, length), size.value_or(length));
  if (wanted > kLargestRead) {
    return invalid(quote(path) + " holds " + format_size(wanted) + ", and one read takes at most " +
                   format_size(kLargestRead) + ": read a part, or download it");
  }
  std::string data(wanted, '\0');
  std::size_t filled = 0;
  while (filled < wanted) {
    const ssize_t got = ::pread(file.get(), data.data() + filled, wanted - filled,
                                static_cast<off_t>(offset + filled));
    if (got < 0) return file_error("read", path, system_error("read"));
    if (got == 0) break;
    filled += static_cast<std::size_t>(got);
  }
  data.resize(filled);
  return data;
}

Status Files::write(const std::string& path, std::string_view data, std::optional<mode_t> mode,
                    bool append) {
  return write_with(path, [data](int file) { return write_all(file, data); }, mode, append);
}

Status Files::write_with(const std::string& path, const std::function<Status(int file)>& fill,
                         std::optional<mode_t> mode, bool append) {
  // A program cannot be started while anyone has it open for writing.
  const Fd file = SBX_TRY(open({wire::OpenFile::Purpose::Write,
                                path,
                                true,
                                mode ? static_cast<std::int32_t>(*mode) : -1,
                                {},
                                append},
                               link::Daemon::Until::Released));
  const Status written = fill(file.get());
  return written ? written : file_error("write", path, written.error());
}

Status Files::check_write(const std::string& path, std::optional<mode_t> mode) {
  return change(
      {wire::ChangeFile::Action::CheckWrite, path, {}, mode.value_or(wire::ChangeFile::kKeep)});
}

Result<std::vector<FileInfo>> Files::entries_of(int dir, const std::string& shown) {
  auto names = list_directory(dir, kLongestListing);
  if (!names) return file_error("list", shown, names.error());
  std::vector<FileInfo> entries;
  const auto describe = [&]() -> Status {
    for (DirectoryEntry& entry : *names) {
      SBX_TRY(may_continue(shown));
      struct stat status{};
      if (::fstatat(dir, entry.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
        if (errno == ENOENT) continue;
        status.st_mode = static_cast<mode_t>(entry.type) << 12;  // readable, but not searchable
      }
      entries.push_back({std::move(entry.name), status.st_mode, status.st_size,
                         seconds_of(status.st_mtim.tv_sec, status.st_mtim.tv_nsec)});
    }
    return {};
  };
  SBX_TRY(as_owner(describe));
  std::ranges::sort(entries, {}, &FileInfo::name);
  return entries;
}

Result<std::vector<FileInfo>> Files::list(const std::string& path) {
  const Fd dir = SBX_TRY(open({wire::OpenFile::Purpose::List, path}));
  return entries_of(dir.get(), path);
}

Result<FileInfo> Files::stat(const std::string& path, bool follow, bool with_attributes) {
  SBX_TRY(may_continue(path));
  const auto answer = daemon_->call_blocking(wire::StatFile{path, follow, user_, with_attributes});
  if (!answer) return file_error("stat", path, answer.error());
  const auto components = split(path, '/');
  const wire::StatFile::Reply& found = answer->value;
  return FileInfo{std::string(components.empty() ? "/" : components.back()),
                  found.mode,
                  found.size,
                  seconds_of(found.seconds, found.nanoseconds),
                  found.uid,
                  found.gid,
                  found.target,
                  found.link_id,
                  found.attributes};
}

Result<bool> Files::exists(const std::string& path) {
  const auto found = stat(path, false);
  if (found) return true;
  const int number = found.error().number;
  if (number == ENOENT || number == ENOTDIR || number == ELOOP) return false;
  return found.error();
}

Status Files::make_directory(const std::string& path) {
  return change({wire::ChangeFile::Action::MakeDirectory, path});
}

Status Files::rename(const std::string& path, const std::string& other) {
  return change({wire::ChangeFile::Action::Rename, path, other});
}

Status Files::remove(const std::string& path, bool recursive) {
  return recursive ? remove_recursively(path, 0) : change({wire::ChangeFile::Action::Remove, path});
}

// Entry by entry, so that the daemon is never too busy to kill.
Status Files::remove_recursively(const std::string& path, int depth) {
  SBX_TRY(may_continue(path, depth));
  Status removed = remove(path, false);
  // ".." is "not empty" too, but must not be emptied.
  if (removed || removed.error().number != ENOTEMPTY || split(path, '/').back() == "..")
    return removed;
  // As a module cache leaves them, directories may be read-only.
  (void)change({wire::ChangeFile::Action::SetMode, path, {}, S_IRWXU});
  const auto entries = SBX_TRY(list(path));
  for (const FileInfo& entry : entries) {
    removed = remove_recursively(path + "/" + entry.name, depth + 1);
    if (!removed && removed.error().number != ENOENT) return removed;
  }
  return remove(path, false);
}

}  // namespace sbx::files
