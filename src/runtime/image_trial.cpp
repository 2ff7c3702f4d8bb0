#include "runtime/image_trial.hpp"

#include "base/text.hpp"
#include "isolation/filter.hpp"
#include "isolation/root.hpp"
#include "volumes/overlay_directory.hpp"

namespace sbx::runtime {
namespace {

// Replacing a lower directory takes both of overlayfs's marks, which some file systems cannot hold.
Status try_overlay(link::Launcher& launcher, int daemon) {
  const Fd root = SBX_TRY(launcher.open_mount(daemon, "/"));
  return launcher.as_owner([&]() -> Status {
    SBX_TRY(check(::unlinkat(root.get(), "replaced", AT_REMOVEDIR), "remove",
                  "a directory of an overlay"));
    SBX_TRY(check(::mkdirat(root.get(), "replaced", 0755), "make", "a directory in an overlay"));
    const uid_t last = launcher.images().ids.outside(IdMap::kCount - 1);
    return check(::fchownat(root.get(), "replaced", last, last, 0), "chown",
                 "a directory in an overlay");
  });
}

Status try_image(link::Launcher& launcher, const std::string& directory) {
  const std::string lower = directory + "/lower";
  const uid_t root = launcher.images().ids.root;
  SBX_TRY(check(::mkdir(directory.c_str(), 0700), "mkdir", directory));
  SBX_TRY(make_directories(AT_FDCWD, lower + "/replaced"));
  SBX_TRY(
      launcher.as_owner([&] { return check(::chown(lower.c_str(), root, root), "chown", lower); }));
  SBX_TRY(volumes::make_overlay_directory(directory + "/root", lower, launcher));
  const isolation::Recipe recipe{
      .image = {{isolation::Mount::Kind::Layered, directory + "/root", "/", true, 0, 0, {lower}},
                16,
                "/",
                "root"},
      .entries = {{isolation::Entry::Kind::Directory, "/proc"}},
      .sections = isolation::image_sections(),
      .shm_size = 1 << 20,
      .address = 0xC6120001,
      .prefix = 15,
      .filters = {SBX_TRY(isolation::compile_sandbox_filter(false))}};
  const link::Started started =
      SBX_TRY(launcher.create(recipe, "trial-" + SBX_TRY(random_hex(8)), [] { return Status(); }));
  Status tried = try_overlay(launcher, started.pidfd.get());
  link::kill_and_wait(started.pidfd.get(), 10);
  if (!started.cgroup.empty()) ::rmdir(started.cgroup.c_str());
  return tried;
}

}  // namespace

UsersProblem problem_with_users(const link::Identity& identity, uid_t first_id) {
  if (first_id != 0) return {};
  if (identity.privileged) {
    return {"this user namespace has too few ids",
            "run outside it, or as an ordinary user of the machine who has subordinate ids"};
  }
  if (identity.first_uid == 0) {
    return {"the user has no 65,535 subordinate ids in /etc/subuid and /etc/subgid",
            "install newuidmap (the package uidmap, or shadow-utils), and as root run `usermod "
            "--add-subuids 100000-165535 --add-subgids 100000-165535 USER`, with a range that "
            "nobody has"};
  }
  return {"newuidmap and newgidmap are missing, or refused the user's subordinate ids",
          "install them (the package uidmap, or shadow-utils), and run without no-new-privileges, "
          "with the user's own primary group"};
}

Json report_images(link::Launcher& launcher, const link::Identity& identity,
                   const std::string& directory) {
  const UsersProblem users = problem_with_users(identity, launcher.images().ids.first);
  const Status tried = try_image(launcher, directory);
  Json report{{"ok", static_cast<bool>(tried)},
              {"users", users.cure.empty() ? "real" : "emulated"}};
  if (!tried) {
    report["detail"] = to_utf8(tried.error().message);
    report["cure"] =
        "put the state directory on ext4, XFS or Btrfs (in a container, on a volume), with a "
        "kernel that has overlayfs";
  } else if (users.cure.empty()) {
    report["detail"] = "an overlay root, with 65,536 users";
    report["cure"] = nullptr;
  } else {
    report["detail"] = "an overlay root in which every user is root, because " + users.detail;
    report["cure"] = users.cure;
  }
  return report;
}

}  // namespace sbx::runtime
