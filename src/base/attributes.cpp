#include "base/attributes.hpp"

#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include <cstring>

#include "base/text.hpp"

namespace sbx {
namespace {

bool is_acl(std::string_view name) {
  return name == "system.posix_acl_access" || name == "system.posix_acl_default";
}

// A malformed list stays malformed, for the kernel to refuse.
template <class Map>
void map_acl_ids(std::string& list, Map map) {
  posix_acl_xattr_entry entry{};
  for (std::size_t at = sizeof(posix_acl_xattr_header); at + sizeof entry <= list.size();
       at += sizeof entry) {
    std::memcpy(&entry, &list[at], sizeof entry);
    if (entry.e_tag == ACL_USER || entry.e_tag == ACL_GROUP) entry.e_id = map(entry.e_id);
    std::memcpy(&list[at], &entry, sizeof entry);
  }
}

}  // namespace

bool is_kept_attribute(std::string_view name) {
  return is_acl(name) || (name.starts_with("user.") && !name.starts_with("user.overlay.") &&
                          name.find('\0') == std::string_view::npos);
}

Result<Attributes> read_attributes(int fd, const IdMap& ids) {
  Attributes found;
  const ssize_t needed = ::flistxattr(fd, nullptr, 0);
  if (needed == 0 || (needed < 0 && errno == ENOTSUP)) return found;
  std::string names(XATTR_LIST_MAX, '\0');
  const ssize_t listed = ::flistxattr(fd, names.data(), names.size());
  SBX_TRY(check(listed, "list attributes"));
  names.resize(static_cast<std::size_t>(listed));
  for (const std::string_view each : split(names, '\0')) {
    if (!is_kept_attribute(each)) continue;
    const std::string name(each);
    std::string value(XATTR_SIZE_MAX, '\0');
    const ssize_t size = ::fgetxattr(fd, name.c_str(), value.data(), value.size());
    if (size < 0 && errno == ENODATA) continue;
    if (const int number = errno; size < 0)
      return system_error("read attribute", quote(name), number);
    std::string& kept = found[name] = value.substr(0, static_cast<std::size_t>(size));
    if (is_acl(name)) map_acl_ids(kept, [&](uid_t id) { return ids.inside(id); });
  }
  return found;
}

Status write_attributes(int fd, const Attributes& attributes, const IdMap& ids) {
  for (auto [name, value] : attributes) {
    if (!is_kept_attribute(name)) continue;
    if (is_acl(name)) map_acl_ids(value, [&](uid_t id) { return ids.outside(id); });
    if (::fsetxattr(fd, name.c_str(), value.data(), value.size(), 0) == 0) continue;
    const int number = errno;
    return system_error("set attribute", quote(name), number);
  }
  return {};
}

}  // namespace sbx
