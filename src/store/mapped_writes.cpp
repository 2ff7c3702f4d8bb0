#include "store/mapped_writes.hpp"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/statfs.h>

#include <array>

#include "base/fd.hpp"

namespace sbx::store {

bool hides_mapped_writes(unsigned long file_system) {
  return file_system == TMPFS_MAGIC || file_system == RAMFS_MAGIC || file_system == HUGETLBFS_MAGIC;
}

bool shows_mapped_writes(const std::string& directory) {
  struct statfs system{};
  if (::statfs(directory.c_str(), &system) < 0) return false;
  if (system.f_type != OVERLAYFS_SUPER_MAGIC) return !hides_mapped_writes(system.f_type);

  const std::string path = directory + "/mapping-trial";
  const auto file = open_at(AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL, 0600);
  ::unlink(path.c_str());
  if (!file || !write_all(file->get(), "x")) return false;
  // Populating reads the page first, as the writer whom the times would miss does.
  void* page =
      ::mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file->get(), 0);
  if (page == MAP_FAILED) return false;
  const std::array<timespec, 2> long_ago{{{1, 0}, {1, 0}}};
  // The kernel makes the write, so that a full disk gives an error and not SIGBUS.
  const bool wrote =
      ::futimens(file->get(), long_ago.data()) == 0 && ::getrandom(page, 1, GRND_NONBLOCK) == 1;
  ::munmap(page, 1);
  const auto status = stat_of(file->get());
  return wrote && status && status->st_mtim.tv_sec != 1;
}

}  // namespace sbx::store
