#include "volumes/state.hpp"

#include <sys/file.h>

#include "base/text.hpp"
#include "store/catalogue.hpp"
#include "volumes/host_paths.hpp"

namespace sbx::volumes {
namespace {

Result<std::string> default_state_path() {
  for (const auto& [name, suffix] : {std::pair{"STATESANDBOX_HOME", ""},
                                     {"XDG_STATE_HOME", "/statesandbox"},
                                     {"HOME", "/.local/state/statesandbox"}}) {
    if (const std::string value = host_variable(name); !value.empty()) return value + suffix;
  }
  return invalid("no state directory: set STATESANDBOX_HOME or HOME");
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

Result<std::string> State::locate(const char* given) {
  std::string path = given != nullptr ? given : SBX_TRY(default_state_path());
  if (path.empty()) return invalid("state_dir is empty");
  if (path.starts_with("~/")) path = SBX_TRY(real_path("home", "~")) + path.substr(1);
  return path;
}

Result<State> State::open(const char* given, const link::Launcher& launcher) {
  const std::string path = SBX_TRY(locate(given));
  // Private, because what sandboxes write may be set-id, or anyone's to change.
  if (const Status made = make_directories(AT_FDCWD, path + "/scratch", 0700); !made) {
    return host_path_error("state directory", path, made.error().number);
  }
  State state;
  state.path_ = SBX_TRY(real_path("state directory", path));
  const Fd all = SBX_TRY(open_at(AT_FDCWD, state.path_ + "/scratch", O_RDONLY | O_DIRECTORY));
  if (SBX_TRY(stat_of(all.get())).st_uid != ::geteuid()) {
    return invalid("state directory " + quote(path) + " belongs to another user");
  }

  // Under the parent's lock, no runtime is between making its directory and locking it.
  SBX_TRY(check(TEMP_FAILURE_RETRY(::flock(all.get(), LOCK_EX)), "lock", path));
  std::vector<std::pair<std::string, Fd>> abandoned;
  const auto claim = [&]() -> Status {
    const auto entries = SBX_TRY(list_directory(all.get()));
    for (const DirectoryEntry& entry : entries) {
      auto other = open_at(all.get(), entry.name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
      const bool ours = entry.name.size() == 16 && from_hex(entry.name);
      if (ours && other && lock_now(other->get())) abandoned.emplace_back(entry.name, other.take());
    }
    state.scratch_ = state.path_ + "/scratch/" + SBX_TRY(random_hex(8));
    SBX_TRY(make_scratch(state.path_, state.blank()));
    SBX_TRY(check(::chmod(state.blank().c_str(), 0755), "chmod", state.blank()));
    state.lock_ = SBX_TRY(open_at(AT_FDCWD, state.scratch_, O_RDONLY | O_DIRECTORY));
    return check(lock_now(state.lock_.get()) ? 0 : -1, "lock", state.scratch_);
  };
  const Status claimed = claim();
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
