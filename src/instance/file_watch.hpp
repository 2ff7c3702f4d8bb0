// One watch on a sandbox's files, and those who wait for its next change. On the loop only.
//
// Events are read only while somebody waits, so a watch that is forgotten holds no more than the
// kernel's queue.
#pragma once

#include <deque>
#include <list>

#include "files/change_reader.hpp"

namespace sbx::instance {

class Sandbox;

class FileWatch : public std::enable_shared_from_this<FileWatch> {
 public:
  static constexpr std::size_t kMostInSandbox = 16;
  // Gives a change to a caller.
  using Answer = std::function<void(const Change&)>;

  static Error closed_error() { return {Code::Closed, "the watch is closed"}; }

  // `sandbox` closes it before it goes.
  FileWatch(Sandbox& sandbox, std::string user, std::shared_ptr<files::ChangeReader> reader)
      : sandbox_(sandbox), user_(std::move(user)), reader_(std::move(reader)) {}

  // A timeout of 0 polls.
  void read(std::optional<double> timeout, const loop::Reply& reply, Answer answer);
  void close(const Error& why);

 private:
  struct Waiter {
    loop::Reply reply;
    Answer answer;
    loop::Timer timeout = {};
    bool expired = false;
  };
  void serve();
  void fetch();
  void give_up_expired();

  Sandbox& sandbox_;
  std::string user_;
  std::shared_ptr<files::ChangeReader> reader_;
  loop::Watch readable_;
  loop::Timer rest_;
  bool fetching_ = false;
  std::deque<Change> changes_;
  std::optional<Error> ended_;
  std::list<Waiter> waiters_;
};

}  // namespace sbx::instance
