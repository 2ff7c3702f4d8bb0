#include "link/identity.hpp"

#include <pwd.h>

#include <algorithm>
#include <array>

#include "base/fd.hpp"
#include "base/ids.hpp"
#include "base/text.hpp"

namespace sbx::link {
namespace {

// In a range that neither distributions, systemd nor subordinate-id tools hand out.
constexpr uid_t kSandboxUid = 0x70005342;
constexpr uid_t kFirstImageId = 0x70010001;
constexpr std::uint64_t kOtherIds = IdMap::kCount - 1;

struct IdRange {
  std::uint64_t inside, outside, count;
};

Result<std::vector<IdRange>> own_ranges(const std::string& map) {
  const auto text = read_file(AT_FDCWD, "/proc/self/" + map);
  if (!text) return system_error("create user namespace", map, text.error().number);
  std::vector<IdRange> ranges;
  for (const std::string_view line : split(*text, '\n')) {
    const auto fields = split(line, ' ');
    const auto field = [&](std::size_t n) {
      return parse_integer<std::uint64_t>(fields.at(n)).value_or(0);
    };
    ranges.push_back({field(0), field(1), field(2)});
  }
  return ranges;
}

bool has_ids(const std::vector<IdRange>& ranges, std::uint64_t first, std::uint64_t count) {
  return std::ranges::any_of(ranges, [&](const IdRange& range) {
    return range.inside <= first && first + count <= range.inside + range.count;
  });
}

// From lines of "user:first:count". 0 if the user has no range that is large enough.
unsigned first_subordinate_id(const char* file, uid_t uid) {
  const auto text = read_file(AT_FDCWD, file);
  if (!text || text->empty()) return 0;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  const DelayForks delay;  // the name service takes locks
  ::getpwuid_r(uid, &entry, strings.data(), strings.size(), &found);
  for (const std::string_view line : split(*text, '\n')) {
    const auto fields = split(trim(line), ':');
    if (fields.size() != 3 || parse_integer<std::uint64_t>(fields[2]) < kOtherIds) continue;
    if (fields[0] == std::to_string(uid) || (found != nullptr && fields[0] == found->pw_name))
      return parse_integer<unsigned>(fields[1]).value_or(0);
  }
  return 0;
}

Identity ordinary_user() {
  Identity own{false, ::geteuid(), ::getegid()};
  own.first_gid = first_subordinate_id("/etc/subgid", own.uid);
  if (own.first_gid != 0) own.first_uid = first_subordinate_id("/etc/subuid", own.uid);
  return own;
}

// An id that root does not use itself; 0 if its user namespace has no other.
uid_t spare_id(const std::vector<IdRange>& users) {
  if (has_ids(users, kSandboxUid, 1)) return kSandboxUid;
  // In a container with few ids, the highest below nobody's.
  uid_t chosen = 0;
  for (const IdRange& range : users) {
    const std::uint64_t last = range.inside + range.count - 1;
    if (range.inside <= 65533)
      chosen = std::max(chosen, static_cast<uid_t>(std::min<std::uint64_t>(last, 65533)));
  }
  return chosen;
}

// Whatever its id is called here. A map shows only the namespace above, but only the machine's root
// may change this setting, even with no capability.
bool is_machines_root() {
  if (::faccessat(AT_FDCWD, "/proc/sys/kernel/core_pattern", W_OK, AT_EACCESS) == 0) return true;
  if (errno == EACCES) return false;
  // The setting is hidden, or read-only. That root also owns /proc.
  struct stat proc{};
  return ::stat("/proc", &proc) != 0 || proc.st_uid == ::geteuid();
}

// To the machine, any other root is an ordinary user.
bool is_root_outside(const std::vector<IdRange>& users) {
  const auto keeps_root = [](const IdRange& range) {
    return range.inside == 0 && range.outside == 0;
  };
  return std::ranges::any_of(users, keeps_root) || is_machines_root();
}

Error never_root() {
  return {
      Code::Unsupported,
      "this process is the machine's root, in a user namespace that gives it no other id, and a "
      "sandbox never runs as root: be uid 0 with more ids mapped, or run as an ordinary user"};
}

}  // namespace

Result<Identity> choose_identity(bool separate) {
  if (::geteuid() != 0)
    return is_machines_root() ? Result<Identity>(never_root()) : ordinary_user();
  const auto users = SBX_TRY(own_ranges("uid_map"));
  const uid_t spare = spare_id(users);
  const bool others = spare == kSandboxUid && has_ids(users, kFirstImageId, kOtherIds) &&
                      has_ids(SBX_TRY(own_ranges("gid_map")), kFirstImageId, kOtherIds);
  const uid_t first = others ? kFirstImageId : 0;
  if (is_root_outside(users)) {
    if (spare == 0) return never_root();
    return Identity{true, spare, spare, first, first, has_ids(users, 0, UINT32_MAX)};
  }
  if (spare == 0) return Identity{false, 0, ::getegid()};
  // It may not id-map the machine's file systems, so a sandbox of another id could write to none of
  // its directories.
  const uid_t chosen = separate ? spare : 0;
  return Identity{true, chosen, chosen, first, first, false, separate ? 0 : spare};
}

}  // namespace sbx::link
