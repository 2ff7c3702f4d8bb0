// wire owns the messages between the host, the launcher, each daemon and each keeper, and the
// sockets that carry them. It may include base.
//
// A request is answered by its Reply, with as many descriptors as that names, or by a Failure.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/result.hpp"

namespace sbx::wire {

// Both ends must be the same build; this catches a stale file at helper_path.
inline constexpr std::uint32_t kProtocol = 7;

enum class Type : std::uint8_t {
  Failure = 1,
  Reply,
  // host to launcher
  Hello,
  Create,
  Attach,
  MakeSocket,
  OpenLocked,
  // host to daemon
  Bind,
  NewKeeper,
  Sweep,
  Freeze,
  Inspect,
  Pin,
  OpenFile,
  ChangeFile,
  StatFile,
  // host to keeper, and back
  Start,
  Signal,
  Born,
  Started,
  Exited,
  // host to launcher
  SourcesMade,
  MountLayers,
  OpenMount,
  OpenUsers,
  LinkNetwork,
};

#define SBX_MESSAGE(type, ...)              \
  static constexpr Type kType = Type::type; \
  SBX_FIELDS(__VA_ARGS__)

struct Failure {
  std::int32_t number = 0;
  std::string step;
  std::string message;
  SBX_MESSAGE(Failure, number, step, message)
};

template <std::size_t Descriptors>
struct Done {
  static constexpr std::size_t kDescriptors = Descriptors;
  SBX_MESSAGE(Reply)
};

// ---- The launcher ------------------------------------------------------------------------------

struct Hello {
  std::uint32_t protocol = kProtocol;
  std::uint32_t uid = 0;      // of every sandbox, as the host sees it
  std::string cgroup_parent;  // to make this runtime's cgroup in; empty for the launcher's own
  bool in_scope = false;      // systemd delegated the launcher's own
  std::string cgroup_name;
  std::string common_filter;   // for itself, and so for every sandbox
  std::string sandbox_filter;  // to try
  std::uint8_t switches = 0;
  std::uint32_t first_id = 0;  // as root: IdMap::first for images
  bool trusted_marks = false;  // see isolation::OverlayStyle
  SBX_MESSAGE(Hello, protocol, uid, cgroup_parent, in_scope, cgroup_name, common_filter,
              sandbox_filter, switches, first_id, trusted_marks)

