#include "isolation/root.hpp"

#include <linux/openat2.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/fd.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "isolation/switched.hpp"

namespace sbx::isolation {
namespace {

constexpr std::array kSystemDirectories{"/usr",   "/bin",   "/sbin",  "/lib",
                                        "/lib32", "/lib64", "/libx32"};

// What packages build from their own files as they are installed, and cannot run without.
constexpr std::array kPackageData{
    "/var/lib/ca-certificates",      // SUSE's trusted certificates
    "/var/lib/gems",                 // Debian's Ruby looks for gems here
    "/var/lib/ghc",                  // the databases of Haskell's and OCaml's libraries
    "/var/lib/ocaml",                //
    "/var/lib/texmf",                // TeX's formats and file lists
    "/var/lib/ghostscript",          // font maps
    "/var/lib/aspell",               // dictionaries
    "/var/lib/ispell",               //
    "/var/lib/dictionaries-common",  //
    "/var/lib/mecab",                //
    "/var/cache/man",                // for `man -k`
};

constexpr std::array kDevices{"/dev/null",   "/dev/zero",    "/dev/full",
                              "/dev/random", "/dev/urandom", "/dev/tty"};

constexpr const char* kExtraPrograms = "/run/statesandbox/bin";
constexpr const char* kNpmConfig = "/run/statesandbox/npmrc";

std::vector<Entry> basic_entries() {
  using enum Entry::Kind;
  return {
      {Directory, "/proc"},
      {Directory, "/dev/pts"},
      {Directory, "/dev/shm"},
      {Directory, "/dev/mqueue"},
      {Directory, kExtraPrograms},
      {Directory, kTrustDirectory},
      {Link, "/dev/ptmx", "pts/ptmx"},
      {Link, "/dev/fd", "/proc/self/fd"},
      {Link, "/dev/stdin", "/proc/self/fd/0"},
      {Link, "/dev/stdout", "/proc/self/fd/1"},
      {Link, "/dev/stderr", "/proc/self/fd/2"},
      // Not in the environment, where it would override the user's own setting, and stop nvm.
      {File, kNpmConfig, "prefix=" + std::string(kHome) + "/.local\n"},
  };
}

// Shows rootfs + path at path: a link as a link, a small file as a copy, and all else as a mount.
Status take(const std::string& rootfs, const std::string& path, Recipe& recipe) {
  const std::string source = rootfs + path;
  struct stat status{};
  if (::lstat(source.c_str(), &status) != 0) return {};
  const std::string parent = path.substr(0, path.rfind('/'));
  const auto add = [&](Entry::Kind kind, std::string content) {
    if (!parent.empty() && parent != "/etc")
      recipe.entries.push_back({Entry::Kind::Directory, parent});
    recipe.entries.push_back({kind, path, std::move(content)});
  };
  const bool small = S_ISREG(status.st_mode) && status.st_size <= 4096;
  if (S_ISLNK(status.st_mode)) {
    add(Entry::Kind::Link, SBX_TRY(read_link(AT_FDCWD, source)));
  } else if (small && (status.st_mode & 0115) == S_IROTH) {
    add(Entry::Kind::File, SBX_TRY(read_file(AT_FDCWD, source)));
  } else if (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) {
    recipe.mounts.push_back({Mount::Kind::System, source, path});
  }
  return {};
}

// Takes a directory of a rootfs entry by entry, around what the sandbox supplies itself.
Status take_around(const std::string& rootfs, const std::string& directory,
                   const std::set<std::string>& supplied, Recipe& recipe) {
  const Fd dir = SBX_TRY(open_at(AT_FDCWD, rootfs + directory, O_RDONLY | O_DIRECTORY));
  const auto entries = SBX_TRY(list_directory(dir.get()));
  for (const DirectoryEntry& entry : entries) {
    const std::string path = directory + "/" + entry.name;
    if (supplied.contains(path)) continue;
    const bool holds_supplied = std::ranges::any_of(
        supplied, [&](const std::string& own) { return is_beneath(own, path); });
    SBX_TRY(holds_supplied ? take_around(rootfs, path, supplied, recipe)
                           : take(rootfs, path, recipe));
  }
  return {};
}

bool any_beneath(const std::vector<Mount>& mounts, const std::string& directory) {
  return std::ranges::any_of(
      mounts, [&](const Mount& mount) { return is_beneath(mount.target, directory); });
}

template <class Item>
std::vector<Item> extract_beneath(std::vector<Item>& items, std::string Item::* path,
                                  const std::string& directory) {
  const auto inside = std::stable_partition(items.begin(), items.end(), [&](const Item& item) {
    return !is_beneath(item.*path, directory);
  });
  std::vector<Item> extracted(inside, items.end());
  items.erase(inside, items.end());
  return extracted;
}

Section extract_section(const std::string& path, std::vector<Entry>& entries,
                        std::vector<Mount>& mounts) {
  return {path, extract_beneath(entries, &Entry::path, path),
          extract_beneath(mounts, &Mount::target, path)};
}

bool exists_in(const std::string& rootfs, const std::string& path) {
  return static_cast<bool>(open_in_root(rootfs, path, O_PATH));
}

void add_hardware(std::vector<Mount>& mounts) {
  for (const char* path : kDevices) mounts.push_back({Mount::Kind::Device, path, path});
  // Numerical libraries size themselves from it, and some will not start without it.
  if (const char* cpus = "/sys/devices/system/cpu"; exists_in({}, cpus))
    mounts.push_back({Mount::Kind::System, cpus, cpus});
}

}  // namespace

bool is_kernel_path(std::string_view path) {
  return is_beneath(path, "/proc") || is_beneath(path, "/dev") || is_beneath(path, "/sys");
}

std::vector<Mount> system_mounts() {
  std::vector<Mount> mounts;
  for (const char* path : kSystemDirectories) {
    if (struct stat status{}; ::lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
      mounts.push_back({Mount::Kind::System, path, path});
  }
  return mounts;
}

bool is_system_path(std::string_view path) {
  return std::ranges::any_of(kSystemDirectories,
                             [&](const char* directory) { return is_beneath(path, directory); });
}

bool is_package_data(std::string_view path) {
  return std::ranges::any_of(kPackageData,
                             [&](const char* directory) { return is_beneath(path, directory); });
}

void add_package_data(std::vector<Mount>& mounts) {
  for (const std::string path : kPackageData) {
    const auto crosses = [&](const Mount& mount) {
      return is_beneath(path, mount.target) || is_beneath(mount.target, path);
    };
    struct stat status{};
    if (::lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
        std::ranges::none_of(mounts, crosses))
      mounts.push_back({Mount::Kind::System, path, path});
  }
}

Result<Fd> open_in_root(const std::string& rootfs, const std::string& path, int flags) {
  const Fd root = SBX_TRY(open_at(AT_FDCWD, rootfs.empty() ? "/" : rootfs, O_PATH | O_DIRECTORY));
  return open_resolving(root.get(), path, flags, RESOLVE_IN_ROOT);
}

bool has_program(const std::string& rootfs, const std::string& name) {
  return std::ranges::any_of(split(kSystemPath, ':'), [&](std::string_view directory) {
    return exists_in(rootfs, std::string(directory) + "/" + name);
  });
}

std::vector<Entry> own_entries(const std::string& rootfs, std::vector<Entry> etc) {
  std::vector<Entry> entries = basic_entries();
  std::ranges::move(etc, std::back_inserter(entries));
  for (const char* python : {"/usr/local/bin/python3", "/usr/bin/python3"}) {
    if (!exists_in(rootfs, python)) continue;
    entries.push_back({Entry::Kind::Link, std::string(kExtraPrograms) + "/python", python});
    break;
  }
  return entries;
}

Status describe_root(const std::string& rootfs, Recipe& recipe) {
  if (rootfs.empty()) {
    for (const char* path : kSystemDirectories) SBX_TRY(take({}, path, recipe));
  } else {
    std::set<std::string> supplied{"/dev", "/proc",    "/sys",     "/run",
                                   "/tmp", "/var/tmp", kWorkspace, kHome};
    for (const Entry& entry : recipe.entries) {
      if (entry.kind != Entry::Kind::Directory) supplied.insert(entry.path);
    }
    SBX_TRY(take_around(rootfs, {}, supplied, recipe));
  }
  add_hardware(recipe.mounts);
  return {};
}

std::vector<Section> image_sections() {
  std::vector<Entry> entries = basic_entries();
  entries.push_back({Entry::Kind::Directory, "/sys"});
  std::vector<Mount> mounts;
  add_hardware(mounts);
  return {extract_section("/dev", entries, mounts), extract_section("/sys", entries, mounts)};
}

void share_sections(Recipe& recipe, const std::vector<Mount>& further) {
  if (switched(recipe.switches, kNoReadOnly)) return;
  for (const std::string path : {"/etc", "/dev"}) {
    if (any_beneath(further, path)) continue;
    recipe.sections.push_back(extract_section(path, recipe.entries, recipe.mounts));
  }
}

void unshare_sections(const Recipe& recipe, Changes& changes) {
  for (const Section& section : recipe.sections) {
    if (!any_beneath(changes.mounts, section.path)) continue;
    changes.unmount.push_back(section.path);
    changes.entries.insert(changes.entries.end(), section.entries.begin(), section.entries.end());
    changes.mounts.insert(changes.mounts.begin(), section.mounts.begin(), section.mounts.end());
  }
}

Result<std::string> find_shell(const std::string& rootfs) {
  for (const char* shell : {"/bin/bash", "/usr/bin/bash", "/bin/sh"}) {
    if (exists_in(rootfs, shell)) return std::string(shell);
  }
  return invalid("rootfs " + quote(rootfs) + " has no /bin/sh");
}

std::map<std::string, std::string> base_environment(const std::string& rootfs,
                                                    const std::string& shell) {
  const std::string local = std::string(kHome) + "/.local";
  std::map<std::string, std::string> env{
      {"HOME", kHome},
      {"USER", "agent"},
      {"LOGNAME", "agent"},
      {"SHELL", shell},
      {"TERM", "xterm-256color"},
      {"LANG", "C.UTF-8"},
      {"PATH", local + "/bin:" + kSystemPath + ":" + kExtraPrograms},
      {"npm_config_globalconfig", kNpmConfig},
      {"GEM_HOME", local},
  };
  // A rootfs may have a global npmrc of its own, which ours would hide.
  if (!rootfs.empty()) {
    env.erase("npm_config_globalconfig");
    env["npm_config_prefix"] = local;
  }
  return env;
}

}  // namespace sbx::isolation
