#include "volumes/java.hpp"

#include <dirent.h>

#include <algorithm>
#include <array>

#include "base/fd.hpp"
#include "base/sha256.hpp"
#include "base/text.hpp"
#include "isolation/root.hpp"
#include "volumes/host_paths.hpp"
#include "volumes/mount_plan.hpp"

namespace sbx::volumes {
namespace {

// Each real launcher is mounted beneath this, beside a link to its libraries. No user's mount can
// cover /sys.
constexpr const char* kRealLaunchers = "/sys/.java";
constexpr const char* kLauncher = "/bin/java";
constexpr std::array kLauncherLibraries{"/lib/libjli.so", "/lib/jli", "/lib/amd64/jli",
                                        "/lib/aarch64/jli"};

// Empty unless it is named as a launcher is.
std::string jdk_of(const std::string& program) {
  return program.ends_with(kLauncher) ? program.substr(0, program.rfind(kLauncher)) : "";
}

}  // namespace

Status JavaWrapper::add_system(const std::string& rootfs) {
  std::vector<std::string> candidates{"/usr/local/bin/java", "/usr/bin/java"};
  // Where distributions and container images put them.
  for (const std::string place : {"/usr/lib/jvm", "/usr/lib64/jvm", "/opt/java"}) {
    const auto dir = isolation::open_in_root(rootfs, place, O_RDONLY | O_DIRECTORY);
    const auto entries = dir ? list_directory(dir->get()) : dir.error();
    if (!entries) continue;
    for (const DirectoryEntry& entry : *entries) {
      if (entry.type != DT_LNK && entry.type != DT_REG)
        candidates.push_back(place + "/" + entry.name + kLauncher);
    }
  }
  const std::string top = rootfs == "/" ? "" : rootfs;
  for (const std::string& candidate : candidates) {
    const auto file = isolation::open_in_root(rootfs, candidate, O_PATH);
    const auto real = file ? read_link(AT_FDCWD, path_of_fd(file->get())) : file.error();
    const std::string jdk = real ? jdk_of(*real) : "";
    if (rootfs.empty() ? isolation::is_system_path(jdk) : jdk.starts_with(top + "/"))
      SBX_TRY(add(isolation::Mount::Kind::System, jdk, jdk.substr(top.size())));
  }
  return {};
}

Status JavaWrapper::add_tool(const std::string& program) {
  const std::string jdk = jdk_of(program);
  return jdk.empty() ? Status() : add(isolation::Mount::Kind::Host, jdk, jdk);
}

Status JavaWrapper::add_mounted(const isolation::Mount& mount,
                                const std::vector<isolation::Mount>& all) {
  // In a writable one the sandbox must find the host's own file.
  if (mount.writable || !exists(mount.source + kLauncher)) return {};
  for (const isolation::Mount& other : all) {
    if (other.target == mount.target + "/bin" || other.target == mount.target + kLauncher)
      return {};
  }
  const auto real = real_path("java", mount.source + kLauncher);
  return real && jdk_of(*real) == mount.source ? add(mount.kind, mount.source, mount.target)
                                               : Status();
}

void JavaWrapper::apply(std::vector<isolation::Entry>& entries,
                        std::vector<isolation::Mount>& mounts) const {
  entries.insert(entries.end(), entries_.begin(), entries_.end());
  mounts.insert(mounts.end(), mounts_.begin(), mounts_.end());
}

Status JavaWrapper::add(isolation::Mount::Kind kind, const std::string& on_host,
                        const std::string& inside) {
  const auto has = [&](const char* part) { return exists(on_host + part); };
  if (is_covered(mounts_, inside + kLauncher) || std::ranges::none_of(kLauncherLibraries, has))
    return {};
  // Named by a digest, since the path may hold what a shell would read as code.
  const std::string twin = std::string(kRealLaunchers) + "/" + sha256(inside).hex().substr(0, 16);
  entries_.push_back({isolation::Entry::Kind::Directory, twin + "/bin"});
  // Java 8 has a second part.
  for (const char* part : {"/lib", "/jre"}) {
    if (has(part)) entries_.push_back({isolation::Entry::Kind::Link, twin + part, inside + part});
  }
  mounts_.push_back({kind, on_host + kLauncher, twin + kLauncher});
  const std::string script = SBX_TRY(script_for(twin + kLauncher));
  mounts_.push_back({isolation::Mount::Kind::System, script, inside + kLauncher});
  return {};
}

Result<std::string> JavaWrapper::script_for(const std::string& launcher) const {
  // With -p, bash reads no start-up file. The user's own sizes would give way to ours.
  const std::string text = "#!" + shell_ + (shell_.ends_with("bash") ? " -p" : "") + R"(
case "$JAVA_TOOL_OPTIONS$JDK_JAVA_OPTIONS" in *RAM*) ;; *) set -- $STATESANDBOX_JAVA_OPTIONS "$@" ;; esac
exec )" + launcher + " \"$@\"\n";
  const std::string path = scratch_ + "/java-" + sha256(text).hex();
  if (exists(path)) return path;
  // Another thread may be writing the same. The first to finish keeps the name.
  const std::string draft = path + "-" + SBX_TRY(random_hex(8));
  SBX_TRY(write_file(AT_FDCWD, draft, text));
  SBX_TRY(check(::chmod(draft.c_str(), 0755), "chmod", draft));
  if (::link(draft.c_str(), path.c_str()) != 0 && errno != EEXIST)
    return system_error("link", path);
  ::unlink(draft.c_str());
  return path;
}

}  // namespace sbx::volumes
