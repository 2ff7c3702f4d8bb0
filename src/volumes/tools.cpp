#include "volumes/tools.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "base/fd.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "isolation/root.hpp"
#include "volumes/host_paths.hpp"
#include "volumes/host_programs.hpp"
#include "volumes/java.hpp"
#include "volumes/mount_plan.hpp"
#include "volumes/own_files.hpp"
#include "volumes/program_needs.hpp"
#include "volumes/version_managers.hpp"

namespace sbx::volumes {

namespace fs = std::filesystem;

namespace {

// A script needs its interpreter, which may be a script too.
constexpr int kDeepestNeed = 4;

// A kind of installation, known by a path in its top directory. The program may lie at any depth.
struct Layout {
  const char* marker;
  std::string_view parts;          // what is shared of it: "." for all
  const char* variable = nullptr;  // names its top directory
};
constexpr std::array kLayouts{
    Layout{"conda-meta/history", "."},
    // Not Homebrew's etc and var, which hold its servers' settings and data.
    Layout{"Cellar", "Cellar bin sbin opt lib libexec include share"},
    // Not the rest of ~/.dotnet, which holds private keys.
    Layout{"host/fxr",
           "dotnet host shared sdk sdk-manifests packs templates metadata library-packs",
           "DOTNET_ROOT"},
    Layout{"lib/std/std.zig", "zig lib"},
};
// Each of their programs may use any other path there.
constexpr std::array kPackageStores{"/nix/store", "/gnu/store"};

Result<std::string> find_on_host(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  for (const std::string& program : {name, name == "python" ? "python3" : name}) {
    if (std::string path = find_program(host_variable("PATH"), program); !path.empty()) return path;
  }
  return Error{Code::NotFound, "tool " + quote(name) +
                                   " is not on the host's PATH: add its directory to PATH, or give "
                                   "the program's path as the tool"};
}

// A home or ~/.local has a bin too, and secrets beside it.
bool is_personal(const fs::path& directory) {
  const auto home = real_path("home", host_variable("HOME"));
  return directory == "/" || (home && (is_beneath(*home, directory.string()) ||
                                       directory == fs::path(*home) / ".local"));
}

// Whether it is the bin of an installation, which has a lib beside it.
bool is_installed_bin(const fs::path& directory) {
  return directory.filename() == "bin" && exists(directory.parent_path() / "lib") &&
         !is_personal(directory.parent_path());
}

std::optional<uid_t> owner_of(const fs::path& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 ? std::optional(status.st_uid) : std::nullopt;
}

bool is_virtualenv_bin(const fs::path& directory) {
  const fs::path top = directory.parent_path();
  return directory.filename() == "bin" && exists(top / "pyvenv.cfg") &&
         owner_of(top / "pyvenv.cfg") == owner_of(directory);
}

bool is_same_program(const std::string& path, const fs::path& real) {
  std::error_code absent;
  return fs::equivalent(path, real, absent);
}

class ToolResolver {
 public:
  explicit ToolResolver(const ToolSetting& setting) : setting_(setting) {}

  Result<Toolset> resolve(const std::vector<Tool>& tools) {
    std::vector<fs::path> files;
    for (const Tool& tool : tools) {
      const std::string found = tool.path.empty() ? SBX_TRY(find_on_host(tool.name)) : tool.path;
      files.push_back(SBX_TRY(add_program(SBX_TRY(resolve_shim(found)), true)));
    }
    // Only now, since one tool may be what another needs.
    for (const fs::path& file : files) SBX_TRY(add_needs_of(file, 0));
    SBX_TRY(wrap_java(std::move(files)));
    return std::move(toolset_);
  }

 private:
  Status wrap_java(std::vector<fs::path> programs) {
    // As where the tool is javac, or Maven in a conda environment.
    for (const std::string& directory : toolset_.directories) {
      if (auto real = real_path("tool", directory + "/java")) programs.emplace_back(real.take());
    }
    JavaWrapper java(setting_.scratch, setting_.shell);
    for (const fs::path& program : programs) {
      if (is_visible(program)) SBX_TRY(java.add_tool(program));
    }
    for (const isolation::Mount& mount : setting_.mounted)
      SBX_TRY(java.add_mounted(mount, setting_.mounted));
    java.apply(toolset_.entries, toolset_.mounts);
    return {};
  }