  // What the launcher found by trying it. An empty problem means that it works.
  struct Reply {
    static constexpr std::size_t kDescriptors = 0;
    std::int32_t landlock_abi = 0;
    std::string landlock_problem;
    std::string cgroup;  // the directory that it made, or empty
    std::vector<std::string> controllers;
    std::string cgroup_problem;
    std::uint32_t first_id = 0;  // IdMap::first, in its own user namespace
    SBX_MESSAGE(Reply, landlock_abi, landlock_problem, cgroup, controllers, cgroup_problem,
                first_id)
  };
};

// With the daemon's end of its socket, on which the daemon then sends Done or a Failure.
struct Create {
  std::string recipe;  // an isolation::Recipe
  std::string cgroup;  // a directory for its commands, or empty
  SBX_MESSAGE(Create, recipe, cgroup)
  using Reply = Done<1>;  // the daemon's pidfd
};

// Follows each Create, once the directories that its recipe mounts exist.
struct SourcesMade {
  SBX_MESSAGE(SourcesMade)
};

// With a daemon's pidfd. Only before its first command, or once all its processes have ended,
// unless the changes are `live`.
struct Attach {
  std::string changes;  // isolation::Changes
  SBX_MESSAGE(Attach, changes)
  using Reply = Done<0>;
};

// With a daemon's pidfd, once: see isolation::link_networks.
struct LinkNetwork {
  std::uint32_t relay = 0;
  std::uint8_t prefix = 0;
  std::uint32_t sandbox = 0;
  SBX_MESSAGE(LinkNetwork, relay, prefix, sandbox)
  using Reply = Done<1>;  // the relay's network namespace
};

// With a daemon's pidfd, or with what LinkNetwork gave: a socket in that network namespace.
struct MakeSocket {
  std::int32_t domain = 0;
  std::int32_t type = 0;
  std::int32_t protocol = 0;
  std::string address;  // a sockaddr to bind, or empty
  SBX_MESSAGE(MakeSocket, domain, type, protocol, address)
  using Reply = Done<1>;
};

// With a directory: opens one of its entries for reading, whatever its mode.
struct OpenLocked {
  std::string name;
  std::int32_t flags = 0;
  SBX_MESSAGE(OpenLocked, name, flags)
  using Reply = Done<1>;
};

// An overlay for the host's own use.
struct MountLayers {
  std::vector<std::string> lowers;
  std::string writable;
  SBX_MESSAGE(MountLayers, lowers, writable)
  using Reply = Done<1>;
};

// With a daemon's pidfd: one of its mounts, with nothing mounted in it.
struct OpenMount {
  std::string path;
  SBX_MESSAGE(OpenMount, path)
  using Reply = Done<1>;
};

struct OpenUsers {
  SBX_MESSAGE(OpenUsers)
  using Reply = Done<1>;  // the launcher's user namespace
};

// ---- The daemon --------------------------------------------------------------------------------

// The claim, and proof that the daemon lives. With `rearm`, every process ends, and later ones get
// these rules.
struct Bind {
  bool rearm = false;
  std::vector<std::string> writable;
  std::string filter;          // a further one, or empty
  std::string command_filter;  // in place of the recipe's
  bool give_workdir = false;   // with an image: a new workspace there becomes the user's
  SBX_MESSAGE(Bind, rearm, writable, filter, command_filter, give_workdir)
  using Reply = Done<0>;
};

// With the keeper's end of its socket. No reply but the keeper's own Born.
struct NewKeeper {
  SBX_MESSAGE(NewKeeper)
};

// Fine enough to tell which of two processes came first.
struct Moment {
  std::uint64_t boot_nanos = 0;  // CLOCK_BOOTTIME
  std::int32_t last_pid = 0;     // the newest pid inside
  SBX_FIELDS(boot_nanos, last_pid)
};

struct Usage {
  static constexpr std::size_t kDescriptors = 0;
  std::uint64_t cpu_micros = 0;
  std::uint64_t peak_bytes = 0;
  SBX_MESSAGE(Reply, cpu_micros, peak_bytes)
};

// Kills processes, and answers when they are dead. Those without a keeper are always among them.
struct Sweep {
  enum class Scope : std::uint8_t {
    Command,     // `keeper` and all beneath it
    Step,        // what began beneath `keeper` after `since`, except beneath an older job
    Everything,  // but the daemon
    Segments,    // no process, but SysV shared memory that nothing has attached
  };
  Scope scope = Scope::Command;
  std::int32_t keeper = 0;
  std::int32_t leader = 0;  // Step: spared, and not a job
  Moment since;
  std::int32_t leader_signal = 0;  // Step: sent to the leader first, if not 0
  std::int32_t signal = 0;         // Step: any other than SIGKILL is sent once, and not waited for
  SBX_MESSAGE(Sweep, scope, keeper, leader, since, leader_signal, signal)
  using Reply = Usage;  // of the dead that the daemon reaped
};

struct Freeze {
  bool frozen = false;
  SBX_MESSAGE(Freeze, frozen)
  using Reply = Done<0>;
};

struct Inspect {
  SBX_MESSAGE(Inspect)
  using Reply = Done<3>;  // the sandbox's /proc, /dev/shm and /proc/sysvipc/shm
};

// Puts every thread back on these processors.
struct Pin {
  std::vector<std::uint16_t> cpus;
  SBX_MESSAGE(Pin, cpus)
  using Reply = Done<0>;
};

// In a sandbox with an image, a request's `user` is "name", "uid" or either with ":group", as the
// sandbox's own /etc names them, and a path or `cwd` that starts with "~" starts at that user's
// home. One that it does not name is a Failure with the step "user". Elsewhere `user` is empty.

struct OpenFile {
  enum class Purpose : std::uint8_t { Read, List, Write };
  Purpose purpose = Purpose::Read;
  std::string path;
  bool follow = true;
  std::int32_t mode = -1;  // Write: to apply, if not negative
  std::string user;
  bool append = false;  // Write: keeps what the file holds
  SBX_MESSAGE(OpenFile, purpose, path, follow, mode, user, append)
  using Reply = Done<1>;
};

// An extended attribute, whose name starts with "user.".
struct Attribute {
  static constexpr std::size_t kMostBytes = 8192;  // in one message, with kOverhead for each
  static constexpr std::size_t kOverhead = 16;
  std::string name;
  std::string value;
  bool is_removed = false;
  SBX_FIELDS(name, value, is_removed)
};

struct ChangeFile {
  enum class Action : std::uint8_t {
    MakeDirectory,
    SetMode,  // of a directory
    Link,
    Remove,
    Rename,
    HardLink,
    SetMetadata,  // of the entry itself, even if it is a link
    CheckWrite    // changes nothing, but fails where an OpenFile to write would
  };
  static constexpr std::uint32_t kKeep = UINT32_MAX;  // as a mode, a uid or a gid
  Action action = Action::MakeDirectory;
  std::string path;
  std::string other;  // a link's target, or the new name
  std::uint32_t mode = 0;
  std::string user;
  std::uint32_t uid = kKeep;
  std::uint32_t gid = kKeep;
  std::int64_t mtime = -1;  // in nanoseconds; a negative one keeps the times
  std::vector<Attribute> attributes;
  SBX_MESSAGE(ChangeFile, action, path, other, mode, user, uid, gid, mtime, attributes)
  using Reply = Done<0>;
};

struct StatFile {
  std::string path;
  bool follow = false;
  std::string user;
  bool with_attributes = false;
  SBX_MESSAGE(StatFile, path, follow, user, with_attributes)

