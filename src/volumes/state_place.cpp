#include "volumes/state_place.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/fd.hpp"
#include "base/mount_table.hpp"
#include "base/text.hpp"
#include "volumes/host_paths.hpp"

namespace sbx::volumes {
namespace {

constexpr auto kNetworkFileSystems = std::to_array<std::string_view>({"nfs",
                                                                      "nfs4",
                                                                      "cifs",
                                                                      "smb3",
                                                                      "afs",
                                                                      "ceph",
                                                                      "lustre",
                                                                      "gpfs",
                                                                      "beegfs",
                                                                      "panfs",
                                                                      "wekafs",
                                                                      "gfs2",
                                                                      "ocfs2",
                                                                      "9p",
                                                                      "virtiofs",
                                                                      "vboxsf",
                                                                      "fuse.sshfs",
                                                                      "fuse.glusterfs",
                                                                      "fuse.ceph-fuse",
                                                                      "fuse.juicefs",
                                                                      "fuse.rclone",
                                                                      "fuse.s3fs",
                                                                      "fuse.gcsfuse"});

bool is_network(const std::string& type) {
  return std::ranges::count(kNetworkFileSystems, type) != 0;
}

Result<StatePlace> look_at(std::string path) {
  if (path.empty()) return invalid("state_dir is empty");
  if (path.starts_with("~/")) path = SBX_TRY(real_path("home", "~")) + path.substr(1);
  std::error_code ignored;
  auto nearest = std::filesystem::absolute(path, ignored);
  while (nearest.has_relative_path() && !std::filesystem::is_directory(nearest, ignored))
    nearest = nearest.parent_path();
  StatePlace place{path, std::filesystem::weakly_canonical(nearest, ignored)};
  place.file_system = SBX_TRY(file_system_of(place.nearest));
  // Nothing tells what is behind a FUSE mount.
  place.may_be_shared = is_network(place.file_system) || place.file_system == "fuse" ||
                        place.file_system.starts_with("fuse.");
  return place;
}

bool was_used(const std::string& path) { return exists(path + "/scratch"); }

// Anybody can make an entry in /var/tmp, so one that is there already has to be this user's.
Result<StatePlace> local_default(const std::string& passed_over) {
  const std::string path = "/var/tmp/statesandbox-" + std::to_string(::geteuid());
  struct stat status{};
  ::mkdir(path.c_str(), 0700);
  if (::lstat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != ::geteuid() || (status.st_mode & 022) != 0) {
    return invalid("other machines may share " + quote(passed_over) + ", and " + path +
                   " cannot be a private directory: set STATESANDBOX_HOME to one on a local disk");
  }
  StatePlace place = SBX_TRY(look_at(path));
  place.passed_over = passed_over;
  return place;
}

Result<StatePlace> default_place() {
  if (std::string named = host_variable("STATESANDBOX_HOME"); !named.empty()) return look_at(named);
  for (const auto& [name, suffix] :
       {std::pair{"XDG_STATE_HOME", "/statesandbox"}, {"HOME", "/.local/state/statesandbox"}}) {
    const std::string value = host_variable(name);
    if (value.empty()) continue;
    StatePlace usual = SBX_TRY(look_at(value + suffix));
    return usual.may_be_shared && !was_used(usual.path) ? local_default(usual.path) : usual;
  }
  return invalid("no state directory: set STATESANDBOX_HOME or HOME");
}

}  // namespace

// One that holds a user's data already stays in use, by one machine at a time.
Result<StatePlace> StatePlace::choose(const char* given) {
  StatePlace place = SBX_TRY(given != nullptr ? look_at(given) : default_place());
  if (!is_network(place.file_system) || was_used(place.path)) return place;
  return Error{Code::Unsupported,
               "state directory " + quote(place.path) + " is on a network file system (" +
                   place.file_system +
                   "), where locks and databases are not safe: set `state_dir` or "
                   "STATESANDBOX_HOME to a directory on a local disk",
               0, "state"};
}

}  // namespace sbx::volumes
