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

// The map shows only the namespace above, but the kernel's settings belong to the machine's root.
bool is_root_outside(const std::vector<IdRange>& users) {
  struct stat settings{};
  return std::ranges::any_of(
             users, [](const IdRange& range) { return range.inside == 0 && range.outside == 0; }) ||
         ::stat("/proc/sys/kernel", &settings) != 0 || settings.st_uid == 0;
}

}  // namespace

Result<Identity> choose_identity() {
  if (::geteuid() != 0) return ordinary_user();
  const auto users = SBX_TRY(own_ranges("uid_map"));
  const uid_t spare = spare_id(users);
  const bool others = spare == kSandboxUid && has_ids(users, kFirstImageId, kOtherIds) &&
                      has_ids(SBX_TRY(own_ranges("gid_map")), kFirstImageId, kOtherIds);
  const uid_t first = others ? kFirstImageId : 0;
  // To the machine this root is an ordinary user, who may not id-map its file systems. So, as for
  // any other, sandboxes are that user, or they could write to none of its directories.
  if (!is_root_outside(users))
    return spare == 0 ? Identity{false, 0, ::getegid()}
                      : Identity{true, 0, 0, first, first, false, spare};
  if (spare != 0) return Identity{true, spare, spare, first, first, has_ids(users, 0, UINT32_MAX)};
  return Error{
      Code::Unsupported,
      "this user namespace maps only root, and a sandbox never runs as root: map more ids, "
      "or run as an ordinary user"};
}

}  // namespace sbx::link
