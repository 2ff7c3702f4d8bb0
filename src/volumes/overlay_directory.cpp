#include "volumes/overlay_directory.hpp"

#include <array>

#include "base/attributes.hpp"

namespace sbx::volumes {

Status make_overlay_directory(const std::string& path, const std::string& like,
                              const link::Launcher& launcher) {
  for (const std::string& directory : {path, path + "/upper", path + "/work"})
    SBX_TRY(check(::mkdir(directory.c_str(), 0700), "mkdir", directory));
  return launcher.as_owner([&]() -> Status {
    const Fd model = SBX_TRY(open_at(AT_FDCWD, like, O_RDONLY | O_DIRECTORY));
    const Fd upper = SBX_TRY(open_at(AT_FDCWD, path + "/upper", O_RDONLY | O_DIRECTORY));
    const struct stat status = SBX_TRY(stat_of(model.get()));
    const IdMap& ids = launcher.images().ids;
    SBX_TRY(check(::fchown(upper.get(), status.st_uid, status.st_gid), "chown", path));
    SBX_TRY(write_attributes(upper.get(), SBX_TRY(read_attributes(model.get(), ids)), ids));
    SBX_TRY(check(::fchmod(upper.get(), status.st_mode & 07777), "chmod", path));
    return check(::futimens(upper.get(), std::array{status.st_atim, status.st_mtim}.data()),
                 "set the time of", path);
  });
}

}  // namespace sbx::volumes
