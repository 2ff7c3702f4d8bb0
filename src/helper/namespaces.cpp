#include "helper/namespaces.hpp"

#include <grp.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

namespace sbx::helper {
namespace {

// A child that waits until the parent has written its id maps.
Result<Child> clone_mapped(unsigned long flags, IdPair user, IdPair group,
                           const std::function<void()>& body) {
  FdPair gate = SBX_TRY(make_pipe());
  int pidfd = -1;
  // The third argument is the same on x86-64 and arm64.
  const long pid =
      ::syscall(SYS_clone, flags | CLONE_NEWUSER | CLONE_PIDFD | SIGCHLD, 0, &pidfd, 0, 0);
  if (pid == 0) {
    gate.second.reset();
    char go = 0;
    if (::read(gate.first.get(), &go, 1) == 1) body();
    ::_exit(0);
  }
  SBX_TRY(check(pid, "create user namespace"));
  Child child{static_cast<pid_t>(pid), Fd(pidfd)};
  SBX_TRY(write_id_maps(std::to_string(pid), user, group));
  // When the machine runs out of memory, sandboxes go before the host.
  (void)write_file(AT_FDCWD, "/proc/" + std::to_string(pid) + "/oom_score_adj", "500");
  SBX_TRY(write_all(gate.second.get(), "!"));
  return child;
}

// Runs `step` in another namespace. A launcher that cannot come back must not serve again.
template <class Step>
auto visiting(int there, int home, int kind, Step step) -> decltype(step()) {
  SBX_TRY(check(::setns(there, kind), "enter the sandbox's namespace"));
  auto result = step();
  if (::setns(home, kind) != 0) ::_exit(1);
  return result;
}

}  // namespace

Status write_id_maps(const std::string& process, IdPair user, IdPair group) {
  const auto write = [&](const char* file, const std::string& text) -> Status {
    const Status written = write_file(AT_FDCWD, "/proc/" + process + "/" + file, text);
    if (!written) return system_error("create user namespace", file, written.error().number);
    return {};
  };
  const auto line = [](IdPair ids) {
    return std::to_string(ids.inside) + " " + std::to_string(ids.outside) + " 1";
  };
  SBX_TRY(write("setgroups", "deny"));
  SBX_TRY(write("uid_map", line(user)));
  return write("gid_map", line(group));
}

Result<Namespaces> Namespaces::prepare(bool privileged, uid_t uid) {
  Namespaces self;
  self.privileged_ = privileged;
  self.uid_ = uid;
  // Root's groups would otherwise follow into every sandbox.
  if (privileged && ::getgroups(0, nullptr) > 0)
    SBX_TRY(check(::setgroups(0, nullptr), "setgroups"));
  self.host_mounts_ = SBX_TRY(open_at(AT_FDCWD, "/proc/self/ns/mnt", O_RDONLY));
  SBX_TRY(isolation::enter_bare_namespace());
  self.bare_mounts_ = SBX_TRY(open_at(AT_FDCWD, "/proc/self/ns/mnt", O_RDONLY));
  SBX_TRY(check(::setns(self.host_mounts_.get(), CLONE_NEWNS), "setns"));
  return self;
}

Result<Child> Namespaces::spawn(const std::function<void()>& body) {
  const IdPair ids{isolation::kAgentId, uid_};
  return visiting(bare_mounts_.get(), host_mounts_.get(), CLONE_NEWNS,
                  [&] { return clone_mapped(CLONE_NEWNS | CLONE_NEWPID, ids, ids, body); });
}

Result<int> Namespaces::mapping_for(uid_t owner, gid_t group) {
  if (const auto known = mappings_.find({owner, group}); known != mappings_.end()) {
    return known->second.get();
  }
  const Child child = SBX_TRY(clone_mapped(0, {owner, uid_}, {group, uid_}, [] {
    // It only has to outlast the open below, and must not outlast a launcher that is killed.
    close_others({});
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::sleep(30);  // NOLINT(concurrency-mt-unsafe): the helper has one thread
  }));
  auto space = open_at(AT_FDCWD, "/proc/" + std::to_string(child.pid) + "/ns/user", O_RDONLY);
  ::kill(child.pid, SIGKILL);
  ::waitpid(child.pid, nullptr, 0);
  if (mappings_.size() >= 64) mappings_.clear();
  return (mappings_[{owner, group}] = SBX_TRY(std::move(space))).get();
}

Result<std::vector<Fd>> Namespaces::clone_mounts(const std::vector<isolation::Mount>& mounts,
                                                 std::uint8_t switches) {
  isolation::IdMapper mapper;
  if (privileged_) mapper = [this](uid_t owner, gid_t group) { return mapping_for(owner, group); };
  std::vector<Fd> trees;
  trees.reserve(mounts.size());
  for (const isolation::Mount& mount : mounts) {
    trees.push_back(SBX_TRY(isolation::clone_mount(mount, mapper, switches)));
  }
  return trees;
}

// What the launcher creates in a root belongs to the sandbox's user, the only one that it knows.
template <class Step>
auto Namespaces::as_sandbox_user(Step step) const {
  const int gid = ::setfsgid(uid_);
  const int uid = ::setfsuid(uid_);
  auto result = step();
  ::setfsuid(static_cast<uid_t>(uid));
  ::setfsgid(static_cast<gid_t>(gid));
  return result;
}

Result<Fd> Namespaces::build_shelf(const std::vector<isolation::Section>& sections) {
  std::vector<isolation::Mount> mounts;
  for (const auto& section : sections)
    mounts.insert(mounts.end(), section.mounts.begin(), section.mounts.end());
  const auto trees = SBX_TRY(clone_mounts(mounts, 0));
  const Fd spaces = SBX_TRY(open_at(AT_FDCWD, "/proc/self/ns", O_PATH));
  return visiting(bare_mounts_.get(), host_mounts_.get(), CLONE_NEWNS, [&]() -> Result<Fd> {
    SBX_TRY(as_sandbox_user([&] { return isolation::enter_sections(sections, trees); }));
    return open_at(spaces.get(), "mnt", O_RDONLY);
  });
}

Result<int> Namespaces::shelf_for(const std::vector<isolation::Section>& sections) {
  // A source that the host has replaced, as ldconfig does its cache, is mounted as it is now.
  std::vector<FileId> sources;
  for (const auto& section : sections) {
    for (const isolation::Mount& mount : section.mounts) {
      struct stat status{};
      SBX_TRY(check(::stat(mount.source.c_str(), &status), "mount", mount.source));
      sources.emplace_back(status.st_dev, status.st_ino);
    }
  }
  const std::string key = wire::encode(sections);
  const auto known = shelves_.find(key);
  if (known != shelves_.end() && known->second.sources == sources)
    return known->second.mounts.get();
  if (shelves_.size() >= 16) shelves_.clear();
  Shelf built{SBX_TRY(build_shelf(sections)), std::move(sources)};
  return (shelves_[key] = std::move(built)).mounts.get();
}

Result<std::vector<Fd>> Namespaces::clone_root(const isolation::Recipe& recipe) {
  std::vector<Fd> trees;
  if (!recipe.sections.empty()) {
    const int shelf = SBX_TRY(shelf_for(recipe.sections));
    trees = SBX_TRY(visiting(shelf, host_mounts_.get(), CLONE_NEWNS,
                             [&] { return isolation::clone_sections(recipe.sections); }));
  }
  auto others = SBX_TRY(clone_mounts(recipe.mounts, recipe.switches));
  std::ranges::move(others, std::back_inserter(trees));
  return trees;
}

Status Namespaces::attach(int daemon, const isolation::Changes& changes) {
  const auto trees = SBX_TRY(clone_mounts(changes.mounts, changes.switches));
  return visiting(daemon, host_mounts_.get(), CLONE_NEWNS, [&] {
    return as_sandbox_user([&] { return isolation::apply_changes(changes, trees); });
  });
}

Result<Fd> Namespaces::make_socket(int daemon, const wire::MakeSocket& request) {
  // Without root there is no way back into the host's network, so the launcher rests in one of its
  // own. It needs none.
  if (!own_network_) {
    SBX_TRY(check(::unshare(CLONE_NEWNET), "create network namespace"));
    own_network_ = SBX_TRY(open_at(AT_FDCWD, "/proc/self/ns/net", O_RDONLY));
  }
  Fd socket = SBX_TRY(visiting(daemon, own_network_.get(), CLONE_NEWNET, [&] {
    const int type = request.type | SOCK_CLOEXEC | SOCK_NONBLOCK;
    return own(::socket(request.domain, type, request.protocol), "socket");
  }));
  if (request.address.empty()) return socket;
  const int on = 1;
  if (request.type == SOCK_STREAM)
    ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  SBX_TRY(check(::bind(socket.get(), reinterpret_cast<const sockaddr*>(request.address.data()),
                       static_cast<socklen_t>(request.address.size())),
                "bind"));
  return socket;
}

}  // namespace sbx::helper
