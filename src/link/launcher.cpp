#include "link/launcher.hpp"

#include <linux/capability.h>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "base/text.hpp"
#include "base/tree.hpp"
#include "isolation/cgroups.hpp"
#include "link/borrowed_rights.hpp"
#include "link/spawn.hpp"
#include "loop/loop.hpp"

namespace sbx::embedded {
std::string_view helper();
}

namespace sbx::link {
namespace {

constexpr double kLauncherPatience = 60;

// The command that runs a program in a delegated systemd scope, where that is worth trying.
std::vector<std::string> scope_wrapper(bool privileged) {
  const char* program = "/usr/bin/systemd-run";
  if (::access("/run/systemd/system", F_OK) != 0 || ::access(program, X_OK) != 0) return {};
  if (::access("/sys/fs/cgroup/cgroup.controllers", F_OK) != 0) return {};
  return {program,
          privileged ? "--system" : "--user",
          "--scope",
          "--quiet",
          "--collect",
          "--no-ask-password",
          "--description=statesandbox",
          "--property=Delegate=yes"};
}

// What systemd-run needs to find the user's manager. The helper clears it when it starts again.
std::vector<std::string> bus_environment() {
  std::vector<std::string> env;
  for (const char* name : {"XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"}) {
    if (const char* value = ::secure_getenv(name)) env.push_back(std::string(name) + "=" + value);
  }
  return env;
}

// A peer that ends with a message unread shows first as a reset, and then as what it had sent.
Result<wire::Received> last_words_or_next(int socket) {
  auto packet = wire::receive_within(socket, kLauncherPatience);
  return !packet && packet.error().code == Code::Closed ? wire::receive_within(socket, 0)
                                                        : std::move(packet);
}

}  // namespace

bool kill_and_wait(int pidfd, double seconds) {
  ::syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, nullptr, 0);
  return wait_readable(pidfd, seconds);
}

bool is_own_helper(const char* path) {
  const auto program = read_file(AT_FDCWD, path, embedded::helper().size() + 1);
  return program && *program == embedded::helper();
}

Result<std::unique_ptr<Launcher>> Launcher::start(Options options) {
  std::unique_ptr<Launcher> self(new Launcher(std::move(options)));
  self->abilities_ = SBX_TRY(self->connect());
  const Identity& identity = self->options_.identity;
  const uid_t first = self->abilities_.first_id;
  const auto ids = [&](unsigned own, unsigned others) {
    return std::to_string(own) + "+" + std::to_string(first == 0 ? 0 : others);
  };
  self->images_ = {{identity.privileged ? identity.uid : isolation::kAgentId, first},
                   identity.machine_root,
                   (identity.machine_root ? "trusted-" : "user-") +
                       ids(identity.uid, identity.first_uid) + "-" +
                       ids(identity.gid, identity.first_gid)};
  SBX_TRY(self->fetch_users());
  return self;
}

Launcher::~Launcher() { disconnect(); }

void Launcher::disconnect() {
  if (socket_) ::shutdown(socket_.get(), SHUT_RDWR);
  if (process_) reap_program(process_.get(), 10);
  socket_.reset();
  process_.reset();
}

template <class Request>
Result<wire::Answer<typename Request::Reply>> Launcher::exchange(
    const Request& request, std::span<const int> fds, const std::function<void()>& meanwhile) {
  // A launcher that could not even start has left its reason to be read.
  const Status sent = wire::send(socket_.get(), 0, request, fds);
  if (!sent && sent.error().number != EPIPE && sent.error().number != ECONNRESET)
    return sent.error();
  if (meanwhile) meanwhile();
  auto packet = last_words_or_next(socket_.get());
  if (packet) return wire::to_answer<typename Request::Reply>(packet.take());
  kill_and_wait(process_.get(), 0);
  disconnect();
  return Error{Code::Closed, "the launcher ended, or did not answer", 0, "launcher"};
}

