#include "instance/call_queue.hpp"

#include <map>

#include "support/support.hpp"

namespace sbx::test {
namespace {

using instance::Turn;

// Each call is a letter. It notes that it began, and keeps its turn until it is released.
class QueuedCalls {
 public:
  ~QueuedCalls() {
    on_loop([this] { holds_.clear(); });
    loop_->stop();
  }

  void submit(char name, Turn turn, const std::function<Status()>& condition = {}) {
    const loop::Reply reply(operations_[name] = std::make_shared<loop::Operation>(loop_));
    if (condition) reply.require(condition);
    on_loop([&] {
      queue_->submit(reply, turn, [this, name, reply](instance::Hold hold) {
        begun += name;
        holds_[name] = std::move(hold);
        reply.done();
      });
    });
  }
  void release(char name) {
    on_loop([&] { holds_.erase(name); });
  }
  void cancel(char name) {
    on_loop([&] { operations_[name]->cancel(); });
  }
  void close() {
    on_loop([this] { queue_->close({Code::Closed, "closed"}, [this] { ++drained; }); });
  }
  Code error_of(char name) {
    const loop::Event event = must(operations_[name]->next(0));
    return event.error.value_or(Error{}).code;
  }

  std::string begun;
  int drained = 0;

 private:
  // Also waits for what the task posts.
  void on_loop(const loop::Task& task) {
    loop_->call(task);
    loop_->call([] {});
  }

  std::shared_ptr<loop::Loop> loop_ = must(loop::Loop::start());
  std::shared_ptr<instance::CallQueue> queue_ = std::make_shared<instance::CallQueue>(loop_);
  std::map<char, std::shared_ptr<loop::Operation>> operations_;
  std::map<char, instance::Hold> holds_;
};

}  // namespace

TEST_CASE_FIXTURE(QueuedCalls, "an exclusive call waits for all before it, and all after it wait") {
  submit('a', Turn::Shared);
  submit('b', Turn::Shared);
  submit('X', Turn::Exclusive);
  submit('c', Turn::Shared);
  submit('d', Turn::Shared);
  release('a');
  CHECK(begun == "ab");
  release('b');
  CHECK(begun == "abX");
  release('X');
  CHECK(begun == "abXcd");
}

TEST_CASE_FIXTURE(QueuedCalls, "a call that needs no turn passes an exclusive one") {
  submit('X', Turn::Exclusive);
  submit('a', Turn::Shared);
  submit('n', Turn::Now);
  CHECK(begun == "Xn");
}

TEST_CASE_FIXTURE(QueuedCalls, "a cancelled call leaves the queue, and those behind it begin") {
  submit('a', Turn::Shared);
  submit('X', Turn::Exclusive);
  submit('b', Turn::Shared);
  CHECK(begun == "a");
  cancel('X');
  CHECK(error_of('X') == Code::Cancelled);
  CHECK(begun == "ab");
}

TEST_CASE_FIXTURE(QueuedCalls, "a call that has lost its right while it waited never begins") {
  bool revoked = false;
  submit('X', Turn::Exclusive);
  submit('a', Turn::Shared, [&] { return revoked ? Error{Code::Unauthenticated} : Status(); });
  submit('b', Turn::Shared);
  revoked = true;
  release('X');
  CHECK(error_of('a') == Code::Unauthenticated);
  CHECK(begun == "Xb");
}

TEST_CASE_FIXTURE(QueuedCalls, "closing fails what waits or comes later, and drains once") {
  submit('X', Turn::Exclusive);
  submit('a', Turn::Shared);
  close();
  submit('n', Turn::Now);
  CHECK(error_of('a') == Code::Closed);
  CHECK(error_of('n') == Code::Closed);
  CHECK(drained == 0);
  release('X');
  CHECK(drained == 1);
  CHECK(begun == "X");
}

}  // namespace sbx::test
