#include "isolation/root.hpp"

#include <arpa/inet.h>
#include <glob.h>
#include <linux/openat2.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace sbx::isolation {
namespace {

constexpr std::array kSystemDirectories{"/usr",   "/bin",   "/sbin",  "/lib",
                                        "/lib32", "/lib64", "/libx32"};

// What is taken from the host's /etc. The rest may hold secrets.
constexpr std::array kFromEtc{
    "/etc/alternatives",      // awk, cc, java and editors are links through it
    "/etc/ld.so.cache",       // finds libraries outside the default directories
    "/etc/ssl/certs",         // TLS roots; not ssl/private
    "/etc/ssl/openssl.cnf",   //
    "/etc/pki/ca-trust",      // TLS roots, on Red Hat's family
    "/etc/pki/tls/cert.pem",  //
    "/etc/os-release",        // installers choose by it
    "/etc/debian_version",    //
    "/etc/localtime",         // the time zone
    "/etc/services",          // getservbyname
    "/etc/protocols",         // getprotobyname
    "/etc/mime.types",        // web servers
    "/etc/fonts",             // plots and browsers
    "/etc/matplotlibrc",      // Debian's matplotlib does not start without it
    "/etc/manpath.config",    // man
    "/etc/python3*",          // sitecustomize is a link to it
    "/etc/java-*",            // the JDK's security policy
    "/etc/maven/m2.conf",     // Maven's launcher; not settings.xml, which holds passwords
    "/etc/maven/logging",     //
};

constexpr std::array kDevices{"/dev/null",   "/dev/zero",    "/dev/full",
                              "/dev/random", "/dev/urandom", "/dev/tty"};

constexpr const char* kExtraPrograms = "/run/statesandbox/bin";

std::vector<Entry> generated_entries(std::uint32_t address) {
  std::array<char, INET_ADDRSTRLEN> resolver{};
  const in_addr inet{htonl(address)};
  ::inet_ntop(AF_INET, &inet, resolver.data(), resolver.size());
  using enum Entry::Kind;
  return {
      {Directory, "/etc"},
      {Directory, "/proc"},
      {Directory, "/dev/pts"},
      {Directory, "/dev/shm"},
      {Directory, kExtraPrograms},
      {Link, "/dev/ptmx", "pts/ptmx"},
      {Link, "/dev/fd", "/proc/self/fd"},
      {Link, "/dev/stdin", "/proc/self/fd/0"},
      {Link, "/dev/stdout", "/proc/self/fd/1"},
      {Link, "/dev/stderr", "/proc/self/fd/2"},
      {Link, "/etc/mtab", "/proc/self/mounts"},
      {File, "/etc/passwd",
       "root:x:0:0:root:/root:/bin/sh\n"
       "agent:x:1000:1000:agent:/home/agent:/bin/bash\n"
       "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n"},
      {File, "/etc/group", "root:x:0:\nagent:x:1000:\nnogroup:x:65534:\n"},
      {File, "/etc/hostname", std::string(kHostname) + "\n"},
      {File, "/etc/hosts", "127.0.0.1 localhost " + std::string(kHostname) + "\n::1 localhost\n"},
      {File, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
      {File, "/etc/resolv.conf", "nameserver " + std::string(resolver.data()) + "\n"},
      {File, "/etc/gitconfig",
       "[user]\n\tname = agent\n\temail = agent@sandbox.invalid\n"
       "[init]\n\tdefaultBranch = main\n[safe]\n\tdirectory = *\n"},
      // Not `user = true`, which breaks every virtualenv: pip falls back to the home by itself.
      {File, "/etc/pip.conf",
       "[global]\nbreak-system-packages = true\ndisable-pip-version-check = true\n"},
  };
}

std::vector<std::string> matching(const char* pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only tilde expansion is, which is not asked for
  if (::glob(pattern, 0, nullptr, &found) == 0) {
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  ::globfree(&found);
  return paths;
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

bool exists_in(const std::string& rootfs, const std::string& path) {
  const auto root = open_at(AT_FDCWD, rootfs.empty() ? "/" : rootfs, O_PATH | O_DIRECTORY);
  return root && open_resolving(root->get(), path, O_PATH, RESOLVE_IN_ROOT);
}

}  // namespace

bool is_beneath(std::string_view path, std::string_view directory) {
  return path.starts_with(directory) &&
         (path.size() == directory.size() || directory == "/" || path[directory.size()] == '/');
}

bool is_system_path(std::string_view path) {
  return std::ranges::any_of(kSystemDirectories,
                             [&](const char* directory) { return is_beneath(path, directory); });
}

Status describe_root(const std::string& rootfs, Recipe& recipe) {
  recipe.entries = generated_entries(recipe.address);
  if (rootfs.empty()) {
    for (const char* path : kSystemDirectories) SBX_TRY(take({}, path, recipe));
    for (const char* pattern : kFromEtc) {
      for (const std::string& path : matching(pattern)) SBX_TRY(take({}, path, recipe));
    }
  } else {
    std::set<std::string> supplied{"/dev", "/proc",    "/sys",     "/run",
                                   "/tmp", "/var/tmp", kWorkspace, kHome};
    for (const Entry& entry : recipe.entries) {
      if (entry.kind != Entry::Kind::Directory) supplied.insert(entry.path);
    }
    SBX_TRY(take_around(rootfs, {}, supplied, recipe));
  }
  for (const char* path : kDevices) recipe.mounts.push_back({Mount::Kind::Device, path, path});
  // Numerical libraries size themselves from it, and some will not start without it.
  if (const char* cpus = "/sys/devices/system/cpu"; exists_in({}, cpus)) {
    recipe.mounts.push_back({Mount::Kind::System, cpus, cpus});
  }
  for (const char* python : {"/usr/local/bin/python3", "/usr/bin/python3"}) {
    if (!exists_in(rootfs, python)) continue;
    recipe.entries.push_back({Entry::Kind::Link, std::string(kExtraPrograms) + "/python", python});
    break;
  }
  return {};
}

void share_sections(Recipe& recipe, const std::vector<Mount>& further) {
  if (switched(recipe.switches, kNoReadOnly)) return;
  for (const std::string path : {"/etc", "/dev"}) {
    if (any_beneath(further, path)) continue;
    recipe.sections.push_back({path, extract_beneath(recipe.entries, &Entry::path, path),
                               extract_beneath(recipe.mounts, &Mount::target, path)});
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

std::map<std::string, std::string> base_environment() {
  const std::string home = kHome;
  return {
      {"HOME", home},
      {"USER", "agent"},
      {"LOGNAME", "agent"},
      {"LANG", "C.UTF-8"},
      {"PATH", home + "/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:" +
                   kExtraPrograms},
      {"npm_config_prefix", home + "/.local"},
  };
}

}  // namespace sbx::isolation
