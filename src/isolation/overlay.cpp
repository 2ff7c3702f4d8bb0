#include "isolation/overlay.hpp"

#include "base/text.hpp"
#include "isolation/mount_calls.hpp"

namespace sbx::isolation {
namespace {

constexpr std::size_t kLongestOption = 255;

}  // namespace

Result<Fd> mount_overlay(const std::vector<std::string>& lowers, const std::string& writable,
                         OverlayStyle style) {
  // Each directory is named by a descriptor's number. That is short, needs no escaping, and keeps
  // the host's paths out of /proc/mounts.
  std::vector<Fd> held;
  const auto name_of = [&](const std::string& path) -> Result<std::string> {
    held.push_back(SBX_TRY(open_at(AT_FDCWD, path, O_PATH | O_DIRECTORY | O_NOFOLLOW)));
    return std::to_string(held.back().get());
  };
  std::vector<std::string> names;
  names.reserve(lowers.size());
  for (const std::string& lower : lowers) names.push_back(SBX_TRY(name_of(lower)));
  MountOptions options{{"lowerdir", join(names, ":")}};
  const bool many = join(names, ":").size() > kLongestOption;
  if (many) {
    options.clear();
    for (const std::string& name : names) options.emplace_back("lowerdir+", name);
  }
  const bool exact = style.trusted && style.exact;
  options.emplace_back("index", exact ? "on" : "off");
  if (style.trusted) {
    options.insert(options.end(), {{"redirect_dir", exact ? "on" : "off"}, {"metacopy", "off"}});
  } else {
    options.emplace_back("userxattr", std::nullopt);
  }
  if (!writable.empty()) {
    options.emplace_back("upperdir", SBX_TRY(name_of(writable + "/upper")));
    options.emplace_back("workdir", SBX_TRY(name_of(writable + "/work")));
    // Or unmounting would sync the whole file system beneath.
    options.emplace_back("volatile", std::nullopt);
  }

  SBX_TRY(check(::chdir("/proc/self/fd"), "enter", "/proc/self/fd"));
  auto mounted = new_file_system(
      "overlay", MOUNT_ATTR_NODEV | (style.set_id ? 0 : MOUNT_ATTR_NOSUID), options);
  SBX_TRY(check(::chdir("/"), "enter", "/"));
  if (mounted) return mounted;
  Error error = mounted.error();
  error.step = "overlay";
  if (many) {
    error.message +=
        "; " + std::to_string(lowers.size()) + " layers need Linux 6.8 or later: flatten the image";
  } else if (error.number == EINVAL || error.number == ENODEV || error.number == EPERM) {
    error.message +=
        "; the kernel needs overlayfs, and the state directory must be on ext4, XFS or Btrfs. In a "
        "container, whose own root is an overlay, put it on a volume";
  }
  return error;
}

}  // namespace sbx::isolation
