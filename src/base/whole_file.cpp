#include "base/whole_file.hpp"

#include <cstdio>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace sbx {

Status replace_entry(int dir, const std::string& name,
                     const std::function<Status(const std::string&)>& make) {
  const std::string passing = ".sbx-" + SBX_TRY(random_hex(8));
  Status done = make(passing);
  if (done) done = check(::renameat(dir, passing.c_str(), dir, name.c_str()), "write", name);
  if (!done) ::unlinkat(dir, passing.c_str(), 0);
  return done;
}

Status write_whole_file(int dir, const std::string& name, mode_t mode,
                        const std::function<Status(int)>& write) {
  const auto file = open_at(dir, ".", O_WRONLY | O_TMPFILE, mode);
  if (!file) {
    return replace_entry(dir, name, [&](const std::string& passing) -> Status {
      return write(SBX_TRY(open_at(dir, passing, O_WRONLY | O_CREAT | O_EXCL, mode)).get());
    });
  }
  SBX_TRY(write(file->get()));
  const std::string source = path_of_fd(file->get());
  const auto link_as = [&](const std::string& target) {
    return check(::linkat(AT_FDCWD, source.c_str(), dir, target.c_str(), AT_SYMLINK_FOLLOW),
                 "write", name);
  };
  Status linked = link_as(name);
  if (linked || linked.error().number != EEXIST) return linked;
  return replace_entry(dir, name, link_as);
}

Status move_without_replacing(const std::string& from, const std::string& to) {
  if (::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return {};
  if (errno != EINVAL) return system_error("move into", to);
  struct stat there{};
  if (::lstat(to.c_str(), &there) == 0) return system_error("move into", to, EEXIST);
  if (::rename(from.c_str(), to.c_str()) == 0) return {};
  return system_error("move into", to, errno == ENOTEMPTY ? EEXIST : errno);
}

}  // namespace sbx
