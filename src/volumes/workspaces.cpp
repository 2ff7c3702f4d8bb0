#include "volumes/workspaces.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/clock.hpp"
#include "base/sha256.hpp"
#include "base/text.hpp"
#include "base/whole_file.hpp"
#include "store/format.hpp"

namespace sbx::volumes {
namespace {

constexpr std::uint64_t kWorkspaceVersion = 1;
constexpr std::size_t kLongestWorkspaceName = 200;
// The byte of ".lock" that guards the quotas of workspaces. It is past those of the names.
constexpr off_t kCountLock = off_t{1} << 62;
constexpr double kCountPatience = 30;
// Each takes a descriptor and some stack.
constexpr int kLevelsGiven = 200;

bool is_workspace_name(std::string_view name) {
  const auto refused = [](unsigned char c) { return c == '/' || c < ' ' || c == 0x7f; };
  return !name.empty() && name.size() <= kLongestWorkspaceName && name.front() != '.' &&
         std::ranges::none_of(name, refused) && is_utf8(name);
}

// Each name is one byte of the file ".lock", so there is no lock file to make or remove with it.
struct flock lock_range(const std::string& name) {
  std::uint64_t start = 0;
  for (const char byte : sha256(name).bytes) start = start << 8 | static_cast<unsigned char>(byte);
  struct flock range{};
  range.l_type = F_WRLCK;
  range.l_start = static_cast<off_t>(start >> 2);
  range.l_len = 1;
  return range;
}

int lock_count(int file, short type) {
  struct flock range{};
  range.l_type = type;
  range.l_start = kCountLock;
  range.l_len = 1;
  return ::fcntl(file, F_OFD_SETLK, &range);
}

// Each directory comes after all that is in it, so work that is cut short is taken up again.
Status give_tree(int dir, const std::string& name, const link::Identity& identity,
                 int levels = kLevelsGiven) {
  struct stat status{};
  SBX_TRY(check(::fstatat(dir, name.c_str(), &status, AT_SYMLINK_NOFOLLOW), "stat", name));
  if (S_ISDIR(status.st_mode) && levels > 0) {
    const Fd inside = SBX_TRY(open_at(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
    const auto entries = SBX_TRY(list_directory(inside.get()));
    for (const DirectoryEntry& entry : entries)
      SBX_TRY(give_tree(inside.get(), entry.name, identity, levels - 1));
  }
  if (status.st_uid != identity.former_uid) return {};
  return check(::fchownat(dir, name.c_str(), identity.uid, identity.gid, AT_SYMLINK_NOFOLLOW),
               "chown", name);
}

// Only the home's owner tells whose it is, since root in an image can give the other away.
Status take_from_former_user(const std::string& path, const link::Identity& identity) {
  struct stat home{};
  if (!identity.former_uid || ::lstat((path + "/home").c_str(), &home) != 0 ||
      home.st_uid != identity.former_uid)
    return {};
  SBX_TRY(give_tree(AT_FDCWD, path + "/workspace", identity));
  return give_tree(AT_FDCWD, path + "/home", identity);
}

}  // namespace

// Closing would not do: a child that the host forked meanwhile shares the lock.
Workspace::~Workspace() {
  struct flock everything{};
  everything.l_type = F_UNLCK;
  ::fcntl(lock_.get(), F_OFD_SETLK, &everything);
}

Status Workspace::limit_count(std::uint64_t most) {
  most_ = most;
  return exists_ ? Status() : check_count();
}

Status Workspace::check_count() const {
  if (!most_) return {};
  const std::size_t count =
      SBX_TRY(Workspaces(launcher_, path_.substr(0, path_.rfind('/')), scratch_).list()).size();
  if (count < *most_) return {};
  return Error{Code::QuotaExceeded,
               "the tenant is at its workspaces quota: " + std::to_string(count) + " of " +
                   std::to_string(*most_) + " in use; delete one first",
               0, "workspaces"};
}

// Never waits for good: the holder may be a process that was stopped.
Status Workspace::publish(const std::string& draft) {
  if (!most_ && !check_size_) return move_without_replacing(draft, path_);
  const double deadline = monotonic_now() + kCountPatience;
  while (lock_count(lock_.get(), F_WRLCK) < 0) {
    if (errno != EAGAIN && errno != EACCES) return system_error("lock", path_);
    if (monotonic_now() > deadline)
      return Error{Code::Busy, "another process is making one of the tenant's workspaces"};
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  Status moved = check_count();
  if (moved && check_size_) moved = check_size_(draft);
  if (moved) moved = move_without_replacing(draft, path_);
  lock_count(lock_.get(), F_UNLCK);
  return moved;
}

Status Workspace::create(const std::string& workspace, const std::string& home) {
  const std::string draft = scratch_ + "/new-" + SBX_TRY(random_hex(8));
  const auto assemble = [&]() -> Status {
    SBX_TRY(check(::mkdir(draft.c_str(), 0700), "mkdir", draft));
    SBX_TRY(write_file(AT_FDCWD, draft + "/version", std::to_string(kWorkspaceVersion) + "\n"));
    SBX_TRY(move_without_replacing(workspace, draft + "/workspace"));
    SBX_TRY(move_without_replacing(home, draft + "/home"));
    return publish(draft);
  };
  Status made = assemble();
  if (!made) (void)launcher_.remove_tree(draft);
  exists_ = created_ = static_cast<bool>(made);
  return made;
}

void Workspace::undo_creation() {
  if (created_) (void)remove();
}

Status Workspace::remove() {
  const std::string doomed = scratch_ + "/old-" + SBX_TRY(random_hex(8));
  SBX_TRY(move_without_replacing(path_, doomed));
  exists_ = created_ = false;
  return launcher_.remove_tree(doomed);
}

Result<std::unique_ptr<Workspace>> Workspaces::take(const std::string& name) const {
  if (!is_workspace_name(name)) {
    return invalid("workspace " + quote(name) + ": a name is up to " +
                   std::to_string(kLongestWorkspaceName) +
                   " bytes of text, with no slash or control character, and no dot at its start");
  }
  SBX_TRY(make_directories(AT_FDCWD, path_, 0700));
  Fd lock = SBX_TRY(open_at(AT_FDCWD, path_ + "/.lock", O_RDWR | O_CREAT, 0600));
  struct flock range = lock_range(name);
  if (::fcntl(lock.get(), F_OFD_SETLK, &range) < 0) {
    if (errno != EAGAIN && errno != EACCES) return system_error("lock", path_);
    return Error{Code::Busy, "workspace " + quote(name) + " is in use by another sandbox"};
  }
  auto workspace =
      std::make_unique<Workspace>(launcher_, path_ + "/" + name, scratch_, std::move(lock));
  workspace->exists_ = ::access(workspace->path().c_str(), F_OK) == 0;
  // A power cut can leave the file empty.
  const auto text = read_file(AT_FDCWD, workspace->path() + "/version", 32);
  const auto version = text ? parse_integer<std::uint64_t>(trim(*text)) : std::nullopt;
  if (version > kWorkspaceVersion) {
    return store::too_new("workspace " + quote(name), *version, kWorkspaceVersion);
  }
  SBX_TRY(take_from_former_user(workspace->path(), launcher_.identity()));
  return workspace;
}

Result<std::vector<Workspaces::Row>> Workspaces::list() const {
  std::vector<Row> rows;
  const auto dir = open_at(AT_FDCWD, path_, O_RDONLY | O_DIRECTORY);
  if (!dir && dir.error().number == ENOENT) return rows;
  if (!dir) return dir.error();
  const auto lock = open_at(dir->get(), ".lock", O_RDONLY);
  const auto entries = SBX_TRY(list_directory(dir->get()));
  for (const DirectoryEntry& entry : entries) {
    struct stat status{};
    if (!is_workspace_name(entry.name) || ::fstatat(dir->get(), entry.name.c_str(), &status, 0) < 0)
      continue;
    struct flock range = lock_range(entry.name);
    const bool busy =
        lock && ::fcntl(lock->get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
    rows.push_back(
        {entry.name, static_cast<double>(status.st_mtime), busy, path_ + "/" + entry.name});
  }
  std::ranges::sort(rows, {}, &Row::name);
  return rows;
}

}  // namespace sbx::volumes