  // `by_name`: it is to be found on PATH, and otherwise at the path that it has on the host. Gives
  // its real path.
  Result<fs::path> add_program(const fs::path& program, bool by_name) {
    // The directory is resolved apart from the name, since a virtualenv's python is a link out of
    // it.
    const fs::path directory = SBX_TRY(real_path("tool", fs::absolute(program).parent_path()));
    const fs::path named = directory / program.filename();
    const fs::path real = SBX_TRY(real_path("tool", program));
    // A sandbox may have made the link, in a directory that it was given.
    if (!fs::is_regular_file(real) || ::access(real.c_str(), X_OK) != 0)
      return invalid("tool " + quote(program.string()) + " is not a program");

    const bool in_virtualenv = is_virtualenv_bin(directory);
    if (in_virtualenv) SBX_TRY(add_virtualenv(directory.parent_path()));
    // As npm is, which is a link from Node's bin into its lib.
    if (is_installed_bin(directory) && is_beneath(real.string(), directory.parent_path().string()))
      SBX_TRY(add_installation(named));
    SBX_TRY(add_installation(real));
    if (is_visible(named)) SBX_TRY(add_links_from(named));
    if (by_name) {
      SBX_TRY(put_on_path(named, real, in_virtualenv));
    } else if (!is_visible(program)) {
      SBX_TRY(share(real, program));
    }
    return real;
  }

  [[nodiscard]] bool is_visible(const fs::path& path) const {
    return isolation::is_system_path(path.string()) || is_covered(toolset_.mounts, path.string());
  }

  Status put_on_path(const fs::path& named, const fs::path& real, bool in_virtualenv) {
    const std::string name = named.filename();
    if (name == "git-lfs" && !is_visible(kToolsGitConfig))
      SBX_TRY(add_file(kToolsGitConfig, kLfsFilter));
    // Ahead of ~/.local/bin, a system directory would hide what the sandbox installs.
    const bool found_anyway = is_same_program(find_program(isolation::kSystemPath, name), real);
    if (found_anyway && !setting_.own_root && !in_virtualenv) return {};

    // Its own directory comes with the rest of its installation's programs.
    fs::path directory = named.parent_path();
    const bool installed_here = in_virtualenv || (is_installed_bin(directory) &&
                                                  is_covered(toolset_.mounts, named.string()));
    if (!installed_here && is_same_program(real.parent_path() / name, real) &&
        (is_installed_bin(real.parent_path()) || !is_visible(named)))
      directory = real.parent_path();
    const auto usual = split(isolation::kSystemPath, ':');
    // A program finds its installation through a link, but not through a mount of its file.
    if (!is_visible(directory / name) || std::ranges::count(usual, directory.string()) != 0)
      directory = SBX_TRY(add_link_to(real, name));
    if (std::ranges::count(toolset_.directories, directory.string()) == 0)
      toolset_.directories.push_back(directory);
    return {};
  }

  // A sandbox may have written the file. So it brings only an interpreter that the host's PATH or
  // a link in a virtualenv leads to, and all else that it names is only reported.
  Status add_needs_of(const fs::path& real, int depth) {
    if (isolation::is_system_path(real.string()) || !examined_.insert(real).second) return {};
    const ProgramNeeds needs = SBX_TRY(read_program_needs(real));
    const auto lacking = [&](const std::string& needed) {
      return "tool " + quote(real.string()) + " needs " + quote(needed) + ", which ";
    };
    const auto is_there = [&](const std::string& path) {
      return is_visible(path) || is_covered(setting_.mounted, path);
    };
    for (const std::string& library : needs.libraries) {
      if (is_there(library)) continue;
      return Error{
          Code::Unsupported,
          lacking(library) +
              "is outside its installation: add that directory to `mounts`, at the same path"};
    }
    const auto successor = std::ranges::find_if(
        needs.successors, [&](const std::string& path) { return !is_there(path) && exists(path); });
    if (successor != needs.successors.end())
      toolset_.warnings.push_back(
          lacking(*successor) +
          "the sandbox does not see. If you trust that path, add it to `tools`.");

    const std::string& needed = needs.interpreter;
    const bool by_name = needed.find('/') == std::string::npos;
    // A rootfs may have it.
    if (needed.empty() ||
        (by_name ? setting_.own_root || is_a_tool(needed) ||
                       !find_program(isolation::kSystemPath, needed).empty()
                 : isolation::is_system_path(needed) || is_covered(setting_.mounted, needed))) {
      return {};
    }
    // A shim is resolved only where the host's own PATH leads, since that runs its manager.
    auto path = by_name ? find_on_host(needed) : Result(needed);
    if (path && by_name) path = resolve_shim(*path);
    if (!path || !path->starts_with('/') || !exists(*path) || depth == kDeepestNeed)
      return Error{
          Code::Unsupported,
          lacking(needed) + "the host does not have: install it, or add its path to `tools`"};
    const fs::path interpreter = fs::path(*path).lexically_normal();
    if (!by_name && !is_visible(interpreter) && !is_virtualenv_bin(interpreter.parent_path()))
      return Error{
          Code::Unsupported,
          lacking(needed) + "the sandbox does not see: if you trust that path, add it to `tools`"};
    return add_needs_of(SBX_TRY(add_program(interpreter, by_name)), depth + 1);
  }

  [[nodiscard]] bool is_a_tool(const std::string& name) const {
    return linked_names_.contains(name) ||
           std::ranges::any_of(toolset_.directories, [&](const std::string& directory) {
             return exists(directory + "/" + name) && is_visible(directory + "/" + name);
           });
  }

