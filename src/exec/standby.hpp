// A bash that an idle keeper has started ahead, for the next script. helper/gated_shell.hpp says
// how.
//
// It exists only while nothing else runs in the sandbox, and the next start uses it or kills it. So
// no command sees it or can take it over, and it needs no watching and takes nobody's place under
// the limits. That holds only where the sandbox cannot change bash itself: Setting::shell_is_fixed.
#pragma once

#include "exec/runner.hpp"

namespace sbx::exec {

class Standby {
 public:
  // What a later script must have in common with this command; nothing if none can be started
  // ahead.
  static std::optional<Command> pattern_of(const Command& command);
  Standby(Runner& runner, int keeper_socket, Command pattern);

  std::optional<StandardPipes> take(const Command& command, Launch& launch);

 private:
  void start();
  void expire();

  Runner& runner_;
  int keeper_socket_;
  Command pattern_;
  Launch launch_;
  StandardPipes pipes_;  // empty while there is no shell
  std::shared_ptr<void> allowance_;
  link::Timer timer_;
};

}  // namespace sbx::exec
