// Finds a tool of the host, and the least of its installation that it needs in order to run.
#include <algorithm>
#include <filesystem>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "isolation/root.hpp"
#include "link/spawn.hpp"
#include "runtime/host_paths.hpp"

namespace sbx::runtime {

namespace fs = std::filesystem;

namespace {

bool is_there(const fs::path& path) { return ::access(path.c_str(), F_OK) == 0; }

Result<std::string> find_on_path(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const std::string search = host_variable("PATH");
  for (const std::string& program : {name, name == "python" ? "python3" : name}) {
    for (const std::string_view directory : split(search, ':')) {
      const std::string path = std::string(directory) + "/" + program;
      struct stat status{};
      const bool runs = ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
                        ::access(path.c_str(), X_OK) == 0;
      if (path.starts_with('/') && runs) return path;
    }
  }
  return Error{Code::NotFound, "tool " + quote(name) + " is not on the host's PATH"};
}

// A version manager's shim picks the real program when it runs; its `which` tells which.
Result<std::string> resolve_shim(const fs::path& shim) {
  std::string manager = shim.parent_path().parent_path().filename();
  if (manager.starts_with('.')) manager.erase(0, 1);
  if (manager == "pyenv-virtualenv") manager = "pyenv";
  const fs::path beside = shim.parent_path().parent_path() / "bin" / manager;
  const std::string program = is_there(beside) ? beside.string() : SBX_TRY(find_on_path(manager));
  std::vector<std::string> env;
  for (char** entry = environ; *entry != nullptr; ++entry) env.emplace_back(*entry);
  FdPair answer = SBX_TRY(make_pipe());
  const Fd process = SBX_TRY(link::spawn_program(program, {program, "which", shim.filename()}, env,
                                                 {-1, answer.second.get(), -1}));
  answer.second.reset();
  link::reap_program(process.get(), 20);
  SBX_TRY(set_nonblocking(answer.first.get()));
  const auto text = read_all(answer.first.get(), 4096);
  if (text && text->starts_with('/')) return std::string(trim(*text));
  return Error{Code::NotFound, "tool " + quote(shim.string()) + " is a shim, and `" + manager +
                                   " which` does not know it"};
}

class ToolResolver {
 public:
  ToolResolver(std::string scratch, bool own_root)
      : scratch_(std::move(scratch)), own_root_(own_root) {}

  Status add(const Tool& tool) {
    fs::path program = tool.path.empty() ? SBX_TRY(find_on_path(tool.name)) : tool.path;
    if (program.parent_path().filename() == "shims") program = SBX_TRY(resolve_shim(program));
    // The directory is resolved apart from the name, since a virtualenv's python is a link out of
    // it.
    const fs::path directory = SBX_TRY(real_path("tool", fs::absolute(program).parent_path()));
    const fs::path real = SBX_TRY(real_path("tool", program));
    // A sandbox may have made the link, in a directory that it was given.
    if (!fs::is_regular_file(real) || ::access(real.c_str(), X_OK) != 0)
      return invalid("tool " + quote(program.string()) + " is not a program");
    if (is_there(directory.parent_path() / "pyvenv.cfg")) {
      SBX_TRY(add_virtualenv(directory.parent_path()));
      SBX_TRY(add_links_from(directory / program.filename()));
      put_on_path(directory);
      SBX_TRY(add_installation(real));
      return {};
    }
    if (SBX_TRY(add_installation(real)) && is_there(real.parent_path() / program.filename())) {
      put_on_path(real.parent_path());
    } else if (!isolation::is_system_path(directory.string())) {
      SBX_TRY(share(real, directory / program.filename()));
      put_on_path(directory);
    }
    return {};
  }

  Toolset take() { return std::move(toolset_); }

 private:
  void put_on_path(const fs::path& directory) {
    // Ahead of ~/.local/bin, a system directory would hide what the sandbox installs.
    if (!isolation::is_system_path(directory.string())) toolset_.directories.push_back(directory);
  }

  Status share(const fs::path& source, const fs::path& target) {
    if (isolation::is_system_path(target.string())) {
      if (!own_root_) return {};
      return invalid("tool " + quote(source.string()) +
                     " is part of the host's system, which a pool with a rootfs does not have");
    }
    const auto shows_it = [&](const isolation::Mount& mount) {
      return isolation::is_beneath(target.string(), mount.target);
    };
    if (std::ranges::any_of(toolset_.mounts, shows_it)) return {};
    toolset_.mounts.push_back(SBX_TRY(resolve_mount("tool", {.source = source, .target = target})));
    return {};
  }

  // Whether the program's whole prefix was shared. A home, ~/.local or ~/.cargo has a bin too, and
  // secrets beside it; from those only the program itself is taken.
  Result<bool> add_installation(const fs::path& program, const fs::path& alias = {}) {
    const fs::path prefix = program.parent_path().parent_path();
    const auto home = real_path("home", host_variable("HOME"));
    const bool personal = home && (isolation::is_beneath(*home, prefix.string()) ||
                                   prefix == fs::path(*home) / ".local");
    const bool whole = program.parent_path().filename() == "bin" && is_there(prefix / "lib") &&
                       prefix != "/" && !personal;
    SBX_TRY(whole ? share(prefix, alias.empty() ? prefix : alias) : share(program, program));
    return whole;
  }

  // Each link between a virtualenv's python and the real one has to exist inside too.
  Status add_links_from(fs::path path) {
    const fs::path real = SBX_TRY(real_path("tool", path));
    for (int hops = 0; hops < 40; ++hops) {
      const auto target = read_link(AT_FDCWD, path);
      if (!target) break;
      path = (path.parent_path() / *target).lexically_normal();
      const auto directory = real_path("tool", path.parent_path());
      // A prefix that is reached through a link appears under both names.
      if (directory && *directory == real.parent_path() && *directory != path.parent_path()) {
        SBX_TRY(add_installation(real, path.parent_path().parent_path()));
      } else if (directory && *directory != real.parent_path()) {
        SBX_TRY(share(real, path));
      }
    }
    return {};
  }

  // It is read-only, so pip must install into the home, which a virtualenv allows only with this
  // setting. Its own packages still come first.
  Status add_virtualenv(const fs::path& prefix) {
    SBX_TRY(share(prefix, prefix));
    const Fd file =
        SBX_TRY(open_at(AT_FDCWD, prefix / "pyvenv.cfg", O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
    const std::string original = SBX_TRY(read_all(file.get(), 65536));
    std::string changed = "include-system-site-packages = true\n";
    for (const std::string_view line : split(original, '\n')) {
      if (!line.starts_with("include-system-site-packages")) changed.append(line).append("\n");
    }
    const std::string copy = scratch_ + "/pyvenv-" + SBX_TRY(random_hex(8));
    SBX_TRY(write_file(AT_FDCWD, copy, changed));
    SBX_TRY(check(::chmod(copy.c_str(), 0644), "chmod", copy));
    toolset_.mounts.push_back({isolation::Mount::Kind::System, copy, prefix / "pyvenv.cfg"});
    return {};
  }

  std::string scratch_;
  bool own_root_;
  Toolset toolset_;
};

}  // namespace

Result<Toolset> resolve_tools(const std::vector<Tool>& tools, const std::string& scratch,
                              bool own_root) {
  ToolResolver resolver(scratch, own_root);
  for (const Tool& tool : tools) SBX_TRY(resolver.add(tool));
  return resolver.take();
}

}  // namespace sbx::runtime