Result<wire::Hello::Reply> Launcher::connect(const std::vector<std::string>& wrapper) {
  disconnect();
  FdPair sockets = SBX_TRY(make_socket_pair(SOCK_SEQPACKET));
  const Fd host =
      SBX_TRY(own([&] { return ::syscall(SYS_pidfd_open, ::getpid(), 0); }, "pidfd_open"));
  const bool embedded = options_.helper_path.empty();
  const Fd image =
      embedded ? SBX_TRY(make_memory_program("statesandbox-helper", embedded::helper())) : Fd();
  std::vector<std::string> argv = wrapper;
  argv.push_back(embedded ? path_of_fd(5) : options_.helper_path);
  argv.emplace_back(options_.identity.privileged ? "root" : "user");
  if (const Identity& user = options_.identity; !user.privileged && user.first_uid != 0)
    argv.insert(argv.end(), {std::to_string(user.first_uid), std::to_string(user.first_gid)});
  auto env = wrapper.empty() || options_.identity.privileged ? std::vector<std::string>()
                                                             : bus_environment();
  const std::string path = argv[0];
  if (wrapper.empty()) argv[0] = "statesandbox-helper";
  process_ = SBX_TRY(
      spawn_program(path, argv, env, {-1, -1, -1, sockets.second.get(), host.get(), image.get()}));
  socket_ = std::move(sockets.first);
  sockets.second.reset();

  const wire::Hello hello{.uid = options_.identity.uid,
                          .cgroup_parent = options_.cgroup_parent,
                          .in_scope = !wrapper.empty(),
                          .cgroup_name = SBX_TRY(random_hex(6)),
                          .common_filter = options_.common_filter,
                          .sandbox_filter = options_.sandbox_filter,
                          .switches = options_.switches,
                          .first_id = options_.identity.first_uid,
                          .trusted_marks = options_.identity.machine_root};
  auto answer = exchange(hello, {});
  if (!answer) disconnect();
  cgroup_ = answer ? answer->value.cgroup : "";
  return SBX_TRY(std::move(answer)).value;
}

Result<wire::Hello::Reply> Launcher::connect() {
  const auto own = isolation::own_cgroup();
  const bool has_parent =
      !options_.cgroup_parent.empty() ||
      (own && !isolation::controllers_in(*own, "cgroup.subtree_control").empty());
  const auto wrapper = scope_wrapper(options_.identity.privileged);
  if (has_parent || wrapper.empty()) return connect({});
  if (auto scoped = connect(wrapper)) return scoped;
  auto plain = SBX_TRY(connect({}));
  plain.cgroup_problem += ", and systemd-run could not make a delegated scope";
  return plain;
}

Status Launcher::fetch_users() {
  if (options_.identity.privileged) return {};
  auto answer = exchange(wire::OpenUsers{}, {});
  if (!answer) disconnect();
  auto users = std::make_shared<const Fd>(std::move(SBX_TRY(std::move(answer)).fds[0]));
  const std::lock_guard lock(users_mutex_);
  users_ = std::move(users);
  return {};
}

Status Launcher::ensure_running() {
  if (socket_ && !wait_readable(socket_.get(), 0)) return {};
  // A task of `as_owner` must not be the parent of the next.
  if (::getpid() != host_) return Error{Code::Closed, "the launcher ended", 0, "launcher"};
  const auto found = SBX_TRY(connect());
  if (found.first_id != abilities_.first_id) {
    disconnect();
    return Error{
        Code::Unsupported,
        "the launcher was replaced, and its subordinate ids have changed: open a new runtime"};
  }
  if (found.controllers.size() >= abilities_.controllers.size()) return fetch_users();
  disconnect();
  return Error{
      Code::Unsupported,
      "the launcher was replaced, and has lost its cgroup controllers: " + found.cgroup_problem};
}

template <class Request>
Result<std::vector<Fd>> Launcher::call(const Request& request, int fd) {
  const std::lock_guard lock(mutex_);
  SBX_TRY(ensure_running());
  auto answer = exchange(request, std::span(&fd, fd < 0 ? 0 : 1));
  if (answer) return std::move(answer->fds);
  Error error = answer.error();
  if ((error.number == EPERM || error.number == EACCES) && options_.identity.privileged &&
      ::prctl(PR_CAPBSET_READ, CAP_SYS_PTRACE, 0, 0, 0) == 0)
    error.message += "; root needs CAP_SYS_PTRACE: in Docker or Podman, add `--cap-add SYS_PTRACE`";
  return error;
}

