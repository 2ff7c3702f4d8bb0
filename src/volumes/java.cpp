#include "volumes/java.hpp"

#include <dirent.h>

#include <algorithm>
#include <array>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "isolation/root.hpp"
#include "volumes/host_paths.hpp"

namespace sbx::volumes {
namespace {

// Each real launcher is mounted beneath this, at its own path, beside a link to its libraries.
constexpr const char* kRealLaunchers = "/run/statesandbox/java";
constexpr std::string_view kLauncher = "/bin/java";
constexpr std::array kLauncherLibraries{"/lib/libjli.so", "/lib/jli", "/lib/amd64/jli",
                                        "/lib/aarch64/jli"};

// Adds the JDK of `program`, a real path on the host, if that is its launcher.
void wrap_launcher(JavaWrapping& wrapping, isolation::Mount::Kind kind, const std::string& rootfs,
                   const std::string& program, const std::string& script) {
  if (!program.ends_with(kLauncher) ||
      std::ranges::count(wrapping.mounts, program, &isolation::Mount::source) != 0)
    return;
  const std::string on_host = program.substr(0, program.size() - kLauncher.size());
  const auto has = [&](const char* part) { return exists(on_host + part); };
  if (std::ranges::none_of(kLauncherLibraries, has)) return;

  const std::string home = on_host.substr(rootfs.size());
  const std::string twin = kRealLaunchers + home;
  wrapping.entries.push_back({isolation::Entry::Kind::Directory, twin + "/bin"});
  // Java 8 has a second part.
  for (const char* part : {"/lib", "/jre"}) {
    if (has(part))
      wrapping.entries.push_back({isolation::Entry::Kind::Link, twin + part, home + part});
  }
  wrapping.mounts.push_back({kind, program, twin + std::string(kLauncher)});
  wrapping.mounts.push_back(
      {isolation::Mount::Kind::System, script, home + std::string(kLauncher)});
}

}  // namespace

Result<std::string> write_java_script(const std::string& scratch, const std::string& shell) {
  const std::string path = scratch + "/java-" + SBX_TRY(random_hex(8));
  // With -p, bash reads no start-up file. The user's own sizes would give way to ours.
  const std::string text = "#!" + shell + (shell.ends_with("bash") ? " -p" : "") + R"(
case "$JAVA_TOOL_OPTIONS$JDK_JAVA_OPTIONS" in *RAM*) ;; *) set -- $STATESANDBOX_JAVA_OPTIONS "$@" ;; esac
exec ")" + kRealLaunchers + R"sh($(command -p readlink -f -- "$0")" "$@"
)sh";
  SBX_TRY(write_file(AT_FDCWD, path, text));
  SBX_TRY(check(::chmod(path.c_str(), 0755), "chmod", path));
  return path;
}

JavaWrapping wrap_system_java(const std::string& rootfs, const std::string& script) {
  std::vector<std::string> candidates{"/usr/local/bin/java", "/usr/bin/java"};
  // Where distributions and container images put them.
  for (const std::string place : {"/usr/lib/jvm", "/usr/lib64/jvm", "/opt/java"}) {
    const auto dir = isolation::open_in_root(rootfs, place, O_RDONLY | O_DIRECTORY);
    const auto entries = dir ? list_directory(dir->get()) : dir.error();
    if (!entries) continue;
    for (const DirectoryEntry& entry : *entries) {
      if (entry.type != DT_LNK && entry.type != DT_REG)
        candidates.push_back(place + "/" + entry.name + std::string(kLauncher));
    }
  }
  const std::string top = rootfs == "/" ? "" : rootfs;
  JavaWrapping wrapping;
  for (const std::string& candidate : candidates) {
    const auto file = isolation::open_in_root(rootfs, candidate, O_PATH);
    const auto real = file ? read_link(AT_FDCWD, path_of_fd(file->get())) : file.error();
    if (real && (rootfs.empty() ? isolation::is_system_path(*real) : real->starts_with(top)))
      wrap_launcher(wrapping, isolation::Mount::Kind::System, top, *real, script);
  }
  return wrapping;
}

JavaWrapping wrap_java_in(const std::vector<std::string>& directories, const std::string& script) {
  JavaWrapping wrapping;
  for (const std::string& directory : directories) {
    const auto real = real_path("tool", directory + "/java");
    // It may be a link to anywhere, and only the tool's own installation is mounted.
    if (real && isolation::is_beneath(*real, directory.substr(0, directory.rfind('/'))))
      wrap_launcher(wrapping, isolation::Mount::Kind::Host, {}, *real, script);
  }
  return wrapping;
}

}  // namespace sbx::volumes
