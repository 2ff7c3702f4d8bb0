#include "volumes/state.hpp"

#include <sys/file.h>

#include "base/text.hpp"
#include "store/catalogue.hpp"
#include "volumes/host_paths.hpp"
#include "volumes/state_place.hpp"

namespace sbx::volumes {
namespace {

constexpr std::size_t kScratchName = 16;

// Where locks may not be shared, a scratch directory's name ends with this. It is the same for just
// those runtimes that see each other's locks: those of one running kernel, through one mount.
Result<std::string> lock_domain(const struct stat& directory) {
  const std::string boot = SBX_TRY(read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id"));
  return "." + boot.substr(0, 8) + "." + std::to_string(directory.st_dev);
}

Error used_elsewhere(const std::string& state, const std::string& scratch) {
  return {Code::Busy,
          "state directory " + quote(state) +
              " is in use by another machine or through another mount, or was at a crash, and "
              "sharing it would lose "
              "data: give each machine its own on a local disk, with STATESANDBOX_HOME. If no "
              "other runtime is open on it, delete scratch/" +
              scratch + " there",
          0, "state"};
}

bool lock_now(int fd) { return ::flock(fd, LOCK_EX | LOCK_NB) == 0; }

// On a full disk it takes the space that the stores hold back, since it takes a runtime to run gc.
Status make_scratch(const std::string& state, const std::string& path) {
  Status made = make_directories(AT_FDCWD, path, 0700);
  if (made || made.error().number != ENOSPC) return made;
  const auto tenants = open_at(AT_FDCWD, state + "/tenants", O_RDONLY | O_DIRECTORY);
  const auto entries = tenants ? list_directory(tenants->get()) : tenants.error();
  if (!entries) return made;
  for (const DirectoryEntry& entry : *entries) {
    store::release_reserve(state + "/tenants/" + entry.name + "/store");
    if (make_directories(AT_FDCWD, path, 0700)) return {};
  }
  return made;
}

}  // namespace

Result<State> State::open(const char* given, const link::Launcher& launcher) {
  const StatePlace place = SBX_TRY(StatePlace::choose(given));
  const std::string& path = place.path;
  // Private, because what sandboxes write may be set-id, or anyone's to change.
  if (const Status made = make_directories(AT_FDCWD, path + "/scratch", 0700); !made) {
    return host_path_error("state directory", path, made.error().number);
  }
  State state;
  state.path_ = SBX_TRY(real_path("state directory", path));
  const Fd all = SBX_TRY(open_at(AT_FDCWD, state.path_ + "/scratch", O_RDONLY | O_DIRECTORY));
  const struct stat status = SBX_TRY(stat_of(all.get()));
  if (status.st_uid != ::geteuid()) {
    return invalid("state directory " + quote(path) + " belongs to another user");
  }

  // Under the parent's lock, no runtime is between making its directory and locking it.
  SBX_TRY(check(TEMP_FAILURE_RETRY(::flock(all.get(), LOCK_EX)), "lock", path));
  std::vector<std::pair<std::string, Fd>> abandoned;
  const auto claim = [&]() -> Status {
    const std::string domain = place.may_be_shared ? SBX_TRY(lock_domain(status)) : "";
    const std::string name = SBX_TRY(random_hex(kScratchName / 2)) + domain;
    state.scratch_ = state.path_ + "/scratch/" + name;
    SBX_TRY(make_scratch(state.path_, state.blank()));
    SBX_TRY(check(::chmod(state.blank().c_str(), 0755), "chmod", state.blank()));
    state.lock_ = SBX_TRY(open_at(AT_FDCWD, state.scratch_, O_RDONLY | O_DIRECTORY));
    SBX_TRY(check(lock_now(state.lock_.get()) ? 0 : -1, "lock", state.scratch_));
    // Only now, so that of two machines that come at once, one at least sees the other.
    const auto entries = SBX_TRY(list_directory(all.get()));
    for (const DirectoryEntry& entry : entries) {
      const std::string start = entry.name.substr(0, entry.name.find('.'));
      if (entry.name == name || start.size() != kScratchName || !from_hex(start)) continue;
      if (entry.name != start + domain) return used_elsewhere(path, entry.name);
      auto other = open_at(all.get(), entry.name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
      if (other && lock_now(other->get())) abandoned.emplace_back(entry.name, other.take());
    }
    return {};
  };
  const Status claimed = claim();
  if (!claimed) state.close(launcher);
  ::flock(all.get(), LOCK_UN);
  if (!claimed) return claimed.error();
  for (const auto& [name, lock] : abandoned)
    (void)launcher.remove_tree(state.path_ + "/scratch/" + name);
  return state;
}

void State::close(const link::Launcher& launcher) {
  if (lock_) (void)launcher.remove_tree(scratch_);
  lock_.reset();
}

}  // namespace sbx::volumes
