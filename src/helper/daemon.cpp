#include <poll.h>
#include <sys/prctl.h>

#include <array>
#include <csignal>

#include "helper/files.hpp"
#include "helper/id_maps.hpp"
#include "helper/namespaces.hpp"
#include "helper/nursery.hpp"
#include "helper/process_control.hpp"
#include "isolation/lockdown.hpp"
#include "isolation/mounts.hpp"
#include "isolation/switched.hpp"

namespace sbx::helper {
namespace {

// Root's capabilities are those of an inner user namespace, so it has none over the sandbox's
// mounts, network or pids, which belong to the outer one.
Status lock_down_image(const DaemonInputs& inputs, Nursery& nursery) {
  const isolation::Recipe& recipe = inputs.recipe;
  SBX_TRY(isolation::protect_kernel_settings());
  const Fd users = SBX_TRY(make_inner_namespace(inputs.has_other_ids, recipe.image.processes));
  SBX_TRY(nursery.send_users(users.get()));
  return isolation::lock_down_as_root(users.get(), recipe.filters, recipe.switches);
}

// Fails only for an unknown user: a command can still be given another directory.
Status make_workdir(const isolation::ImageRoot& image, bool is_new = false) {
  const Account account = SBX_TRY(find_account(image.user));
  if (!is_new && stat_file({image.workdir})) return {};
  if (!change_file({wire::ChangeFile::Action::MakeDirectory, image.workdir})) return {};
  const auto made = open_file({wire::OpenFile::Purpose::List, image.workdir, false});
  if (made) (void)!::fchown(made->get(), account.uid, account.gid);
  return {};
}

Status build_sandbox(DaemonInputs& inputs, Nursery& nursery, Credentials& credentials) {
  const isolation::Recipe& recipe = inputs.recipe;
  ::prctl(PR_SET_NAME, "sbx-daemon");
  SBX_TRY(check(::setsid(), "setsid"));
  if (isolation::switched(recipe.switches, isolation::kLeakSocket)) {
    SBX_TRY(check(::dup2(inputs.socket.get(), kLeakedSocket), "dup"));
  }
  // The slowest step, beside the launcher's. If it fails, the launcher must still be heard out.
  Status entered = isolation::enter_small_namespaces(recipe.address, recipe.prefix);
  auto trees = SBX_TRY(await_trees(std::move(inputs.gate), recipe));
  if (!entered) return entered;
  if (inputs.cgroup) SBX_TRY(nursery.start(inputs.cgroup.get()));
  inputs.cgroup.reset();
  SBX_TRY(isolation::become(recipe.image ? 0 : isolation::kAgentId));
  SBX_TRY(credentials.die_with_launcher());
  SBX_TRY(isolation::enter_root(recipe, std::exchange(trees, {})));
  SBX_TRY(isolation::open_low_ports());
  SBX_TRY(isolation::limit_shared_counts(recipe.image ? 1 : 0));
  SBX_TRY(isolation::lower_resource_limits());
  if (!recipe.image) return isolation::lock_down(recipe.filters, recipe.switches);
  SBX_TRY(lock_down_image(inputs, nursery));
  SBX_TRY(credentials.die_with_launcher());
  return make_workdir(recipe.image);
}

Result<std::vector<Fd>> open_for_inspection() {
  std::vector<Fd> fds;
  fds.push_back(SBX_TRY(open_at(AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY)));
  fds.push_back(SBX_TRY(open_at(AT_FDCWD, "/dev/shm", O_PATH)));
  // It shows the IPC namespace of whoever opened it. A kernel without SysV IPC has nothing to show.
  auto segments = open_at(AT_FDCWD, "/proc/sysvipc/shm", O_RDONLY);
  fds.push_back(segments ? segments.take() : SBX_TRY(make_memory_file("segments", {})));
  return fds;
}

class Daemon {
 public:
  Daemon(const DaemonInputs& inputs, Nursery& nursery, Credentials& credentials, Fd proc)
      : socket_(inputs.socket.get()),
        image_(inputs.recipe.image),
        nursery_(nursery),
        credentials_(credentials),
        processes_(std::move(proc), credentials) {}

