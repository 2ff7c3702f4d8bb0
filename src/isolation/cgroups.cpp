#include "isolation/cgroups.hpp"

#include <dirent.h>
#include <linux/magic.h>
#include <linux/sched.h>
#include <sys/file.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>

#include "base/text.hpp"

namespace sbx::isolation {
namespace {

constexpr std::string_view kCgroupPrefix = "statesandbox-";

bool is_cgroup2(const std::string& path) {
  struct statfs status{};
  return ::statfs(path.c_str(), &status) == 0 && status.f_type == CGROUP2_SUPER_MAGIC;
}

void enable_controllers(const std::string& cgroup) {
  // One at a time, since any of them may be refused; the caller reads back what took.
  for (const std::string& name : controllers_in(cgroup, "cgroup.controllers")) {
    (void)write_file(AT_FDCWD, cgroup + "/cgroup.subtree_control", "+" + name);
  }
}

std::vector<std::string> child_cgroups(int cgroup) {
  std::vector<std::string> names;
  if (const auto entries = list_directory(cgroup)) {
    for (const DirectoryEntry& entry : *entries) {
      if (entry.type == DT_DIR) names.push_back(entry.name);
    }
  }
  return names;
}

void remove_with_children(int cgroup, const std::string& path) {
  for (const std::string& name : child_cgroups(cgroup)) {
    ::unlinkat(cgroup, name.c_str(), AT_REMOVEDIR);
  }
  ::rmdir(path.c_str());
}

void remove_abandoned(int parent, const std::string& path) {
  for (const std::string& name : child_cgroups(parent)) {
    if (!name.starts_with(kCgroupPrefix)) continue;
    const auto root = open_at(parent, name, O_RDONLY | O_DIRECTORY);
    if (root && ::flock(root->get(), LOCK_EX | LOCK_NB) == 0) {
      remove_with_children(root->get(), path + "/" + name);
    }
  }
}

// Starting a process there also takes the right to write to a cgroup above both it and ours.
Status try_starting_in(const std::string& root) {
  const std::string path = root + "/trial";
  SBX_TRY(check(::mkdir(path.c_str(), 0755), "mkdir", path));
  const Fd cgroup = SBX_TRY(open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY));
  const pid_t child = fork_into_cgroup(cgroup.get());
  if (child == 0) ::_exit(0);
  SBX_TRY(check(child, "start a process in", root));
  ::waitpid(child, nullptr, 0);
  ::rmdir(path.c_str());
  return {};
}

}  // namespace

Result<std::string> own_cgroup() {
  const std::string lines = SBX_TRY(read_file(AT_FDCWD, "/proc/self/cgroup"));
  for (const std::string_view line : split(lines, '\n')) {
    if (!line.starts_with("0::")) continue;
    for (const char* mount : {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}) {
      if (is_cgroup2(mount)) return mount + std::string(line == "0::/" ? "" : line.substr(3));
    }
  }
  return Error{Code::Unsupported, "cgroup v2 is not mounted"};
}

std::vector<std::string> controllers_in(const std::string& cgroup, const char* file) {
  std::vector<std::string> names;
  if (const auto text = read_file(AT_FDCWD, cgroup + "/" + file)) {
    for (const std::string_view name : split(trim(*text), ' ')) {
      if (name == "memory" || name == "pids" || name == "cpu") names.emplace_back(name);
    }
  }
  return names;
}

pid_t fork_into_cgroup(int cgroup) {
  clone_args arguments{};
  arguments.flags = CLONE_INTO_CGROUP;
  arguments.exit_signal = SIGCHLD;
  arguments.cgroup = static_cast<unsigned>(cgroup);
  return static_cast<pid_t>(::syscall(SYS_clone3, &arguments, sizeof arguments));
}

Result<CgroupRoot> CgroupRoot::make(const std::string& parent, bool given,
                                    const std::string& name) {
  const Fd above = SBX_TRY(open_at(AT_FDCWD, parent, O_RDONLY | O_DIRECTORY));
  if (!is_cgroup2(parent)) return Error{Code::Unsupported, parent + " is not in cgroup v2"};
  if (given) enable_controllers(parent);
  if (controllers_in(parent, "cgroup.subtree_control").empty()) {
    return Error{Code::Unsupported, "cgroup " + parent + " hands down no controller"};
  }

  // The parent's lock keeps another runtime from sweeping a root between its mkdir and its flock.
  // Any user can take that lock, so it is not waited for long.
  bool locked = false;
  for (int tries = 0; tries < 200 && !locked; ++tries) {
    locked = ::flock(above.get(), LOCK_EX | LOCK_NB) == 0;
    if (!locked) ::usleep(5000);
  }
  if (locked) remove_abandoned(above.get(), parent);
  CgroupRoot root;
  root.path_ = parent + "/" + std::string(kCgroupPrefix) + name;
  SBX_TRY(check(::mkdir(root.path_.c_str(), 0755), "mkdir", root.path_));
  root.lock_ = SBX_TRY(open_at(AT_FDCWD, root.path_, O_RDONLY | O_DIRECTORY));
  ::flock(root.lock_.get(), LOCK_SH | LOCK_NB);
  enable_controllers(root.path_);
  if (const Status tried = try_starting_in(root.path_); !tried) {
    root.remove();
    return tried.error();
  }
  return root;
}

Result<CgroupRoot> CgroupRoot::make_in_scope(const std::string& name) {
  const std::string scope = SBX_TRY(own_cgroup());
  const std::string leaf = scope + "/launcher";
  SBX_TRY(check(::mkdir(leaf.c_str(), 0755), "mkdir", leaf));
  SBX_TRY(write_file(AT_FDCWD, leaf + "/cgroup.procs", "0"));
  return make(scope, true, name);
}

void CgroupRoot::remove() const {
  if (lock_) remove_with_children(lock_.get(), path_);
}

}  // namespace sbx::isolation