  struct Reply {
    static constexpr std::size_t kDescriptors = 0;
    std::uint32_t mode = 0;
    std::int64_t size = 0;
    std::int64_t seconds = 0;
    std::int64_t nanoseconds = 0;
    std::uint32_t uid = 0;
    std::uint32_t gid = 0;
    std::string target;   // of a symbolic link
    std::string link_id;  // the same for all names of a file; empty if it has only one
    std::vector<Attribute> attributes;  // as many as fit
    SBX_MESSAGE(Reply, mode, size, seconds, nanoseconds, uid, gid, target, link_id, attributes)
  };
};

// ---- A keeper ----------------------------------------------------------------------------------

struct Born {
  std::int32_t pid = 0;
  SBX_MESSAGE(Born, pid)
};

struct ProcessLimits {
  static constexpr std::uint64_t kNone = UINT64_MAX;
  std::uint64_t processes = kNone;
  std::uint64_t file_size = kNone;
  std::vector<std::uint16_t> cpus;  // empty: all
  SBX_FIELDS(processes, file_size, cpus)
  bool operator==(const ProcessLimits&) const = default;
};

// With the command's descriptors, from 0 up, or from 3 up on a terminal. The keeper answers with
// Started if asked, then Exited; or with a Failure.
struct Start {
  std::vector<std::string> argv;
  std::vector<std::string> env;
  std::string cwd;
  ProcessLimits limits;
  bool null_stdin = false;  // so the descriptors begin at 1
  bool announce = false;
  std::uint16_t rows = 0;  // not 0: on a terminal
  std::uint16_t cols = 0;
  std::string user;  // whose HOME, USER and LOGNAME it gets, where `env` has none
  SBX_MESSAGE(Start, argv, env, cwd, limits, null_stdin, announce, rows, cols, user)
};

// With the terminal's master, if there is one.
struct Started {
  std::int32_t pid = 0;
  SBX_MESSAGE(Started, pid)
};

struct Signal {
  std::int32_t number = 0;
  SBX_MESSAGE(Signal, number)
};

struct Exited {
  std::int32_t status = 0;  // as wait gives it
  Usage usage;
  bool alone = false;  // nothing that it started is left, and the keeper can serve again
  SBX_MESSAGE(Exited, status, usage, alone)
};

}  // namespace sbx::wire
