#include "files/change_reader.hpp"

#include <cstring>

#include "base/text.hpp"

namespace sbx::files {
namespace {

constexpr std::uint32_t kWatchedEvents = IN_CREATE | IN_DELETE | IN_MODIFY | IN_ATTRIB | IN_MOVE |
                                         IN_DELETE_SELF | IN_MOVE_SELF | IN_EXCL_UNLINK;
// Of the paths of the directories, and of those in one reading.
constexpr std::size_t kMostPathBytes = 8 << 20;

std::string joined(const std::string& directory, const std::string& name) {
  return directory == "/" ? "/" + name : directory + "/" + name;
}

Error changes_lost() {
  return {Code::Busy,
          "changes came faster than they were read, and some are lost: watch again, and then list "
          "the files"};
}

Error too_many_directories(const std::string& top) {
  return {Code::Busy, quote(top) + " has more directories than one watch takes, which is " +
                          std::to_string(ChangeReader::kMostDirectories) + ": watch a part of it"};
}

}  // namespace

Result<ChangeReader> ChangeReader::open(Files& files, const std::string& path, bool recursive,
                                        WatchAllowance allowance, std::string tenant) {
  using enum wire::OpenFile::Purpose;
  ChangeReader self;
  self.instance_ = SBX_TRY(allowance.take_instance(tenant));
  self.allowance_ = std::move(allowance);
  self.tenant_ = std::move(tenant);
  auto directory = files.open({List, path});
  if (!directory && directory.error().number == ENOTDIR) {
    // Through its directory, since an editor saves a file by replacing it.
    const std::string file = SBX_TRY(Files::real_path(SBX_TRY(files.open({Read, path})).get()));
    self.only_ = file.substr(file.rfind('/') + 1);
    directory = files.open({List, file.substr(0, file.rfind('/') + 1)});
  }
  const Fd top = SBX_TRY(std::move(directory));
  self.top_ = SBX_TRY(Files::real_path(top.get()));
  self.recursive_ = recursive && self.only_.empty();
  auto events = own([] { return ::inotify_init1(IN_NONBLOCK | IN_CLOEXEC); }, "inotify");
  if (!events && events.error().number == EMFILE) return no_more_watches("max_user_instances");
  self.events_ = SBX_TRY(std::move(events));
  SBX_TRY(self.watch(files, top.get(), self.top_));
  if (self.recursive_) SBX_TRY(self.watch_beneath(files, top.get(), self.top_, 0));
  return self;
}

Status ChangeReader::watch(Files& files, int directory, const std::string& path) {
  if (paths_.size() >= kMostDirectories || path_bytes_ > kMostPathBytes)
    return too_many_directories(top_);
  if (directories_.size() <= paths_.size())
    directories_.push_back(SBX_TRY(allowance_.take_directory(tenant_)));
  int number = -1;
  SBX_TRY(files.as_owner([&]() -> Status {
    number = ::inotify_add_watch(events_.get(), path_of_fd(directory).c_str(), kWatchedEvents);
    if (number < 0 && errno == ENOSPC) return no_more_watches("max_user_watches");
    return check(number, "watch", path);
  }));
  // A directory that has moved, or was replaced, before its events were read.
  const auto drop = [this](int known) {
    path_bytes_ -= paths_[known].size();
    watches_.erase(paths_.extract(known).mapped());
  };
  if (paths_.contains(number)) drop(number);
  if (const auto replaced = watches_.find(path); replaced != watches_.end()) {
    ::inotify_rm_watch(events_.get(), replaced->second);
    drop(replaced->second);
  }
  paths_[number] = path;
  watches_[path] = number;
  path_bytes_ += path.size();
  return {};
}

// While events are being read, what it finds is new.
Status ChangeReader::watch_beneath(Files& files, int directory, const std::string& path,
                                   int depth) {
  std::vector<FileInfo> entries = SBX_TRY(files.entries_of(directory, path));
  std::vector<std::string> subdirectories;
  for (const FileInfo& entry : entries) {
    std::string child = joined(path, entry.name);
    if (changes_ != nullptr)
      SBX_TRY(found_.insert(child).second ? report(child, Change::Kind::Added) : count_work(child));
    if (!S_ISDIR(entry.mode)) continue;
    if (++directories_met_ > kMostDirectories)
      return changes_ != nullptr ? changes_lost() : too_many_directories(top_);
    subdirectories.push_back(entry.name);
  }
  entries = std::vector<FileInfo>();
  for (const std::string& name : subdirectories)
    SBX_TRY(watch_subdirectory(files, joined(path, name), depth + 1));
  return {};
}

Status ChangeReader::watch_subdirectory(Files& files, const std::string& path, int depth) {
  SBX_TRY(files.may_continue(path, depth));
  const auto directory = files.open({wire::OpenFile::Purpose::List, path, false});
  if (!directory) {
    // It has gone already, or the user may not look into it.
    const int number = directory.error().number;
    const bool unseen =
        number == ENOENT || number == ENOTDIR || number == ELOOP || number == EACCES;
    return unseen ? Status() : directory.error();
  }
  SBX_TRY(watch(files, directory->get(), path));
  const Status beneath = watch_beneath(files, directory->get(), path, depth);
  return beneath || beneath.error().number == ENOENT ? Status() : beneath;
}

void ChangeReader::forget_beneath(const std::string& path) {
  const auto forget = [this](auto entry) {
    ::inotify_rm_watch(events_.get(), entry->second);
    path_bytes_ -= entry->first.size();
    paths_.erase(entry->second);
    return watches_.erase(entry);
  };
  if (const auto own = watches_.find(path); own != watches_.end()) forget(own);
  const std::string start = path + "/";
  for (auto at = watches_.lower_bound(start); at != watches_.end() && at->first.starts_with(start);)
    at = forget(at);
  found_.erase(path);
  found_.erase(found_.lower_bound(start), found_.lower_bound(path + char{'/' + 1}));
}

Status ChangeReader::read(Files& files, std::vector<Change>& changes) {
  std::string buffer(16384, '\0');
  const ssize_t size = ::read(events_.get(), buffer.data(), buffer.size());
  if (size < 0) return errno == EAGAIN ? Status() : system_error("read", "changes");
  changes_ = &changes;
  bytes_met_ = directories_met_ = 0;
  for (std::size_t at = 0; at < static_cast<std::size_t>(size);) {
    inotify_event event{};
    std::memcpy(&event, buffer.data() + at, sizeof event);
    at += sizeof event;
    SBX_TRY(follow(files, event, event.len == 0 ? "" : buffer.data() + at));
    at += event.len;
  }
  // With no event left, nothing that was found can be told of twice.
  if (!wait_readable(events_.get(), 0) || found_.size() > kMostDirectories) found_.clear();
  directories_.resize(paths_.size());
  return {};
}

Status ChangeReader::follow(Files& files, const inotify_event& event, const std::string& name) {
  const auto is = [&](std::uint32_t mask) { return (event.mask & mask) != 0; };
  if (is(IN_Q_OVERFLOW)) return changes_lost();
  const auto directory = paths_.find(event.wd);
  if (directory == paths_.end()) return {};
  if (name.empty()) {
    if (directory->second != top_ || is(IN_ATTRIB | IN_MODIFY)) return {};
    if (only_.empty() && !is(IN_UNMOUNT)) SBX_TRY(report(top_, Change::Kind::Deleted));
    return Error{Code::NotFound, quote(top_) + " was removed or replaced: watch it again"};
  }
  if (!only_.empty() && name != only_) return {};
  const std::string path = joined(directory->second, name);
  if (is(IN_DELETE | IN_MOVED_FROM)) {
    forget_beneath(path);
    return report(path, Change::Kind::Deleted);
  }
  if (!is(IN_CREATE | IN_MOVED_TO)) return report(path, Change::Kind::Modified);
  if (found_.erase(path) != 0 && is(IN_CREATE)) return {};
  SBX_TRY(report(path, Change::Kind::Added));
  return recursive_ && is(IN_ISDIR) ? watch_subdirectory(files, path, 0) : Status();
}

// A sandbox can have one reading walk the same tree again and again.
Status ChangeReader::count_work(const std::string& path) {
  bytes_met_ += path.size() + sizeof(Change);
  return bytes_met_ > kMostPathBytes ? changes_lost() : Status();
}

Status ChangeReader::report(std::string path, Change::Kind kind) {
  SBX_TRY(count_work(path));
  Change change{std::move(path), kind};
  if (changes_->empty() || changes_->back() != change) changes_->push_back(std::move(change));
  return {};
}

}  // namespace sbx::files
