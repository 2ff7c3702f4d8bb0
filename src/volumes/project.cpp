#include "volumes/project.hpp"

#include <dirent.h>
#include <linux/openat2.h>

#include <algorithm>
#include <filesystem>

#include "base/fd.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "isolation/root.hpp"
#include "volumes/host_paths.hpp"
#include "volumes/version_managers.hpp"

namespace sbx::volumes {
namespace {

constexpr std::size_t kMostTopEntries = 4096;
constexpr std::size_t kMostVirtualenvs = 8;
constexpr std::size_t kMostLinksNamed = 3;
constexpr std::uint64_t kInProject = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS;
// A path in a warning comes from the project's files.
constexpr const char* kIfTrusted = "If you trust that path, ";

std::string normal_path(const std::string& from, std::string_view path) {
  std::string normal = (std::filesystem::path(from) / path).lexically_normal();
  if (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
  return normal;
}

// Of a line "key = value", or "key: value".
std::string_view value_of(std::string_view text, std::string_view key, char separator) {
  for (const std::string_view line : split(text, '\n')) {
    const std::size_t at = line.find(separator);
    if (at != std::string_view::npos && trim(line.substr(0, at)) == key)
      return trim(line.substr(at + 1));
  }
  return {};
}

class ProjectSurvey {
 public:
  ProjectSurvey(const Project& project, const ProjectSetting& setting, Fd top)
      : project_(project), setting_(setting), top_(std::move(top)) {}

  ProjectSupport run() {
    if (can_link())
      support_.links.push_back(
          {isolation::Entry::Kind::Link, project_.host_path, project_.workdir});
    check_git();
    auto entries = list_directory(top_.get(), kMostTopEntries);
    if (!entries) entries = std::vector<DirectoryEntry>{{".venv", DT_DIR}, {"venv", DT_DIR}};
    std::ranges::sort(*entries, {}, &DirectoryEntry::name);
    for (const DirectoryEntry& entry : *entries) {
      if (entry.type != DT_DIR && entry.type != DT_UNKNOWN) continue;
      for (const char* below : {"", "/.venv", "/venv"}) check_virtualenv(entry.name + below);
    }
    if (!project_.host_path.empty()) check_links(*entries);
    return std::move(support_);
  }

 private:
  // Empty unless it is a regular file.
  [[nodiscard]] std::string text_of(const std::string& path) const {
    const auto place = open_resolving(top_.get(), path, O_PATH, kInProject);
    const auto status = place ? stat_of(place->get()) : place.error();
    if (!status || !S_ISREG(status->st_mode)) return {};
    auto text = read_file(AT_FDCWD, path_of_fd(place->get()), 16384);
    return text ? text.take() : std::string();
  }

  // A second mount would not do: what other mounts cover in the workdir would show there.
  [[nodiscard]] bool can_link() const {
    const std::string& path = project_.host_path;
    const auto crosses = [&](const std::string& other) {
      return is_beneath(path, other) || is_beneath(other, path);
    };
    const auto mount_crosses = [&](const isolation::Mount& mount) {
      return crosses(mount.target) && (path == mount.target || !isolation::is_temporary(mount));
    };
    const auto entry_crosses = [&](const isolation::Entry& entry) {
      return entry.kind == isolation::Entry::Kind::Directory ? is_beneath(entry.path, path)
                                                             : crosses(entry.path);
    };
    return !path.empty() && std::ranges::none_of(setting_.mounts, mount_crosses) &&
           std::ranges::none_of(setting_.root.mounts, mount_crosses) &&
           std::ranges::none_of(setting_.root.entries, entry_crosses) &&
           std::ranges::none_of(setting_.root.sections, crosses, &isolation::Section::path) &&
           !crosses("/proc");
  }

  // Whether the sandbox has what the host has at this path. A writable directory of its own is not
  // the host's, but for the workdir.
  [[nodiscard]] bool is_visible(const std::string& path) const {
    const auto shows_it = [&](const isolation::Mount& mount) {
      return mount.kind != isolation::Mount::Kind::Private && is_beneath(path, mount.target);
    };
    return is_beneath(path, project_.workdir) || isolation::is_system_path(path) ||
           (!support_.links.empty() && is_beneath(path, project_.host_path)) ||
           std::ranges::any_of(setting_.mounts, shows_it) ||
           std::ranges::any_of(setting_.root.mounts, shows_it) ||
           std::ranges::any_of(support_.mounts, shows_it);
  }

  void warn(std::string text) { support_.warnings.push_back(std::move(text)); }

  void warn_of_git_path(const std::string& what, const std::string& path, const std::string& how) {
    warn("git will not work: " + what + " in " + quote(path) +
         ", which the sandbox does not see. " + kIfTrusted + "add it to `mounts` at the same path" +
         how + ".");
  }

  void check_git() {
    const std::string pointer = text_of(".git");
    const std::string_view named = value_of(pointer, "gitdir", ':');
    if (const std::string gitdir = normal_path(project_.workdir, named);
        !named.empty() && !is_visible(gitdir)) {
      if (named.starts_with('/')) {
        warn_of_git_path("this is a linked worktree, with its repository",
                         gitdir.substr(0, gitdir.rfind("/worktrees/")),
                         ", writable if git is to commit");
      } else {
        warn("git will not work: this is a submodule or worktree, with its repository in " +
             quote(named) + ". Give the directory that holds both as `directory`.");
      }
    }
    const std::string alternates = text_of(".git/objects/info/alternates");
    for (const std::string_view line : split(alternates, '\n')) {
      const std::string objects = normal_path(project_.workdir + "/.git/objects", trim(line));
      if (line.starts_with('#') || is_visible(objects)) continue;
      warn_of_git_path("this repository borrows the objects", objects, "");
      break;
    }
    if (!setting_.has_git_lfs &&
        text_of(".gitattributes").find("filter=lfs") != std::string::npos) {
      warn(
          "this repository uses Git LFS, and the sandbox has no git-lfs, so `git add` would stage "
          "large files whole. Install git-lfs on the host, or name it in `tools`.");
    }
  }

  void check_virtualenv(const std::string& name) {
    const std::string config = virtualenvs_ < kMostVirtualenvs ? text_of(name + "/pyvenv.cfg") : "";
    const std::string_view home = value_of(config, "home", '=');
    if (!home.starts_with('/')) return;
    ++virtualenvs_;
    const std::string start = "the virtualenv " + quote(name) + " will not work: ";

    const std::string made_at = activation_path(text_of(name + "/bin/activate"));
    if (!made_at.empty() && !is_visible(made_at)) {
      return warn(start + "it was made at " + quote(made_at) +
                  ", and its scripts name that path. Make it "
                  "anew inside, or set `workdir` so that it is there again.");
    }
    const std::string bin = normal_path("/", home);
    const bool needs_packages =
        to_lower(value_of(config, "include-system-site-packages", '=')) == "true";
    if (is_visible(bin) || is_visible(bin + "/python3") || is_beneath(bin, isolation::kHome) ||
        is_beneath(bin, "/run/statesandbox"))
      return;
    if (!setting_.may_mount || needs_packages ||
        !share_python(std::filesystem::path(bin).parent_path())) {
      warn(start + "its Python is in " + quote(bin) + ", which the sandbox does not see. " +
           kIfTrusted + "add " + quote(bin + "/python3") + " to `tools`.");
    }
  }

  // Empty for one that finds its own place.
  static std::string activation_path(std::string_view script) {
    for (std::string_view line : split(script, '\n')) {
      line = trim(line);
      if (line.starts_with("export ")) line.remove_prefix(7);
      if (!line.starts_with("VIRTUAL_ENV=")) continue;
      line.remove_prefix(line.find('=') + 1);
      if (line.size() > 1 && (line[0] == '"' || line[0] == '\''))
        line = line.substr(1, line.size() - 2);
      if (line.starts_with('/')) return normal_path("/", line);
    }
    return {};
  }

  // The interpreter and its standard library are public. What the user has installed there is not.
  bool share_python(const std::string& prefix) {
    const auto mounted_there = [&](const isolation::Mount& mount) {
      return is_beneath(mount.target, prefix);
    };
    if (std::ranges::any_of(support_.mounts, mounted_there)) return true;
    if (!is_managed_python(prefix) || exists(prefix + "/conda-meta") ||
        std::ranges::any_of(setting_.mounts, mounted_there))
      return false;
    std::vector<isolation::Mount> mounts;
    const auto share = [&](const std::string& part) {
      if (auto mount = resolve_mount("python", {.source = prefix + part, .target = prefix + part}))
        mounts.push_back(mount.take());
    };
    const auto list = [&](const char* part) -> Result<std::vector<DirectoryEntry>> {
      return list_directory(
          SBX_TRY(open_at(AT_FDCWD, prefix + part, O_RDONLY | O_DIRECTORY)).get());
    };
    const auto libraries = list("/lib");
    if (!libraries) return false;
    if (const auto programs = list("/bin")) {
      for (const auto& [name, type] : *programs) {
        if (name.starts_with("python") || name.starts_with("pypy")) share("/bin/" + name);
      }
    }
    share("/include");
    share("/lib");
    for (const DirectoryEntry& entry : *libraries) {
      const std::string library = prefix + "/lib/" + entry.name;
      const std::string packages = library + "/site-packages";
      if (!read_link(AT_FDCWD, library) && exists(packages))
        mounts.push_back({isolation::Mount::Kind::System, setting_.blank, packages});
    }
    support_.mounts.insert(support_.mounts.end(), mounts.begin(), mounts.end());
    return true;
  }

  void check_links(const std::vector<DirectoryEntry>& entries) {
    std::vector<std::string> named;
    for (const DirectoryEntry& entry : entries) {
      const auto target = entry.type == DT_LNK || entry.type == DT_UNKNOWN
                              ? read_link(top_.get(), entry.name)
                              : Error{};
      if (!target || named.size() == kMostLinksNamed) continue;
      const std::string inside = normal_path(project_.workdir, *target);
      const auto leads_there = [&](const isolation::Mount& mount) {
        return is_beneath(inside, mount.target) && !isolation::is_temporary(mount);
      };
      if (!is_visible(inside) && !is_beneath(inside, "/dev") &&
          std::ranges::none_of(setting_.mounts, leads_there))
        named.push_back(quote(entry.name) + " to " + quote(inside));
    }
    if (named.empty()) return;
    warn("links lead out of the directory, to what the sandbox does not see: " + join(named, ", ") +
         ". " + kIfTrusted + "add a mount there.");
  }

  const Project& project_;
  const ProjectSetting& setting_;
  Fd top_;
  std::size_t virtualenvs_ = 0;
  ProjectSupport support_;
};

}  // namespace

ProjectSupport support_project(const Project& project, const ProjectSetting& setting) {
  auto top = open_resolving(AT_FDCWD, project.files, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
  return top ? ProjectSurvey(project, setting, top.take()).run() : ProjectSupport();
}

}  // namespace sbx::volumes
