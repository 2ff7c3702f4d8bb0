#include "helper/namespaces.hpp"

#include <grp.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <malloc.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "helper/id_maps.hpp"
#include "isolation/lockdown.hpp"
#include "isolation/mount_calls.hpp"
#include "isolation/overlay.hpp"
#include "isolation/veth.hpp"

namespace sbx::helper {
namespace {

Result<Child> clone_user_namespace(unsigned long flags, const std::function<void()>& body) {
  int pidfd = -1;
  // The third argument is the same on x86-64 and arm64.
  const long pid =
      ::syscall(SYS_clone, flags | CLONE_NEWUSER | CLONE_PIDFD | SIGCHLD, 0, &pidfd, 0, 0);
  if (pid == 0) {
    body();
    ::_exit(0);
  }
  SBX_TRY(check(pid, "create user namespace"));
  return Child{static_cast<pid_t>(pid), Fd(pidfd)};
}

void end_child(const Child& child) {
  ::kill(child.pid, SIGKILL);
  ::waitpid(child.pid, nullptr, 0);
}

// One of the namespaces of a new user namespace, over which the launcher has every capability.
Result<Fd> make_namespace(unsigned long flags, const char* kind,
                          const std::function<Status(pid_t)>& prepare) {
  const Child child = SBX_TRY(clone_user_namespace(flags, [] {
    // It only has to outlast the open below, and must not outlast a launcher that is killed.
    close_others({});
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::sleep(30);  // NOLINT(concurrency-mt-unsafe): the helper has one thread
  }));
  const Status prepared = prepare(child.pid);
  const std::string path = "/proc/" + std::to_string(child.pid) + "/ns/" + kind;
  auto space = prepared ? open_at(AT_FDCWD, path, O_RDONLY) : prepared.error();
  end_child(child);
  return space;
}

// The last packet is the one that is not full.
Status send_trees(int gate, const std::vector<Fd>& trees) {
  std::vector<int> batch;
  for (const Fd& tree : trees) {
    batch.push_back(tree.get());
    if (batch.size() == wire::kMostDescriptors)
      SBX_TRY(wire::send(gate, 0, wire::Done<0>{}, std::exchange(batch, {})));
  }
  return wire::send(gate, 0, wire::Done<0>{}, batch);
}

// When the machine runs out of memory, sandboxes go before the host, whose own score can change.
std::string score_above_hosts() {
  const auto text = read_file(AT_FDCWD, "/proc/" + std::to_string(::getppid()) + "/oom_score_adj");
  const int hosts = text ? parse_integer<int>(trim(*text)).value_or(0) : 0;
  return std::to_string(std::clamp(hosts + 500, 500, 1000));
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

Status load_stored_entries(std::vector<isolation::Entry>& entries) {
  const auto stored =
      std::ranges::find(entries, isolation::Entry::Kind::Stored, &isolation::Entry::kind);
  if (stored == entries.end()) return {};
  auto loaded =
      wire::decode<std::vector<isolation::Entry>>(SBX_TRY(read_file(AT_FDCWD, stored->content)));
  if (!loaded) return system_error("read", stored->content, EPROTO);
  entries.insert(entries.erase(stored), std::move_iterator(loaded->begin()),
                 std::move_iterator(loaded->end()));
  return {};
}

Result<Namespaces> Namespaces::prepare(bool privileged, IdMap ids, bool trusted_marks) {
  Namespaces self;
  self.privileged_ = privileged;
  self.ids_ = ids;
  self.trusted_marks_ = trusted_marks;
  // Root's groups would otherwise follow into every sandbox.
  if (privileged && ::getgroups(0, nullptr) > 0)
    SBX_TRY(check(::setgroups(0, nullptr), "setgroups"));
  self.host_mounts_ = SBX_TRY(open_at(AT_FDCWD, "/proc/self/ns/mnt", O_RDONLY));
  SBX_TRY(isolation::enter_bare_namespace());
  self.bare_mounts_ = SBX_TRY(open_at(AT_FDCWD, "/proc/self/ns/mnt", O_RDONLY));
  SBX_TRY(check(::setns(self.host_mounts_.get(), CLONE_NEWNS), "setns"));
  return self;
}

Result<std::vector<Fd>> await_trees(Fd gate, const isolation::Recipe& recipe) {
  std::vector<Fd> trees;
  for (std::size_t count = wire::kMostDescriptors; count == wire::kMostDescriptors;) {
    wire::Received packet = SBX_TRY(wire::receive(gate.get(), wire::Sender::Host));
    count = packet.fds.size();
    std::ranges::move(packet.fds, std::back_inserter(trees));
  }
  if (trees.size() == (recipe.image ? 1 : 0) + recipe.sections.size() + recipe.mounts.size())
    return trees;
  return system_error("receive", "the root's mounts", EMFILE);
}

Result<Child> Namespaces::spawn(const isolation::Recipe& recipe,
                                const std::function<void(Fd)>& body,
                                const std::function<Status()>& await_sources) {
  FdPair gate = SBX_TRY(make_socket_pair(SOCK_SEQPACKET));
  Child child = SBX_TRY(visiting(bare_mounts_.get(), host_mounts_.get(), CLONE_NEWNS, [&] {
    return clone_user_namespace(CLONE_NEWNS | CLONE_NEWPID, [&] {
      gate.first.reset();
      body(std::move(gate.second));
    });
  }));
  gate.second.reset();

  const Status equipped = [&]() -> Status {
    const std::string ids =
        recipe.image ? id_ranges(ids_) : id_range(isolation::kAgentId, ids_.root);
    const std::string pid = std::to_string(child.pid);
    SBX_TRY(write_id_maps(child.pid, ids, ids));
    (void)write_file(AT_FDCWD, "/proc/" + pid + "/oom_score_adj", score_above_hosts());
    if (await_sources) SBX_TRY(await_sources());
    return send_trees(gate.first.get(), SBX_TRY(clone_root(recipe)));
  }();
  if (equipped) return child;
  end_child(child);
  return equipped.error();
}

Result<int> Namespaces::mapping_for(uid_t owner, gid_t group, bool has_image) {
  if (owner == 0 && ids_.root == 0) return -1;
  if (const auto known = mappings_.find({owner, group, has_image}); known != mappings_.end()) {
    return known->second.get();
  }
  // An image's other users keep their own ids there.
  const auto ranges = [&](unsigned id) {
    const bool others = has_image && ids_.has_others() && id - ids_.first >= IdMap::kCount - 1;
    return id_range(id, ids_.root) +
           (others ? id_range(ids_.first, ids_.first, IdMap::kCount - 1) : "");
  };
  auto space = make_namespace(
      0, "user", [&](pid_t holder) { return write_id_maps(holder, ranges(owner), ranges(group)); });
  if (mappings_.size() >= 64) mappings_.clear();
  return (mappings_[{owner, group, has_image}] = SBX_TRY(std::move(space))).get();
}

Result<std::vector<Fd>> Namespaces::clone_mounts(const std::vector<isolation::Mount>& mounts,
                                                 std::uint8_t switches, bool has_image) {
  isolation::IdMapper mapper;
  if (privileged_)
    mapper = [&](uid_t owner, gid_t group) { return mapping_for(owner, group, has_image); };
  std::vector<Fd> trees;
  trees.reserve(mounts.size());
  for (const isolation::Mount& mount : mounts) {
    trees.push_back(
        SBX_TRY(mount.kind == isolation::Mount::Kind::Layered
                    ? isolation::mount_overlay(mount.lowers, mount.source,
                                               {trusted_marks_, true, mount.target == "/"})
                    : isolation::clone_mount(mount, mapper, switches)));
  }
  return trees;
}

// What the launcher creates in a root belongs to the sandbox's user, or to root in an image.
template <class Step>
auto Namespaces::as_sandbox_user(Step step) const {
  const int gid = ::setfsgid(ids_.root);
  const int uid = ::setfsuid(ids_.root);
  auto result = step();
  ::setfsuid(static_cast<uid_t>(uid));
  ::setfsgid(static_cast<gid_t>(gid));
  return result;
}

Result<Fd> Namespaces::build_sections(std::vector<isolation::Section> sections) {
  std::vector<isolation::Mount> mounts;
  for (isolation::Section& section : sections) {
    SBX_TRY(load_stored_entries(section.entries));
    mounts.insert(mounts.end(), section.mounts.begin(), section.mounts.end());
  }
  const auto trees = SBX_TRY(clone_mounts(mounts, 0, false));
  const Fd spaces = SBX_TRY(open_at(AT_FDCWD, "/proc/self/ns", O_PATH));
  return visiting(bare_mounts_.get(), host_mounts_.get(), CLONE_NEWNS, [&]() -> Result<Fd> {
    SBX_TRY(as_sandbox_user([&] { return isolation::enter_sections(sections, trees); }));
    return open_at(spaces.get(), "mnt", O_RDONLY);
  });
}

Result<int> Namespaces::sections_for(const std::vector<isolation::Section>& sections) {
  // A source that the host has replaced, as ldconfig does its cache, is mounted as it is now.
  std::vector<FileId> sources;
  const auto note_source = [&](const std::string& path, bool with_time) -> Status {
    struct stat status{};
    SBX_TRY(check(::stat(path.c_str(), &status), "mount", path));
    sources.emplace_back(status.st_dev, status.st_ino, with_time ? status.st_mtim.tv_nsec : 0);
    return {};
  };
  for (const auto& section : sections) {
    for (const isolation::Mount& mount : section.mounts) SBX_TRY(note_source(mount.source, false));
    // No mount holds its inode, so a later file can have the same.
    for (const isolation::Entry& entry : section.entries) {
      if (entry.kind == isolation::Entry::Kind::Stored) SBX_TRY(note_source(entry.content, true));
    }
  }
  const std::string key = wire::encode(sections);
  auto known = built_.find(key);
  if (known == built_.end() || known->second.sources != sources) {
    if (built_.size() >= 16) built_.clear();
    known = built_
                .insert_or_assign(
                    key, BuiltSections{SBX_TRY(build_sections(sections)), std::move(sources)})
                .first;
    // Each sandbox is forked from this process, and would keep the pages that the entries took.
    ::malloc_trim(0);
  }
  known->second.used_at = monotonic_now();
  return known->second.mounts.get();
}

bool Namespaces::drop_unused_sections() {
  const double stale = monotonic_now() - kKeepSections;
  std::erase_if(built_, [&](const auto& built) { return built.second.used_at < stale; });
  return !built_.empty();
}

Result<std::vector<Fd>> Namespaces::clone_root(const isolation::Recipe& recipe) {
  std::vector<Fd> trees;
  const auto append = [&](std::vector<Fd> more) {
    std::ranges::move(more, std::back_inserter(trees));
  };
  if (recipe.image) append(SBX_TRY(clone_mounts({recipe.image.mount}, 0, true)));
  if (!recipe.sections.empty()) {
    const int built = SBX_TRY(sections_for(recipe.sections));
    append(SBX_TRY(visiting(built, host_mounts_.get(), CLONE_NEWNS,
                            [&] { return isolation::clone_sections(recipe.sections); })));
  }
  append(SBX_TRY(clone_mounts(recipe.mounts, recipe.switches, static_cast<bool>(recipe.image))));
  return trees;
}

Status Namespaces::attach(int daemon, const isolation::Changes& changes) {
  const auto trees = SBX_TRY(clone_mounts(changes.mounts, changes.switches, changes.has_image));
  return visiting(daemon, host_mounts_.get(), CLONE_NEWNS, [&] {
    return as_sandbox_user([&]() -> Status {
      // A mount point may have to be made in another user's directory.
      if (changes.has_image) SBX_TRY(isolation::use_permitted_capabilities());
      return isolation::apply_changes(changes, trees);
    });
  });
}

Result<Fd> Namespaces::mount_layers(const wire::MountLayers& request) const {
  return isolation::mount_overlay(request.lowers, request.writable, {.trusted = trusted_marks_});
}

Result<Fd> Namespaces::open_mount(int daemon, const std::string& path) const {
  return visiting(daemon, host_mounts_.get(), CLONE_NEWNS,
                  [&] { return isolation::copy_mount(path); });
}

// Without root there is no way back into the host's network, so the launcher rests in one of its
// own. It needs none.
Result<int> Namespaces::own_network() {
  if (own_network_) return own_network_.get();
  SBX_TRY(check(::unshare(CLONE_NEWNET), "create network namespace"));
  own_network_ = SBX_TRY(open_at(AT_FDCWD, "/proc/self/ns/net", O_RDONLY));
  return own_network_.get();
}

Result<Fd> Namespaces::link_network(int daemon, const wire::LinkNetwork& request) {
  const wire::MakeSocket netlink{AF_NETLINK, SOCK_RAW, NETLINK_ROUTE};
  // In a user namespace of its own, since root in a container may lack CAP_NET_ADMIN.
  Fd space = SBX_TRY(make_namespace(CLONE_NEWNET, "net", [](pid_t) { return Status(); }));
  const Fd sandbox = SBX_TRY(make_socket(daemon, netlink));
  const Fd relay = SBX_TRY(make_socket(space.get(), netlink));
  SBX_TRY(isolation::link_networks(sandbox.get(), relay.get(), space.get(),
                                   {request.relay, request.prefix, request.sandbox}));
  return space;
}

Result<Fd> Namespaces::make_socket(int network, const wire::MakeSocket& request) {
  Fd socket = SBX_TRY(visiting(network, SBX_TRY(own_network()), CLONE_NEWNET, [&] {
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
