#include "volumes/own_layer.hpp"

#include <linux/openat2.h>

#include <array>

#include "base/text.hpp"
#include "volumes/overlay_directory.hpp"
#include "volumes/own_files.hpp"

namespace sbx::volumes {
namespace {

using isolation::Entry;

// With only one id, apt would notice that it is still root after it has changed its user, and stop.
constexpr const char* kAptSettings = "/etc/apt/apt.conf.d";
constexpr const char* kAptStaysRoot = "APT::Sandbox::User \"root\";\n";

Result<Fd> open_in_image(int root, const std::string& path, int flags) {
  return open_resolving(root, path, flags, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

Status make_entry(int dir, const std::string& name, const Entry& entry) {
  if (entry.kind == Entry::Kind::Link)
    return check(::symlinkat(entry.content.c_str(), dir, name.c_str()), "link");
  const bool file = entry.kind == Entry::Kind::File;
  SBX_TRY(file ? write_file(dir, name, entry.content)
               : check(::mkdirat(dir, name.c_str(), 0), "mkdir"));
  const mode_t mode = file ? 0644 : name == "tmp" ? 01777 : 0755;
  return check(::fchmodat(dir, name.c_str(), mode, 0), "chmod");
}

// Replaces a file, a link or an empty directory of its name, unless that is as it should be. All
// times stay the image's, so that every runtime makes the same layer.
Status add_to_image(int root, const Entry& entry, uid_t owner) {
  const std::size_t slash = entry.path.rfind('/');
  const std::string name = entry.path.substr(slash + 1);
  const Fd dir =
      SBX_TRY(open_in_image(root, entry.path.substr(0, slash + 1), O_RDONLY | O_DIRECTORY));
  if (entry.kind == Entry::Kind::Directory &&
      open_at(dir.get(), name, O_PATH | O_DIRECTORY | O_NOFOLLOW))
    return {};
  const struct stat before = SBX_TRY(stat_of(dir.get()));
  const std::array times{before.st_mtim, before.st_mtim};
  if (::unlinkat(dir.get(), name.c_str(), 0) != 0 && errno != ENOENT)
    SBX_TRY(check(::unlinkat(dir.get(), name.c_str(), AT_REMOVEDIR), "remove"));
  SBX_TRY(make_entry(dir.get(), name, entry));
  SBX_TRY(check(::fchownat(dir.get(), name.c_str(), owner, owner, AT_SYMLINK_NOFOLLOW), "chown"));
  SBX_TRY(check(::utimensat(dir.get(), name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW),
                "set the time"));
  return check(::futimens(dir.get(), times.data()), "set the time");
}

std::vector<Entry> entries_for_image(int root, std::uint32_t resolver, const IdMap& ids) {
  const auto has_directory = [&](const char* path) {
    return static_cast<bool>(open_in_image(root, path, O_PATH | O_DIRECTORY));
  };
  std::vector<Entry> entries;
  for (const char* path : {"/proc", "/dev", "/sys"})
    entries.push_back({Entry::Kind::Directory, path});
  for (const char* path : {"/etc", "/tmp"}) {
    if (!has_directory(path)) entries.push_back({Entry::Kind::Directory, path});
  }
  std::ranges::move(machine_files(resolver), std::back_inserter(entries));
  if (!ids.has_others() && has_directory(kAptSettings))
    entries.push_back(
        {Entry::Kind::File, std::string(kAptSettings) + "/statesandbox", kAptStaysRoot});
  return entries;
}

const char* shell_of_image(int root) {
  for (const char* bash : {"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"}) {
    if (open_in_image(root, bash, O_PATH)) return bash;
  }
  return "/bin/sh";
}

}  // namespace

// Through an overlay, which copies up the directories above each entry as the image has them.
Status OwnLayers::make(const std::vector<std::string>& layers, const std::string& directory) {
  SBX_TRY(make_overlay_directory(directory + "/overlay", layers.front(), launcher_));
  const Fd root = SBX_TRY(launcher_.mount_layers(layers, directory + "/overlay"));
  return launcher_.as_owner([&]() -> Status {
    const IdMap& ids = launcher_.images().ids;
    for (const Entry& entry : entries_for_image(root.get(), resolver_, ids)) {
      const Status added = add_to_image(root.get(), entry, ids.root);
      if (!added) return added.error().within("add " + entry.path + " to the image");
    }
    return write_file(AT_FDCWD, directory + "/shell", shell_of_image(root.get()));
  });
}

Result<OwnLayer> OwnLayers::of(const image::Unpacked& image) {
  SharedLayer made = SBX_TRY(made_.get(
      {image.image.id}, [&](const Layer& empty) { return make(image.layers, empty.path); }));
  return OwnLayer{made->path + "/overlay/upper",
                  SBX_TRY(read_file(AT_FDCWD, made->path + "/shell")), made};
}

}  // namespace sbx::volumes
