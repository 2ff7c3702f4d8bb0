// The order in which one sandbox's calls begin.
#pragma once

#include <list>
#include <memory>

#include "loop/operation.hpp"

namespace sbx::instance {

// A turn lasts while any copy of its Hold does, and so do the sandbox's directories, even if it
// closes. It may be released on any thread.
using Hold = std::shared_ptr<void>;

enum class Turn : std::uint8_t {
  Now,        // touches no file and starts nothing, so it waits for nobody and gets no Hold
  Shared,     // waits while an exclusive call has its turn, or is ahead in the queue
  Exclusive,  // waits until every other Hold is released
};

// On the loop only.
class CallQueue : public std::enable_shared_from_this<CallQueue> {
 public:
  explicit CallQueue(std::shared_ptr<loop::Loop> loop) : loop_(std::move(loop)) {}

  // Runs `work` when its turn comes, which may be at once. Fails `reply` instead if the queue
  // closes, or the caller cancels or is revoked, before then.
  void submit(const loop::Reply& reply, Turn turn, std::function<void(Hold)> work);
  // A shared turn that does not wait.
  Hold hold();
  // Takes no turn, and so delays no call. It only keeps the sandbox's directories.
  Hold keep();
  // Fails the calls that wait, and all later ones, with `why`. `drained` runs once no Hold is left.
  void close(Error why, loop::Task drained);

 private:
  struct Waiting {
    loop::Reply reply;
    Turn turn;
    std::function<void(Hold)> work;
  };
  Hold counted_in(std::size_t CallQueue::* count);
  void drop_cancelled();
  void take_turns();

  std::shared_ptr<loop::Loop> loop_;
  std::list<Waiting> waiting_;
  std::size_t holds_ = 0;
  std::size_t keeps_ = 0;
  bool exclusive_ = false;
  std::optional<Error> closed_;
  loop::Task drained_;
};

}  // namespace sbx::instance