  Status share(const fs::path& source, const fs::path& target) {
    if (setting_.own_root && isolation::is_system_path(target.string())) {
      return invalid("tool " + quote(source.string()) +
                     " is part of the host's system, which a pool with a rootfs does not have");
    }
    if (is_visible(target)) return {};
    isolation::Mount mount = SBX_TRY(resolve_mount("tool", {.source = source, .target = target}));
    // `source` was real a moment ago, so a link in it was planted since.
    if (mount.source != source) return system_error("tool", quote(source.string()), ELOOP);
    toolset_.mounts.push_back(std::move(mount));
    return {};
  }

  // Shares what a program was installed with, or else the program alone.
  Status add_installation(const fs::path& program) {
    for (const char* store : kPackageStores) {
      if (is_beneath(program.string(), store)) return share(store, store);
    }
    std::error_code absent;
    for (fs::path top = program.parent_path(); !is_personal(top); top = top.parent_path()) {
      const auto* layout = std::ranges::find_if(
          kLayouts, [&](const Layout& known) { return exists(top / known.marker); });
      // Another user's marker, as in /tmp, says nothing of this program.
      if (layout == kLayouts.end() || owner_of(top / layout->marker) != owner_of(program) ||
          (layout->parts == "." &&
           !(fs::is_directory(top / "bin", absent) && fs::is_directory(top / "lib", absent)))) {
        continue;
      }
      for (const std::string_view part : split(layout->parts, ' ')) {
        const fs::path path = part == "." ? top : top / part;
        if (exists(path) && !fs::is_symlink(path)) SBX_TRY(share(path, path));
      }
      if (layout->variable != nullptr) toolset_.env.emplace(layout->variable, top);
      if (layout->parts == ".") break;
    }
    const fs::path whole =
        is_installed_bin(program.parent_path()) ? program.parent_path().parent_path() : program;
    return is_covered(toolset_.mounts, program.string()) ? Status() : share(whole, whole);
  }

  // Each link between a program's name and its file has to exist inside too.
  Status add_links_from(fs::path path) {
    const fs::path real = SBX_TRY(real_path("tool", path));
    for (int hops = 0; hops < 40; ++hops) {
      const auto target = read_link(AT_FDCWD, path);
      if (!target) break;
      path = (path.parent_path() / *target).lexically_normal();
      const auto directory = real_path("tool", path.parent_path());
      if (!directory || is_beneath(path.string(), "/etc")) continue;
      // A prefix that is reached through a link appears under both names.
      const bool aliased = *directory == real.parent_path() && *directory != path.parent_path();
      if (aliased && is_installed_bin(*directory)) {
        SBX_TRY(share(real.parent_path().parent_path(), path.parent_path().parent_path()));
      } else {
        SBX_TRY(share(real, path));
      }
    }
    return {};
  }

  // It is read-only, so pip must install into the home, which a virtualenv allows only with this
  // setting. Its own packages still come first.
  Status add_virtualenv(const fs::path& prefix) {
    if (!examined_.insert(prefix).second) return {};
    SBX_TRY(share(prefix, prefix));
    const Fd file =
        SBX_TRY(open_at(AT_FDCWD, prefix / "pyvenv.cfg", O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
    const std::string original = SBX_TRY(read_all(file.get(), 65536));
    std::string changed = "include-system-site-packages = true\n";
    for (const std::string_view line : split(original, '\n')) {
      if (!line.starts_with("include-system-site-packages")) changed.append(line).append("\n");
    }
    return add_file(prefix / "pyvenv.cfg", changed);
  }

  Status add_file(const std::string& target, std::string_view text) {
    const std::string file = setting_.scratch + "/tool-" + SBX_TRY(random_hex(8));
    SBX_TRY(write_file(AT_FDCWD, file, text));
    SBX_TRY(check(::chmod(file.c_str(), 0644), "chmod", file));
    toolset_.mounts.push_back({isolation::Mount::Kind::System, file, target});
    return {};
  }

  // Gives a directory inside that holds only this link.
  Result<std::string> add_link_to(const fs::path& real, const std::string& name) {
    const std::string id = "/tool-" + SBX_TRY(random_hex(8));
    const std::string directory = setting_.scratch + id;
    SBX_TRY(check(::mkdir(directory.c_str(), 0755), "mkdir", directory));
    SBX_TRY(check(::chmod(directory.c_str(), 0755), "chmod", directory));
    SBX_TRY(check(::symlink(real.c_str(), (directory + "/" + name).c_str()), "link", name));
    toolset_.mounts.push_back(
        {isolation::Mount::Kind::System, directory, "/run/statesandbox" + id});
    linked_names_.insert(name);
    return toolset_.mounts.back().target;
  }

  const ToolSetting& setting_;
  std::set<fs::path> examined_;
  std::set<std::string> linked_names_;
  Toolset toolset_;
};

}  // namespace

Result<Toolset> resolve_tools(const std::vector<Tool>& tools, const ToolSetting& setting) {
  return ToolResolver(setting).resolve(tools);
}

}  // namespace sbx::volumes
