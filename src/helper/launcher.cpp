#include <linux/openat2.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <set>

#include "helper/id_maps.hpp"
#include "helper/trial.hpp"
#include "isolation/cgroups.hpp"
#include "isolation/lockdown.hpp"

namespace sbx::helper {
namespace {

Result<isolation::CgroupRoot> make_cgroup_root(const wire::Hello& hello) {
  using isolation::CgroupRoot;
  if (hello.in_scope) return CgroupRoot::make_in_scope(hello.cgroup_name);
  const bool given = !hello.cgroup_parent.empty();
  const std::string parent = given ? hello.cgroup_parent : SBX_TRY(isolation::own_cgroup());
  return CgroupRoot::make(parent, given, hello.cgroup_name);
}

Result<Fd> open_locked(int dir, const wire::OpenLocked& request) {
  const int flags = (request.flags & (O_PATH | O_DIRECTORY)) | O_NOFOLLOW;
  return open_resolving(dir, request.name,
                        (flags & O_PATH) != 0 ? flags : flags | O_NONBLOCK | O_NOCTTY,
                        RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

Status await_sources() {
  const wire::Received packet = SBX_TRY(wire::receive(kHostSocket, wire::Sender::Host));
  return packet.as<wire::SourcesMade>() ? Status() : system_error("read", {}, EPROTO);
}

class Launcher {
 public:
  explicit Launcher(bool privileged) : privileged_(privileged) {}

  void run() {
    const auto children = watch_children();
    while (children) {
      // The host's pidfd too, since a child that the host forked may keep the socket open.
      std::array<pollfd, 3> ready{
          {{kHostSocket, POLLIN, 0}, {children->get(), POLLIN, 0}, {kHostProcess, POLLIN, 0}}};
      const bool keeping = namespaces_ && namespaces_->drop_unused_sections();
      ::poll(ready.data(), ready.size(), keeping ? Namespaces::kKeepSections * 1000 : -1);
      if (ready[2].revents != 0) break;
      if (ready[1].revents != 0) {
        clear_signals(children->get());
        for (pid_t pid = 0; (pid = ::waitpid(-1, nullptr, WNOHANG)) > 0;) daemons_.erase(pid);
      }
      if (ready[0].revents != 0 && !serve_one()) break;
    }
    for (const pid_t pid : daemons_) ::kill(pid, SIGKILL);
    for (const pid_t pid : daemons_) ::waitpid(pid, nullptr, 0);
    cgroups_.remove();
  }

 private:
  bool serve_one() {
    auto received = wire::receive(kHostSocket, wire::Sender::Host);
    if (!received) return false;
    wire::Packet& packet = *received;
    const auto first = [&] { return packet.fds[0].get(); };
    if (!namespaces_) {
      return serve<wire::Hello>(kHostSocket, packet, 0, [&](const auto& r) { return greet(r); });
    }
    // Of a Create that failed early.
    if (packet.as<wire::SourcesMade>()) return true;
    return serve<wire::Create>(
               kHostSocket, packet, 1,
               [&](const auto& r) { return create(r, std::move(packet.fds[0])); }) ||
           serve<wire::Attach>(kHostSocket, packet, 1,
                               [&](const auto& r) { return attach(r, first()); }) ||
           serve<wire::MakeSocket>(
               kHostSocket, packet, 1,
               [&](const auto& r) { return namespaces_->make_socket(first(), r); }) ||
           serve<wire::LinkNetwork>(
               kHostSocket, packet, 1,
               [&](const auto& r) { return namespaces_->link_network(first(), r); }) ||
           serve<wire::OpenLocked>(kHostSocket, packet, 1,
                                   [&](const auto& r) { return open_locked(first(), r); }) ||
           serve<wire::MountLayers>(kHostSocket, packet, 0,
                                    [&](const auto& r) { return namespaces_->mount_layers(r); }) ||
           serve<wire::OpenMount>(
               kHostSocket, packet, 1,
               [&](const auto& r) { return namespaces_->open_mount(first(), r.path); }) ||
           serve<wire::OpenUsers>(kHostSocket, packet, 0, [](const auto&) {
             return open_at(AT_FDCWD, "/proc/self/ns/user", O_RDONLY);
           });
  }

  Result<wire::Hello::Reply> greet(const wire::Hello& hello) {
    if (hello.protocol != wire::kProtocol)
      return system_error("helper", "of another version", EPROTO);
    self_ = SBX_TRY(own(::syscall(SYS_pidfd_open, ::getpid(), 0), "pidfd_open"));
    const IdMap ids =
        privileged_ ? IdMap{hello.uid, hello.first_id}
                    : IdMap{isolation::kAgentId, has_subordinate_ids() ? kFirstSubordinateId : 0};
    namespaces_ = SBX_TRY(Namespaces::prepare(privileged_, ids, hello.trusted_marks));
    SBX_TRY(isolation::install_common_filter(hello.common_filter, hello.switches));
    auto found = SBX_TRY(try_sandbox(*namespaces_, hello));
    found.first_id = ids.first;
    auto root = make_cgroup_root(hello);
    if (root) {
      cgroups_ = root.take();
      found.cgroup = cgroups_.path();
      found.controllers = isolation::controllers_in(found.cgroup, "cgroup.subtree_control");
    } else {
      found.cgroup_problem = root.error().message;
    }
    return found;
  }

  Result<Fd> create(const wire::Create& request, Fd socket) {
    auto recipe = wire::decode<isolation::Recipe>(request.recipe);
    if (!recipe) return system_error("read recipe", {}, EPROTO);
    SBX_TRY(load_stored_entries(recipe->entries));
    DaemonInputs inputs{.recipe = std::move(*recipe),
                        .socket = std::move(socket),
                        .launcher = self_.get(),
                        .has_other_ids = namespaces_->ids().has_others()};
    if (!request.cgroup.empty()) {
      inputs.cgroup = SBX_TRY(open_at(AT_FDCWD, request.cgroup, O_RDONLY | O_DIRECTORY));
      inputs.cgroup_procs = SBX_TRY(open_at(inputs.cgroup.get(), "cgroup.procs", O_WRONLY));
    }
    Child child = SBX_TRY(namespaces_->spawn(
        inputs.recipe,
        [&](Fd gate) {
          inputs.gate = std::move(gate);
          run_daemon(std::move(inputs));
        },
        await_sources));
    daemons_.insert(child.pid);
    return std::move(child.pidfd);
  }

  Status attach(const wire::Attach& request, int daemon) {
    auto changes = wire::decode<isolation::Changes>(request.changes);
    if (!changes) return system_error("read mounts", {}, EPROTO);
    SBX_TRY(load_stored_entries(changes->entries));
    return namespaces_->attach(daemon, *changes);
  }

  bool privileged_;
  Fd self_;
  std::optional<Namespaces> namespaces_;
  isolation::CgroupRoot cgroups_;
  std::set<pid_t> daemons_;
};

}  // namespace

void run_launcher(bool privileged) {
  ::prctl(PR_SET_NAME, "sbx-launcher");
  ::umask(022);
  // A pipe to a child that died must not end the launcher.
  sigset_t broken_pipe;
  ::sigemptyset(&broken_pipe);
  ::sigaddset(&broken_pipe, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &descriptors);
  Launcher(privileged).run();
  ::_exit(0);
}

}  // namespace sbx::helper
