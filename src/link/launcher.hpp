// link owns the connections to the launcher and to each daemon. It may include loop, wire,
// isolation and base.
//
// This is the host's connection to the launcher. Every call blocks, and may come from any thread
// but the loop's. A launcher that has died is replaced at the next call; its sandboxes died with
// it.
#pragma once

#include <sys/socket.h>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "base/ids.hpp"
#include "isolation/recipe.hpp"
#include "link/identity.hpp"
#include "wire/channel.hpp"

namespace sbx::link {

// What sandboxes with an image get on this host.
struct ImageAbilities {
  IdMap ids;                   // as `Launcher::as_owner` sees them
  bool trusted_marks = false;  // see isolation::OverlayStyle
  // A short name, for a directory of layers: it differs whenever the host's ids or the marks do.
  std::string flavour;
};

// A sandbox that has answered the handshake.
struct Started {
  Fd socket;
  Fd pidfd;
  Fd keeper;           // the socket of one that has been asked for
  std::string cgroup;  // its directory, or empty
};

// Whether that file is the very helper that is embedded, and so lacks none of its fixes.
bool is_own_helper(const char* path);

class Launcher {
 public:
  struct Options {
    std::string helper_path;    // empty: the embedded one
    std::string cgroup_parent;  // empty: look for one
    std::string common_filter;
    std::string sandbox_filter;
    std::uint8_t switches = 0;
    Identity identity;
  };

  static Result<std::unique_ptr<Launcher>> start(Options options);
  ~Launcher();

  // What the first launcher found this host able to do. A later one that can do less is refused.
  [[nodiscard]] const wire::Hello::Reply& abilities() const { return abilities_; }
  [[nodiscard]] const Identity& identity() const { return options_.identity; }
  [[nodiscard]] const ImageAbilities& images() const { return images_; }

  // `name` is for its cgroup. `make_sources` runs while the launcher starts the daemon, and holds
  // up its other callers, so it must be quick.
  Result<Started> create(const isolation::Recipe& recipe, const std::string& name,
                         const std::function<Status()>& make_sources);
  Status attach(int daemon, const isolation::Changes& changes);
  Result<Fd> link_network(int daemon, const wire::LinkNetwork& request);
  // `network` is a daemon's pidfd, or what `link_network` gave.
  Result<Fd> make_socket(int network, int domain, int type, int protocol,
                         const std::optional<sockaddr_storage>& bind_to);
  // Opens an entry for reading whatever its mode, without following a link. Heeds O_PATH and
  // O_DIRECTORY.
  Result<Fd> open_locked(int dir, const std::string& name, int flags);
  // A detached overlay of `lowers`, top first, which lasts until the descriptor is closed.
  // `writable` holds the empty directories "upper" and "work", and its upper can become a layer.
  // Without it the overlay is read-only, and needs two lowers.
  Result<Fd> mount_layers(const std::vector<std::string>& lowers, const std::string& writable = {});
  // The mount at `path` in a sandbox, without those beneath it.
  Result<Fd> open_mount(int daemon, const std::string& path);

  // Runs `work` with power over the files and processes of all the sandboxes' users. Without root,
  // that is in the launcher's user namespace: see link/borrowed_rights.hpp for what `work` may do.
  Status as_owner(const std::function<Status()>& work) const;
  // sbx::remove_tree, whichever of those users own what it holds.
  Status remove_tree(const std::string& path) const;

 private:
  explicit Launcher(Options options) : options_(std::move(options)) {}
  Result<wire::Hello::Reply> connect();
  Result<wire::Hello::Reply> connect(const std::vector<std::string>& wrapper);
  Status ensure_running();
  Status fetch_users();
  void disconnect();
  template <class Request>
  Result<wire::Answer<typename Request::Reply>> exchange(
      const Request& request, std::span<const int> fds,
      const std::function<void()>& meanwhile = {});
  template <class Request>
  Result<std::vector<Fd>> call(const Request& request, int fd = -1);

  Options options_;
  wire::Hello::Reply abilities_;
  ImageAbilities images_;
  // The launcher's user namespace, unless the host is root. Any thread may be using the last one's.
  std::shared_ptr<const Fd> users_;
  mutable std::mutex users_mutex_;
  const pid_t host_ = ::getpid();
  std::mutex mutex_;
  Fd socket_;
  Fd process_;
  std::string cgroup_;
};

// Kills the process behind a pidfd, and says whether it was gone in time.
bool kill_and_wait(int pidfd, double seconds);

}  // namespace sbx::link
