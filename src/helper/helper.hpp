// helper owns the one executable that runs outside the host process. It may include wire, isolation
// and base. Each of its roles has a single thread, and is forked from the one before:
//
//   launcher  One for each runtime, outside every sandbox. Has capabilities: as root the machine's,
//             else those of a user namespace of its own. Talks only to the host.
//   daemon    Pid 1 of a sandbox. Builds the root, then gives up privilege, or with an image all
//             but root's over the sandbox itself. Opens files, and kills. Stays outside the cgroup
//             that limits the commands.
//   nursery   Inside that cgroup, and under Landlock. Forks keepers, as children of the daemon, so
//             that all commands share one Landlock domain and can inspect each other. Many
//             sandboxes need only one keeper, so it becomes the first itself, and forks its
//             successor when a second is asked for.
//   keeper    The subreaper of one command at a time. Talks straight to the host. A command can
//             kill it; its processes then fall to the daemon, which kills them.
#pragma once

#include <sys/resource.h>

#include <functional>

#include "base/fd.hpp"
#include "isolation/recipe.hpp"
#include "wire/channel.hpp"

namespace sbx::helper {

// Where the host puts the launcher's descriptors.
inline constexpr int kHostSocket = 3;
inline constexpr int kHostProcess = 4;
// Where commands find the daemon's socket, under the switch kLeakSocket.
inline constexpr int kLeakedSocket = 99;

// What a daemon starts with.
struct DaemonInputs {
  isolation::Recipe recipe;
  Fd gate;  // for await_trees
  Fd socket;
  Fd cgroup;  // both empty without cgroups
  Fd cgroup_procs;
  int launcher = -1;           // its pidfd
  bool has_other_ids = false;  // than root, for an image
};

// What the first keeper still holds of the nursery that it was.
struct NurserySocket {
  Fd socket;
  std::function<bool()> hand_over;  // for when that is readable; true once another process has it
};

[[noreturn]] void run_launcher(bool privileged);
[[noreturn]] void run_daemon(DaemonInputs inputs);
[[noreturn]] void run_keeper(Fd socket, NurserySocket nursery = {});

// Closes every descriptor from 3 up, except these.
void close_others(std::vector<int> kept);
// Readable when a child changes state. Blocks SIGCHLD.
Result<Fd> watch_children();
void clear_signals(int watcher);
wire::Usage usage_of(const rusage& usage);

// Decodes the packet as a Request, and sends the handler's result back. False if it is not one.
template <class Request, class Handler>
bool serve(int socket, wire::Packet& packet, std::size_t descriptors, Handler handler) {
  const auto request = packet.as<Request>(descriptors);
  if (!request) return false;
  using Reply = typename Request::Reply;
  auto result = handler(*request);
  using Returned = decltype(result);
  if (!result) {
    (void)wire::send_failure(socket, packet.id, result.error());
  } else if constexpr (std::is_same_v<Returned, Status>) {
    (void)wire::send(socket, packet.id, Reply{});
  } else if constexpr (std::is_same_v<Returned, Result<Reply>>) {
    (void)wire::send(socket, packet.id, *result);
  } else {
    std::vector<int> fds;
    if constexpr (std::is_same_v<Returned, Result<Fd>>) {
      fds.push_back(result->get());
    } else {
      for (const Fd& fd : *result) fds.push_back(fd.get());
    }
    if (const Status sent = wire::send(socket, packet.id, Reply{}, fds); !sent) {
      (void)wire::send_failure(socket, packet.id, sent.error());
    }
  }
  return true;
}

}  // namespace sbx::helper
