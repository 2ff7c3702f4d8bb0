#include "volumes/host_etc.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/fd.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "isolation/root.hpp"
#include "volumes/host_paths.hpp"
#include "volumes/own_files.hpp"
#include "volumes/packages.hpp"

namespace sbx::volumes {
namespace {

using isolation::Entry;

constexpr std::size_t kLargestEtcFile = 4 << 20;
constexpr std::size_t kLargestEtc = 32 << 20;

// The system's own tools write these, so no package has their digests.
constexpr std::array kWrittenByTools{
    "/etc/ld.so.cache",  // finds libraries outside the default directories
    "/etc/localtime",
    "/etc/ssl/certs/java/cacerts",  // the trusted certificates, in Java's format
    "/etc/pki/ca-trust/extracted/java/cacerts",
};

// Of the files here only the certificates are taken, since a private key may lie beside them.
constexpr std::array kTrustStores{
    "/etc/ssl/certs",                  // Debian's and SUSE's
    "/etc/ssl/ca-bundle.pem",          // SUSE's
    "/etc/pki/ca-trust",               // Red Hat's
    "/etc/pki/tls/certs",              //
    "/etc/pki/tls/cert.pem",           //
    "/etc/ca-certificates/extracted",  // Arch's
    "/etc/ssl/cert.pem",               // Arch's and Alpine's
};

// Without a package database nothing can be checked, and these patterns are taken as they are.
constexpr std::array kUnchecked{"/etc/ssl/openssl.cnf", "/etc/os-release",    "/etc/services",
                                "/etc/protocols",       "/etc/mime.types",    "/etc/fonts",
                                "/etc/python3*",        "/etc/matplotlibrc",  "/etc/manpath.config",
                                "/etc/man_db.conf",     "/etc/java-*",        "/etc/maven/m2.conf",
                                "/etc/maven/logging",   "/etc/debian_version"};

constexpr const char* kAlternatives = "/etc/alternatives";  // awk, cc and java are links through it

// Whether `path` is one that a pattern matches, or lies in one.
bool is_within(const auto& patterns, const std::string& path) {
  return std::ranges::any_of(patterns, [&](const char* pattern) {
    return ::fnmatch(pattern, path.c_str(), FNM_PATHNAME | FNM_LEADING_DIR) == 0;
  });
}

// The same, or a directory on the way to one.
bool is_around(const auto& patterns, const std::string& path) {
  return is_within(patterns, path) || std::ranges::any_of(patterns, [&](const char* pattern) {
           return is_beneath(pattern, path);
         });
}

std::string certificates_in(std::string_view text) {
  std::string certificates;
  bool inside = false;
  for (std::string_view line : split(text, '\n')) {
    line = trim(line);
    if (line.starts_with("-----BEGIN ")) inside = line.ends_with(" CERTIFICATE-----");
    if (inside) certificates.append(line).append("\n");
    if (line.starts_with("-----END ")) inside = false;
  }
  return certificates;
}

// As in "20-curl.ini" for "curl.ini": such a link turns a package's file on, and says no more.
bool repeats_its_target(std::string_view path, std::string_view target) {
  const auto name_of = [](std::string_view whole) {
    whole.remove_prefix(whole.rfind('/') + 1);
    return whole.size() > 3 && whole.find_first_not_of("0123456789") == 2 && whole[2] == '-'
               ? whole.substr(3)
               : whole;
  };
  return name_of(path) == name_of(target);
}

// Nothing unless it is a regular file that any user may read.
std::optional<Entry> read_public_file(const std::string& path) {
  const auto file = open_at(AT_FDCWD, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  const auto status = file ? stat_of(file->get()) : file.error();
  if (!status || !S_ISREG(status->st_mode) || (status->st_mode & S_IROTH) == 0) return std::nullopt;
  auto content = read_all(file->get(), kLargestEtcFile + 1);
  if (!content || content->size() > kLargestEtcFile) return std::nullopt;
  const bool runs = (status->st_mode & S_IXOTH) != 0;
  return Entry{runs ? Entry::Kind::Program : Entry::Kind::File, path, content.take()};
}

// Where a package manager leaves its own version of a file that the administrator has changed.
std::optional<std::string> find_original(const std::string& path, const std::string& digest) {
  std::string flat = path;
  std::ranges::replace(flat, '/', ':');
  for (const std::string& copy :
       {path + ".dpkg-dist", path + ".rpmnew", "/var/lib/ucf/cache/" + flat}) {
    auto file = read_public_file(copy);
    if (file && has_digest(file->content, digest)) return std::move(file->content);
  }
  return std::nullopt;
}

class EtcReader {
 public:
  EtcReader(PackagedPaths packaged, const std::vector<Entry>& own)
      : packaged_(std::move(packaged)) {
    for (const Entry& entry : own) {
      if (entry.kind != Entry::Kind::Directory) own_.insert(entry.path);
    }
  }

  Result<HostEtc> read() {
    etc_.manager = packaged_.manager;
    SBX_TRY(read_directory("/etc"));
    // Last, since a link is shown only if what it leads to is.
    for (Entry& link : links_) {
      if (leads_somewhere(link.path)) etc_.entries.push_back(std::move(link));
    }
    return std::move(etc_);
  }

 private:
  [[nodiscard]] bool is_unchecked(const std::string& path) const {
    return packaged_.manager.empty() && is_within(kUnchecked, path);
  }

  Status read_directory(const std::string& path) {
    const Fd dir = SBX_TRY(open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY));
    const auto entries = SBX_TRY(list_directory(dir.get()));
    for (const DirectoryEntry& entry : entries) {
      const std::string child = path + "/" + entry.name;
      struct stat status{};
      if (own_.contains(child) ||
          ::fstatat(dir.get(), entry.name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) {
        continue;
      }
      if (S_ISDIR(status.st_mode)) SBX_TRY(consider_directory(child, status.st_mode));
      if (S_ISREG(status.st_mode)) consider_file(child);
      if (S_ISLNK(status.st_mode)) consider_link(child);
    }
    return {};
  }

  Status consider_directory(const std::string& path, mode_t mode) {
    if ((mode & (S_IROTH | S_IXOTH)) != (S_IROTH | S_IXOTH)) return {};
    const bool packaged = packaged_.digests.contains(path);
    if (!packaged && path != kAlternatives && !is_around(kTrustStores, path) &&
        !(packaged_.manager.empty() && is_around(kUnchecked, path))) {
      return {};
    }
    const std::size_t before = etc_.entries.size() + links_.size();
    add({Entry::Kind::Directory, path});
    Status read = read_directory(path);
    // A package may be being removed.
    if (!read && read.error().number != ENOENT && read.error().number != EACCES) return read;
    // Its name alone would be the administrator's.
    if (!packaged && etc_.entries.size() + links_.size() == before + 1) etc_.entries.pop_back();
    return {};
  }

  void consider_file(const std::string& path) {
    const auto packaged = packaged_.digests.find(path);
    const bool has_original = packaged != packaged_.digests.end() && !packaged->second.empty();
    const bool as_it_is = is_within(kWrittenByTools, path) || is_unchecked(path);
    const bool trusted = is_within(kTrustStores, path);
    auto file = has_original || as_it_is || trusted ? read_public_file(path) : std::nullopt;
    if (!file) return;
    if (as_it_is || (has_original && has_digest(file->content, packaged->second)))
      return add(std::move(*file));

    std::optional<std::string> content;
    if (trusted) {
      content = certificates_in(file->content);
    } else {
      etc_.withheld.push_back(path);
      content = find_original(path, packaged->second);
      if (!content) content = stand_in_for(path);
    }
    if (content && !content->empty()) add({file->kind, path, std::move(*content)});
  }

  void consider_link(const std::string& path) {
    auto target = read_link(AT_FDCWD, path);
    if (target && (packaged_.digests.contains(path) || repeats_its_target(path, *target) ||
                   is_beneath(path, kAlternatives) || is_within(kTrustStores, path) ||
                   is_within(kWrittenByTools, path) || is_unchecked(path))) {
      links_.push_back({Entry::Kind::Link, path, target.take()});
    }
  }

  [[nodiscard]] bool leads_somewhere(const std::string& link) const {
    // An alternative may lead to what only a claim mounts, such as a JDK in /opt.
    if (is_beneath(link, kAlternatives)) return exists(link);
    // The kernel resolves it in a fifth of the calls that realpath makes.
    const auto file = open_at(AT_FDCWD, link, O_PATH);
    const auto real = file ? read_link(AT_FDCWD, path_of_fd(file->get())) : file.error();
    return real && (isolation::is_system_path(*real) || isolation::is_package_data(*real) ||
                    shown_.contains(*real) || own_.contains(*real));
  }

  void add(Entry entry) {
    if (size_ + entry.content.size() > kLargestEtc) return etc_.withheld.push_back(entry.path);
    size_ += entry.content.size();
    shown_.insert(entry.path);
    etc_.entries.push_back(std::move(entry));
  }

  const PackagedPaths packaged_;
  std::set<std::string> own_;
  std::set<std::string> shown_;
  std::vector<Entry> links_;
  std::size_t size_ = 0;
  HostEtc etc_;
};

}  // namespace

Result<HostEtc> read_host_etc(const std::vector<Entry>& own) {
  HostEtc etc = SBX_TRY(EtcReader(SBX_TRY(read_packaged_paths()), own).read());
  std::ranges::sort(etc.withheld);
  return etc;
}

std::string host_etc_version() {
  std::vector<std::string> paths = package_databases();
  // A directory changes when one of its files is replaced.
  paths.insert(paths.end(),
               {"/etc", kAlternatives, "/etc/ssl/certs", "/etc/ssl/certs/ca-certificates.crt",
                "/etc/pki/ca-trust/extracted/pem"});
  std::string version;
  for (const std::string& path : paths) {
    struct stat status{};
    ::stat(path.c_str(), &status);
    version +=
        std::to_string(status.st_ctim.tv_sec) + "." + std::to_string(status.st_ctim.tv_nsec) + " ";
  }
  return version;
}

}  // namespace sbx::volumes