  Status run() {
    const Fd children = SBX_TRY(watch_children());
    SBX_TRY(wire::send(socket_, 0, wire::Done<0>{}));
    for (;;) {
      std::array<pollfd, 3> ready{
          {{socket_, POLLIN, 0}, {children.get(), POLLIN, 0}, {nursery_.congested(), POLLOUT, 0}}};
      ::poll(ready.data(), ready.size(), -1);
      if (ready[1].revents != 0) {
        clear_signals(children.get());
        SBX_TRY(processes_.tend());
      }
      if (ready[2].revents != 0) nursery_.send_kept();
      if (ready[0].revents == 0) continue;
      wire::Received packet = SBX_TRY(wire::receive(socket_, wire::Sender::Host));
      if (!serve_processes(packet) && !serve_files(packet)) return system_error("read", {}, EPROTO);
    }
  }

 private:
  bool serve_processes(wire::Packet& packet) {
    if (packet.as<wire::NewKeeper>(1)) {
      nursery_.request_keeper(std::move(packet.fds[0]));
      return true;
    }
    return serve<wire::Bind>(socket_, packet, 0, [&](const auto& r) { return bind(r); }) ||
           serve<wire::Sweep>(socket_, packet, 0,
                              [&](const auto& r) { return processes_.sweep(r); }) ||
           serve<wire::Freeze>(socket_, packet, 0,
                               [&](const auto& r) { return processes_.freeze(r.frozen); }) ||
           serve<wire::Pin>(socket_, packet, 0,
                            [&](const auto& r) { return processes_.pin(r.cpus); }) ||
           serve<wire::Inspect>(socket_, packet, 0,
                                [](const auto&) { return open_for_inspection(); });
  }

  template <class Operation, class Request>
  auto act_for_user(Operation operation, Request request) -> decltype(operation(request)) {
    const Account account = SBX_TRY(find_account(request.user));
    request.path = account.expand(request.path);
    if constexpr (std::is_same_v<Request, wire::ChangeFile>) {
      using enum wire::ChangeFile::Action;
      if (request.action == Rename || request.action == HardLink)
        request.other = account.expand(request.other);
    }
    return credentials_.act_as(account, [&] { return operation(request); });
  }

  bool serve_files(wire::Packet& packet) {
    const auto confined = [&](auto operation) {
      return [this, operation](auto request) -> decltype(operation(request)) {
        // An image's rules would allow all that it can name, and a restore could not replace them.
        if (image_) return act_for_user(operation, std::move(request));
        // Not sooner: rules only ever narrow, and a claim may still add writable mounts.
        if (!restricted_) SBX_TRY(nursery_.restrict_files());
        restricted_ = true;
        return operation(request);
      };
    };
    return serve<wire::OpenFile>(socket_, packet, 0, confined(open_file)) ||
           serve<wire::ChangeFile>(socket_, packet, 0, confined(change_file)) ||
           serve<wire::StatFile>(socket_, packet, 0, confined(stat_file));
  }

  // A Landlock rule on a mount point does not cover what is mounted there later, and a filter
  // reaches only later children. So new writable mounts take a new nursery.
  Status bind(const wire::Bind& request) {
    if (!request.rearm) return {};
    SBX_TRY(processes_.sweep({.scope = wire::Sweep::Scope::Everything}));
    if (!request.filter.empty()) SBX_TRY(isolation::install_filter(request.filter));
    nursery_.rearm(request.writable, request.command_filter);
    // The root may be another, which need not have the user.
    if (image_) (void)make_workdir(image_, request.give_workdir);
    return {};
  }

  int socket_;
  const isolation::ImageRoot& image_;
  Nursery& nursery_;
  Credentials& credentials_;
  ProcessControl processes_;
  bool restricted_ = false;
};

Status live(DaemonInputs& inputs) {
  Nursery nursery(inputs.recipe, std::move(inputs.cgroup_procs));
  Credentials credentials(Fd(inputs.launcher), static_cast<bool>(inputs.recipe.image));
  SBX_TRY(build_sandbox(inputs, nursery, credentials));
  Fd proc = SBX_TRY(open_at(AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY));
  return Daemon(inputs, nursery, credentials, std::move(proc)).run();
}

}  // namespace

void run_daemon(DaemonInputs inputs) {
  const std::vector<int> kept{inputs.socket.get(), inputs.gate.get(), inputs.cgroup.get(),
                              inputs.cgroup_procs.get(), inputs.launcher};
  close_others(kept);
  // When pid 1 ends, the kernel kills the rest of the sandbox.
  const Status ended = live(inputs);
  (void)wire::send_failure(inputs.socket.get(), 0, ended.error());
  ::_exit(1);
}

}  // namespace sbx::helper
