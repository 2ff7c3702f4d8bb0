// A slow call in flight. The runtime holds a Reply and produces events; the caller holds the
// Operation and takes them, directly or through a Queue. All of it is thread-safe.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "base/fd.hpp"
#include "loop/loop.hpp"

namespace sbx::loop {

enum class Stream : std::uint8_t { None, Out, Err };

// What was kept of one stream.
struct Output {
  std::string data;
  std::uint64_t total = 0;  // more than data.size() if it was cut,
  std::size_t head = 0;     // which was after this many bytes
};

// As valid UTF-8, with a line that marks the cut.
std::string text_of(const Output& output);

// How a command ended.
struct Ending {
  std::string reason = "exited";
  int exit_code = 0;
  int signal = 0;
  double duration = 0;
  double cpu_time = -1;
  std::int64_t peak_memory = -1;
};

struct Outcome {
  Ending ending;
  Output out;
  Output err;
  bool restarted = false;
  bool truncated = false;  // something other than a stream did not fit
  std::vector<std::string> denied;
  std::string json;  // a further object for sbx_result.json, or empty
};

// An object that an event hands to the caller.
struct Delivery {
  enum class Kind : std::uint8_t { Sandbox, Process, Session, Forward, Socket, Follower, Writer };
  Delivery(Kind of, std::shared_ptr<void> thing, Task if_unwanted = {})
      : kind(of), object(std::move(thing)), unwanted(std::move(if_unwanted)) {}
  Delivery(const Delivery&) = delete;
  Delivery& operator=(const Delivery&) = delete;
  ~Delivery() {
    if (unwanted) contain(unwanted);
  }

  Kind kind;
  std::shared_ptr<void> object;
  Task unwanted;  // run, on any thread, if the caller never takes it
};

struct Event {
  enum class Kind : std::uint8_t { Done = 1, Output, Progress };
  Kind kind = Kind::Done;
  Stream stream = Stream::None;
  std::string data;
  std::uint64_t skipped = 0;
  std::string json;
  std::optional<Error> error;
  std::shared_ptr<Outcome> outcome;
  std::shared_ptr<Delivery> delivery;
};

class Queue;

class Operation : public std::enable_shared_from_this<Operation> {
 public:
  explicit Operation(std::shared_ptr<Loop> loop) : loop_(std::move(loop)) {}

  // Code::Timeout if no event comes in time; a negative time has no end.
  Result<Event> next(double seconds);
  void cancel();
  // Cancels, and drops every event from now on.
  void abandon();
  // `owner` goes along with each event.
  Status route_to(const std::shared_ptr<Queue>& queue, std::uint64_t tag,
                  std::weak_ptr<void> owner);

 private:
  friend class Reply;
  friend class Queue;
  void push(Event event);
  std::optional<Event> pop();
  std::optional<Event> pop_locked();

  std::shared_ptr<Loop> loop_;
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<Event> events_;
  std::size_t backlog_ = 0;
  int borrowers_ = 0;  // callers that may be running the loop while they wait
  std::atomic<bool> cancelled_ = false;
  bool finished_ = false;
  bool delivered_ = false;
  bool abandoned_ = false;
  bool routed_ = false;
  Task on_cancel_;
  std::vector<Task> on_drained_;
  std::vector<std::function<void(Event&)>> on_done_;
  std::weak_ptr<Queue> queue_;
  std::uint64_t tag_ = 0;
  std::weak_ptr<void> owner_;
};

// Copies share one operation. The first final event counts; if the last copy goes without one, the
// operation fails, so that no caller waits for ever.
class Reply {
 public:
  explicit Reply(std::shared_ptr<Operation> operation);

  void done(Event event = {}) const;
  void fail(Error error) const;
  void settle(const Status& status) const { status ? done() : fail(status.error()); }
  void output(Stream stream, std::string data) const;
  // Dropped while the caller has events still to take.
  void progress(std::string_view phase, std::uint64_t done, std::uint64_t total) const;

  [[nodiscard]] bool cancelled() const;
  // Before the call is handed on: what must still hold when it has had to wait.
  void require(std::function<Status()> condition) const;
  // The same, for why work may give up that its caller has not cancelled, as when its sandbox
  // closes. `fail` gives that error in place of Code::Cancelled.
  void explain_with(std::function<Status()> reason) const;
  // Why work that has waited must not begin: it was cancelled, or the condition has failed.
  [[nodiscard]] Status may_begin() const;
  // Runs on the loop, once, if the caller cancels or has cancelled. Replaces the one before. It may
  // be destroyed on any thread, so it should hold only weak pointers.
  void on_cancel(Task task) const;
  // Whether the caller lags. If so, `resume` runs on the loop when it has caught up.
  [[nodiscard]] bool congested(Task resume) const;
  // Sees, and may amend, the final event before the caller does, on the thread that finishes.
  // Observers run newest first, and are destroyed before the caller wakes.
  void on_done(std::function<void(Event&)> observer) const;

 private:
  struct Producer;
  static void finish(Operation& operation, Event event);
  std::shared_ptr<Producer> producer_;
};

inline Error cancelled_error() { return {Code::Cancelled, "the operation was cancelled"}; }

class Queue {
 public:
  struct Item {
    Event event;
    std::uint64_t tag;
    std::shared_ptr<void> owner;
  };

  explicit Queue(Fd eventfd) : signal_(std::move(eventfd)) {}
  static Result<std::shared_ptr<Queue>> make();
  [[nodiscard]] int fd() const { return signal_.get(); }
  Result<Item> next(double seconds);

 private:
  friend class Operation;
  void announce(std::shared_ptr<Operation> operation);
  std::shared_ptr<Operation> take();

  Fd signal_;
  std::mutex mutex_;
  std::deque<std::shared_ptr<Operation>> ready_;  // one entry for each event
};

}  // namespace sbx::loop
