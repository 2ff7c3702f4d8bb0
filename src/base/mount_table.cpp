#include "base/mount_table.hpp"

#include <algorithm>

#include "base/fd.hpp"
#include "base/text.hpp"

namespace sbx {

Result<std::vector<MountRow>> read_mount_table() {
  const std::string text = SBX_TRY(read_file(AT_FDCWD, "/proc/self/mountinfo"));
  std::vector<MountRow> rows;
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = split(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 6 || fields.end() - dash < 2) continue;
    rows.push_back({parse_integer<std::uint64_t>(fields[0]).value_or(0), std::string(fields[4]),
                    std::string(dash[1])});
  }
  return rows;
}

Result<std::string> file_system_of(const std::string& path) {
  const Fd file = SBX_TRY(open_at(AT_FDCWD, path, O_PATH | O_DIRECTORY));
  const std::string facts =
      SBX_TRY(read_file(AT_FDCWD, "/proc/self/fdinfo/" + std::to_string(file.get())));
  const auto mounts = SBX_TRY(read_mount_table());
  const auto found = std::ranges::find(mounts, number_after(facts, "mnt_id:"), &MountRow::id);
  return found == mounts.end() ? std::string() : found->type;
}

}  // namespace sbx
