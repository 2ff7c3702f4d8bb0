// The daemon's handle on the process that forks keepers.
#pragma once

#include <deque>

#include "helper/helper.hpp"

namespace sbx::helper {

class Nursery {
 public:
  Nursery(const isolation::Recipe& recipe, Fd cgroup_procs);

  // Starts it, straight in `cgroup` unless that is -1. The daemon may do that only before it
  // becomes the sandbox's user, so such a nursery locks itself down, when its first request comes.
  Status start(int cgroup);
  // With an image, tells such a nursery, if there is one, which user namespace to enter.
  Status send_users(int users);
  // Has a keeper made on `socket`. Starts a nursery if there is none, or if a command killed it.
  // A failure is told on `socket`. It never waits: a request that does not fit yet is kept.
  void request_keeper(Fd socket);
  // While requests are kept, the descriptor to poll for room before `send_kept`; otherwise -1.
  [[nodiscard]] int congested() const { return kept_.empty() ? -1 : socket_.get(); }
  void send_kept();
  // Later nurseries get these rules. The present one must have been killed.
  void rearm(std::vector<std::string> writable, std::string command_filter);
  // Puts the calling process under the commands' Landlock rules.
  [[nodiscard]] Status restrict_files() const;

 private:
  [[nodiscard]] Status ask(const Fd& keeper) const;
  [[nodiscard]] Status prepare(bool privileged, Fd users) const;
  [[noreturn]] void run(int socket, bool privileged) const;

  std::vector<std::string> filters_;
  std::string command_filter_;
  std::vector<std::string> writable_;
  bool has_image_;
  bool landlock_;
  std::uint8_t switches_;
  Fd cgroup_procs_;
  Fd socket_;
  std::deque<Fd> kept_;
};

}  // namespace sbx::helper
