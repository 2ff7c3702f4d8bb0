#include "volumes/packages.hpp"

#include <openssl/md5.h>

#include <array>
#include <cstring>
#include <set>

#include "base/fd.hpp"
#include "base/sha256.hpp"
#include "base/text.hpp"
#include "volumes/host_paths.hpp"
#include "volumes/host_programs.hpp"

namespace sbx::volumes {
namespace {

constexpr const char* kDpkgStatus = "/var/lib/dpkg/status";
constexpr const char* kDpkgInfo = "/var/lib/dpkg/info/";

void add_packaged(PackagedPaths& found, std::string_view path, std::string_view digest = {}) {
  if (!path.starts_with("/etc/")) return;
  std::string& known = found.digests[std::string(path)];
  if (!digest.empty()) known = digest;
  add_packaged(found, path.substr(0, path.rfind('/')));
}

// A file that is missing, or that this user may not read, vouches for nothing.
std::string text_or_nothing(const std::string& path) {
  auto text = read_file(AT_FDCWD, path);
  return text ? text.take() : std::string();
}

// The lines that hold `marker`, which may begin with the previous line's end. Few do, of many.
std::vector<std::string_view> lines_with(std::string_view text, std::string_view marker) {
  std::vector<std::string_view> lines;
  while (const void* found = ::memmem(text.data(), text.size(), marker.data(), marker.size())) {
    const auto at = static_cast<std::size_t>(static_cast<const char*>(found) - text.data());
    const std::size_t start = text.rfind('\n', at + 1) + 1;
    const std::size_t end = std::min(text.find('\n', at + 1), text.size());
    lines.push_back(text.substr(start, end - start));
    text.remove_prefix(end);
  }
  return lines;
}

// ucf records the files that a package's scripts write. A package that asks questions may have
// written the administrator's answers into them, as GRUB does the kernel's command line.
void add_ucf_files(PackagedPaths& found, const std::set<std::string>& asking) {
  const std::string registry = text_or_nothing("/var/lib/ucf/registry");
  std::map<std::string_view, std::string> packages;
  for (const std::string_view line : split(registry, '\n')) {
    if (const auto columns = split(line, '\t'); columns.size() == 2)
      packages[trim(columns[1])] = trim(columns[0].substr(0, columns[0].find(':')));
  }
  const std::string digests = text_or_nothing("/var/lib/ucf/hashfile");
  for (const std::string_view line : split(digests, '\n')) {
    const auto columns = split(line, ' ');
    const auto package = columns.size() == 2 ? packages.find(columns[1]) : packages.end();
    if (package != packages.end() && !asking.contains(package->second))
      add_packaged(found, columns[1], columns[0]);
  }
}

Result<PackagedPaths> read_dpkg() {
  PackagedPaths found{.manager = "dpkg"};
  const Fd info = SBX_TRY(open_at(AT_FDCWD, kDpkgInfo, O_RDONLY | O_DIRECTORY));
  const auto files = SBX_TRY(list_directory(info.get()));
  std::set<std::string> asking;
  for (const DirectoryEntry& file : files) {
    const std::string package = file.name.substr(0, file.name.rfind('.'));
    // Less its architecture, as in "libpaper1:amd64".
    if (file.name.ends_with(".templates")) asking.insert(package.substr(0, package.find(':')));
    if (!file.name.ends_with(".list")) continue;
    const std::string list = text_or_nothing(kDpkgInfo + file.name);
    const auto paths = lines_with(list, "\n/etc/");
    if (paths.empty()) continue;
    for (const std::string_view path : paths) add_packaged(found, path);
    // Lines of "DIGEST  etc/name", for the files that are not declared as configuration.
    const std::string sums = text_or_nothing(kDpkgInfo + package + ".md5sums");
    for (const std::string_view line : lines_with(sums, "  etc/")) {
      const std::size_t gap = line.find("  ");
      add_packaged(found, "/" + std::string(line.substr(gap + 2)), line.substr(0, gap));
    }
  }
  // Lines of " /etc/name DIGEST", for those that are.
  const std::string status = SBX_TRY(read_file(AT_FDCWD, kDpkgStatus));
  for (const std::string_view line : lines_with(status, "\n /etc/")) {
    const auto columns = split(line, ' ');
    if (columns.size() >= 2 && columns[1].size() == std::size_t{2} * MD5_DIGEST_LENGTH)
      add_packaged(found, columns[0], columns[1]);
  }
  add_ucf_files(found, asking);
  return found;
}

// Its database has had three formats, so rpm itself reads it.
Result<PackagedPaths> read_rpm(const std::string& program) {
  const std::string listing =
      SBX_TRY(output_of_program({program, "--query", "--all", "--nodigest", "--nosignature",
                                 "--queryformat", R"([%{FILEDIGESTS}\t%{FILENAMES}\n])"}));
  PackagedPaths found;
  for (const std::string_view line : lines_with(listing, "\t/etc/")) {
    const std::size_t tab = line.find('\t');
    add_packaged(found, line.substr(tab + 1), line.substr(0, tab));
    found.manager = "rpm";
  }
  return found;
}

}  // namespace

Result<PackagedPaths> read_packaged_paths() {
  // Either tool may be installed on the other's system, with an empty database.
  PackagedPaths found =
      exists(kDpkgInfo) && exists(kDpkgStatus) ? SBX_TRY(read_dpkg()) : PackagedPaths();
  if (!found.digests.empty()) return found;
  const std::string rpm = find_program("/usr/bin:/bin", "rpm");
  return rpm.empty() ? PackagedPaths() : read_rpm(rpm);
}

std::vector<std::string> package_databases() {
  return {kDpkgStatus, "/var/lib/rpm/rpmdb.sqlite", "/var/lib/rpm/Packages",
          "/var/lib/rpm/Packages.db"};
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
bool has_digest(std::string_view content, std::string_view digest) {
  if (digest.size() == 2 * Digest::kSize) return sha256(content).hex() == digest;
  // Not EVP, for the reasons that sha256 has.
  std::array<char, MD5_DIGEST_LENGTH> md5{};
  MD5(reinterpret_cast<const unsigned char*>(content.data()), content.size(),
      reinterpret_cast<unsigned char*>(md5.data()));
  return to_hex({md5.data(), md5.size()}) == digest;
}
#pragma GCC diagnostic pop

}  // namespace sbx::volumes
