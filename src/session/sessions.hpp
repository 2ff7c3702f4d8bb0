// session owns shells and interpreters. It may include exec, and what that includes.
//
// This is the set of them in one sandbox. On the loop only.
#pragma once

#include <map>
#include <memory>

#include "session/session.hpp"

namespace sbx::session {

class Sessions {
 public:
  // `preload` is for Python if `interpreters` names it, and else for JavaScript.
  Sessions(std::shared_ptr<exec::Runner> runner, std::vector<std::string> interpreters,
           std::vector<std::string> preload, TakeTurn take_turn);

  // Starts the interpreters ahead of a claim. `ready` runs even if one fails: its first cell will
  // say why.
  void warm(loop::Task ready);
  // A session of the caller's own. It lives until it, or this, is closed. An empty `user` is the
  // sandbox's own, and only that user gets an interpreter that was started ahead.
  std::shared_ptr<Session> open(Kind kind, std::string user = {});
  // The one that run_code uses.
  std::shared_ptr<Session> usual(Kind kind);
  // Interrupts its running cell, if there is one.
  void interrupt_usual(Kind kind);
  void close(const Error& why);

 private:
  std::shared_ptr<exec::Runner> runner_;
  std::vector<std::string> interpreters_;
  std::vector<std::string> preload_;
  TakeTurn take_turn_;
  std::vector<std::shared_ptr<Session>> all_;
  std::map<Kind, std::shared_ptr<Session>> spare_;  // started ahead, and not yet anyone's
  std::map<Kind, std::shared_ptr<Session>> usual_;
};

}  // namespace sbx::session
