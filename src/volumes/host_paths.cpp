#include "volumes/host_paths.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/fd.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "isolation/root.hpp"

namespace sbx::volumes {

namespace fs = std::filesystem;

std::string host_variable(const char* name) {
  const char* value = ::secure_getenv(name);
  return value == nullptr ? "" : value;
}

Error host_path_error(std::string_view what, const std::string& path, int number) {
  Error error = system_error(what, quote(path), number);
  if (number == ENOENT) error.code = Code::NotFound;
  if (number == ENOTDIR || number == EISDIR) error.code = Code::InvalidArgument;
  return error;
}

Result<std::string> real_path(std::string_view what, const std::string& path) {
  const bool in_home = starts_at_home(path);
  std::error_code failure;
  const fs::path real =
      fs::canonical(in_home ? host_variable("HOME") + path.substr(1) : path, failure);
  if (failure) return host_path_error(what, path, failure.value());
  return real.string();
}

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

Result<isolation::Mount> resolve_mount(std::string_view what, isolation::Mount mount) {
  mount.source = SBX_TRY(real_path(what, mount.source));
  struct stat status{};
  if (::stat(mount.source.c_str(), &status) != 0) return host_path_error(what, mount.source, errno);
  mount.device = status.st_dev;
  mount.inode = status.st_ino;
  return mount;
}

Status check_not_led_out(const std::string& given, const std::string& directory) {
  if (is_beneath(SBX_TRY(real_path("mount source", given)), directory)) return {};
  const fs::path whole =
      given.starts_with("~/") ? fs::path(given) : fs::absolute(given).lexically_normal();
  for (fs::path above = whole.parent_path(); above.has_relative_path();
       above = above.parent_path()) {
    const auto real = real_path("mount source", above);
    if (!real || !is_beneath(*real, directory)) continue;
    return invalid("mount source " + quote(given) + " leads out of the writable " +
                   quote(directory) +
                   " through a link, which a sandbox could have made: give the real path");
  }
  return {};
}

}  // namespace sbx::volumes
