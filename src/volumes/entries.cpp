#include "volumes/entries.hpp"

#include "base/fd.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "isolation/root.hpp"

namespace sbx::volumes {
namespace {

Status give_to(const link::Identity& user, int dir, const std::string& name) {
  if (!user.privileged) return {};
  return check(::fchownat(dir, name.c_str(), user.uid, user.gid, AT_SYMLINK_NOFOLLOW), "chown",
               name);
}

Result<Fd> enter_or_make(int dir, const std::string& name, const link::Identity& user) {
  if (::mkdirat(dir, name.c_str(), 0755) == 0) SBX_TRY(give_to(user, dir, name));
  return open_at(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW);
}

Status write_beneath(int top, std::string_view path, const isolation::Entry& entry,
                     const link::Identity& user) {
  using enum isolation::Entry::Kind;
  auto names = split(path, '/');
  const std::string name(names.back());
  if (entry.kind != Directory) names.pop_back();
  Fd dir = SBX_TRY(duplicate(top));
  for (const std::string_view step : names)
    dir = SBX_TRY(enter_or_make(dir.get(), std::string(step), user));
  if (entry.kind == Directory) return {};

  if (::unlinkat(dir.get(), name.c_str(), 0) != 0)
    ::unlinkat(dir.get(), name.c_str(), AT_REMOVEDIR);
  if (entry.kind == Link) {
    SBX_TRY(check(::symlinkat(entry.content.c_str(), dir.get(), name.c_str()), "link", name));
  } else {
    const Fd file = SBX_TRY(
        open_at(dir.get(), name, O_WRONLY | O_CREAT | O_EXCL, entry.kind == Program ? 0755 : 0644));
    SBX_TRY(write_all(file.get(), entry.content));
  }
  return give_to(user, dir.get(), name);
}

}  // namespace

Status write_entries(const std::string& top, const std::string& inside,
                     const std::vector<isolation::Entry>& entries, const link::Identity& user) {
  const Fd dir = SBX_TRY(open_at(AT_FDCWD, top, O_PATH | O_DIRECTORY));
  for (const isolation::Entry& entry : entries) {
    if (entry.path == inside || !is_beneath(entry.path, inside)) continue;
    const Status written =
        write_beneath(dir.get(), std::string_view(entry.path).substr(inside.size()), entry, user);
    if (!written) return written.error().within("write " + quote(entry.path));
  }
  return {};
}

}  // namespace sbx::volumes
