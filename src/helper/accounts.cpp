#include "helper/accounts.hpp"

#include <algorithm>
#include <array>
#include <climits>

#include "base/ids.hpp"
#include "base/text.hpp"
#include "helper/files.hpp"

namespace sbx::helper {
namespace {

constexpr std::size_t kLongestAccountFile = 4 << 20;

// Name, password, id, and then group and comment and home, or members.
using AccountRow = std::array<std::string_view, 6>;

// Empty if it is missing, or is not a plain file. The C library would load the image's own code.
std::string read_account_file(const char* path) {
  const auto file = open_file({.path = path});
  auto text = file ? read_all(file->get(), kLongestAccountFile) : file.error();
  return text ? text.take() : std::string();
}

std::optional<std::uint32_t> parse_id(std::string_view text) {
  const auto id = parse_integer<std::uint32_t>(text);
  return id && *id < IdMap::kCount ? id : std::nullopt;
}

// The first row with a usable id for which `wanted` is true.
template <class Wanted>
std::optional<AccountRow> find_row(std::string_view text, Wanted wanted) {
  const auto take = [](std::string_view& rest, char end) {
    const std::string_view piece = rest.substr(0, rest.find(end));
    rest.remove_prefix(std::min(rest.size(), piece.size() + 1));
    return piece;
  };
  while (!text.empty()) {
    std::string_view line = trim(take(text, '\n'));
    AccountRow row;
    for (std::string_view& field : row) field = take(line, ':');
    if (parse_id(row[2]) && wanted(row)) return row;
  }
  return std::nullopt;
}

Error no_account(const char* kind, std::string_view name, const char* file) {
  return {Code::System,
          std::string(kind) + " " + quote(name) + " is not in the sandbox's " + file +
              ", and is not a number below " + std::to_string(IdMap::kCount),
          EINVAL, "user"};
}

}  // namespace

std::string Account::expand(const std::string& path) const {
  return path == "~" || path.starts_with("~/") ? home + path.substr(1) : path;
}

Result<Account> find_account(const std::string& user) {
  const std::size_t colon = user.find(':');
  const std::string name = user.substr(0, colon);
  const auto number = parse_id(name);
  const std::string users = read_account_file("/etc/passwd");
  const auto own = find_row(users, [&](const AccountRow& row) {
    return number ? parse_id(row[2]) == number : row[0] == name;
  });
  if (!own && !number && name != "root") return no_account("user", name, "/etc/passwd");
  Account account{.uid = number.value_or(0)};
  if (own) {
    account = {parse_id((*own)[2]).value_or(0),
               parse_id((*own)[3]).value_or(IdMap::kNobody),
               {},
               std::string((*own)[0])};
    if ((*own)[5].starts_with('/')) account.home = (*own)[5];
  }

  const std::string groups = read_account_file("/etc/group");
  if (colon != std::string::npos && colon + 1 < user.size()) {
    const std::string group = user.substr(colon + 1);
    const auto named = find_row(groups, [&](const AccountRow& row) { return row[0] == group; });
    auto gid = parse_id(group);
    if (!gid && named) gid = parse_id((*named)[2]);
    if (!gid && group != "root") return no_account("group", group, "/etc/group");
    account.groups = {account.gid = gid.value_or(0)};
    return account;
  }
  account.groups = {account.gid};
  find_row(groups, [&](const AccountRow& row) {
    const gid_t gid = parse_id(row[2]).value_or(0);
    if (gid != account.gid && std::ranges::count(split(row[3], ','), account.name) != 0)
      account.groups.push_back(gid);
    return account.groups.size() == NGROUPS_MAX;
  });
  return account;
}

}  // namespace sbx::helper