Result<Started> Launcher::create(const isolation::Recipe& recipe, const std::string& name,
                                 const std::function<Status()>& make_sources) {
  FdPair sockets = SBX_TRY(make_socket_pair(SOCK_SEQPACKET));
  FdPair keeper = SBX_TRY(make_socket_pair(SOCK_SEQPACKET));
  Started started{.socket = std::move(sockets.first), .keeper = std::move(keeper.first)};
  // It waits in the socket, so that the daemon goes straight on to it.
  SBX_TRY(wire::send(started.socket.get(), 0, wire::NewKeeper{}, std::array{keeper.second.get()}));
  keeper.second.reset();
  const auto begin = [&]() -> Status {
    const std::lock_guard lock(mutex_);
    SBX_TRY(ensure_running());
    if (!cgroup_.empty() && !abilities_.cgroup.empty()) {
      started.cgroup = cgroup_ + "/" + name;
      SBX_TRY(check(::mkdir(started.cgroup.c_str(), 0755), "mkdir", started.cgroup));
    }
    const wire::Create request{wire::encode(recipe), started.cgroup};
    Status made;
    auto answer = exchange(request, std::array{sockets.second.get()}, [&] {
      // The launcher waits for the message, so not even an exception may skip it.
      made = Error{Code::Internal, "out of memory"};
      loop::contain([&] { made = make_sources(); });
      (void)wire::send(socket_.get(), 0, wire::SourcesMade{});
    });
    if (answer) started.pidfd = std::move(answer->fds[0]);
    return made && !answer ? answer.error() : made;
  };
  const auto shake_hands = [&]() -> Status {
    SBX_TRY(begin());
    sockets.second.reset();
    auto packet = SBX_TRY(last_words_or_next(started.socket.get()));
    SBX_TRY(wire::to_answer<wire::Done<0>>(std::move(packet)));
    return {};
  };
  const Status ready = shake_hands();
  if (ready) return started;
  if (started.pidfd) kill_and_wait(started.pidfd.get(), 10);
  if (!started.cgroup.empty()) ::rmdir(started.cgroup.c_str());
  return ready.error();
}

Status Launcher::attach(int daemon, const isolation::Changes& changes) {
  SBX_TRY(call(wire::Attach{wire::encode(changes)}, daemon));
  return {};
}

Result<Fd> Launcher::link_network(int daemon, const wire::LinkNetwork& request) {
  return std::move(SBX_TRY(call(request, daemon))[0]);
}

Result<Fd> Launcher::make_socket(int network, int domain, int type, int protocol,
                                 const std::optional<sockaddr_storage>& bind_to) {
  wire::MakeSocket request{domain, type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK), protocol, {}};
  if (bind_to) {
    request.address.assign(reinterpret_cast<const char*>(&*bind_to),
                           domain == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
  }
  return std::move(SBX_TRY(call(request, network))[0]);
}

Result<Fd> Launcher::open_locked(int dir, const std::string& name, int flags) {
  return std::move(SBX_TRY(call(wire::OpenLocked{name, flags}, dir))[0]);
}

Result<Fd> Launcher::mount_layers(const std::vector<std::string>& lowers,
                                  const std::string& writable) {
  return std::move(SBX_TRY(call(wire::MountLayers{lowers, writable}))[0]);
}

Result<Fd> Launcher::open_mount(int daemon, const std::string& path) {
  return std::move(SBX_TRY(call(wire::OpenMount{path}, daemon))[0]);
}

Status Launcher::as_owner(const std::function<Status()>& work) const {
  std::unique_lock lock(users_mutex_);
  const auto users = users_;
  lock.unlock();
  return users ? run_in_user_namespace(users->get(), work) : work();
}

Status Launcher::remove_tree(const std::string& path) const {
  const auto remove = [&] { return sbx::remove_tree(AT_FDCWD, path); };
  const Status removed = remove();
  return removed || options_.identity.privileged ? removed : as_owner(remove);
}

}  // namespace sbx::link
