#include "helper/id_maps.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/text.hpp"
#include "helper/helper.hpp"

namespace sbx::helper {
namespace {

Status write_map(const std::string& process, const char* file, const std::string& text) {
  const Status written = write_file(AT_FDCWD, "/proc/" + process + "/" + file, text);
  if (!written) return system_error("create user namespace", file, written.error().number);
  return {};
}

std::size_t ranges_in(const char* own_map) {
  const auto text = read_file(AT_FDCWD, std::string("/proc/self/") + own_map);
  return text ? split(*text, '\n').size() : 0;
}

// In a child that is still outside the namespace, once the other end of `ready` has closed.
[[noreturn]] void run_id_mapper(const char* program, int ready, unsigned own,
                                const std::string& first) {
  close_others({ready});
  (void)read_all(ready);
  std::vector<std::string> argv{program,
                                std::to_string(::getppid()),
                                std::to_string(isolation::kAgentId),
                                std::to_string(own),
                                "1",
                                std::to_string(kFirstSubordinateId),
                                first,
                                std::to_string(IdMap::kCount - 1)};
  const std::vector<char*> words = c_strings(argv);
  for (const std::string directory : {"/usr/bin/", "/usr/local/bin/", "/run/wrappers/bin/"})
    ::execve((directory + program).c_str(), words.data(), &words.back());
  ::_exit(127);
}

}  // namespace

std::string id_range(unsigned inside, unsigned outside, unsigned count) {
  return std::to_string(inside) + " " + std::to_string(outside) + " " + std::to_string(count) +
         "\n";
}

std::string id_ranges(const IdMap& ids) {
  return id_range(0, ids.root) +
         (ids.has_others() ? id_range(1, ids.first, IdMap::kCount - 1) : "");
}

Status write_id_maps(pid_t process, const std::string& users, const std::string& groups) {
  const std::string pid = std::to_string(process);
  if (std::ranges::count(groups, '\n') == 1) SBX_TRY(write_map(pid, "setgroups", "deny"));
  SBX_TRY(write_map(pid, "uid_map", users));
  return write_map(pid, "gid_map", groups);
}

Status enter_launcher_namespace(const std::string& first_uid, const std::string& first_gid) {
  const uid_t uid = ::geteuid();
  const gid_t gid = ::getegid();
  FdPair ready = SBX_TRY(make_pipe());
  if (!first_uid.empty()) {
    if (::fork() == 0) run_id_mapper("newuidmap", ready.first.get(), uid, first_uid);
    if (::fork() == 0) run_id_mapper("newgidmap", ready.first.get(), gid, first_gid);
  }
  SBX_TRY(check(::unshare(CLONE_NEWUSER), "create user namespace"));
  ready = {};
  while (::wait(nullptr) > 0) continue;
  if (ranges_in("uid_map") == 0)
    SBX_TRY(write_map("self", "uid_map", id_range(isolation::kAgentId, uid)));
  if (ranges_in("gid_map") != 0) return {};
  SBX_TRY(write_map("self", "setgroups", "deny"));
  return write_map("self", "gid_map", id_range(isolation::kAgentId, gid));
}

bool has_subordinate_ids() { return ranges_in("uid_map") > 1 && ranges_in("gid_map") > 1; }

// Only a process outside a namespace can map more than one id, so a child makes it.
Result<Fd> make_inner_namespace(bool has_others, std::uint64_t processes) {
  alignas(16) static std::array<char, 4096> stack;
  rlimit before{};
  ::getrlimit(RLIMIT_NPROC, &before);
  const rlimit bound{
      processes == 0 ? before.rlim_cur : std::min<rlim_t>(processes, before.rlim_max),
      before.rlim_max};
  // Or the child's files in /proc would not be this user's. Nothing hostile runs here yet.
  SBX_TRY(check(::prctl(PR_SET_DUMPABLE, 1, 0, 0, 0), "prctl"));
  SBX_TRY(check(::setrlimit(RLIMIT_NPROC, &bound), "setrlimit"));
  const pid_t child = ::clone([](void*) { return ::pause(); }, stack.data() + stack.size(),
                              CLONE_VM | CLONE_FILES | CLONE_NEWUSER | SIGCHLD, nullptr);
  SBX_TRY(check(child, "create user namespace"));
  ::setrlimit(RLIMIT_NPROC, &before);
  const std::string same = id_ranges({0, has_others ? 1U : 0U});
  const Status mapped = write_id_maps(child, same, same);
  auto space = mapped ? open_at(AT_FDCWD, "/proc/" + std::to_string(child) + "/ns/user", O_RDONLY)
                      : mapped.error();
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  return space;
}

}  // namespace sbx::helper
