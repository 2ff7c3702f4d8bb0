#include "loop/operation.hpp"

#include <sys/eventfd.h>

#include <algorithm>

#include "base/clock.hpp"
#include "base/text.hpp"

namespace sbx::loop {
namespace {

// How much streamed output may wait for the caller. An event weighs more than its bytes.
constexpr std::size_t kMostBacklog = 1 << 20;
std::size_t weight_of(const Event& event) { return event.data.capacity() + sizeof event; }

constexpr double kLongestWait = 1e9;

Error no_event() { return {Code::Timeout, "no event came in time"}; }

}  // namespace

std::string text_of(const Output& output) {
  if (output.total == output.data.size()) return to_utf8(output.data);
  // A character that the cut split goes with what was cut.
  std::string_view head = std::string_view(output.data).substr(0, output.head);
  std::string_view tail = std::string_view(output.data).substr(output.head);
  head.remove_suffix(unfinished_utf8(head));
  for (int i = 0; i < 3 && !tail.empty() && (tail[0] & 0xC0) == 0x80; ++i) tail.remove_prefix(1);
  const std::uint64_t cut = output.total - head.size() - tail.size();
  return to_utf8(head) + "\n[... " + std::to_string(cut) + " bytes truncated ...]\n" +
         to_utf8(tail);
}

Result<Event> Operation::next(double seconds) {
  std::unique_lock lock(mutex_);
  if (routed_) return invalid("the operation's events go to a queue");
  const auto ready = [this] { return !events_.empty() || delivered_; };
  const double deadline =
      monotonic_now() + (seconds < 0 ? kLongestWait : std::min(seconds, kLongestWait));
  if (!ready() && seconds != 0) {
    ++borrowers_;
    lock.unlock();
    loop_->run_until(
        [&] {
          const std::lock_guard relocked(mutex_);
          return ready();
        },
        deadline - monotonic_now());
    lock.lock();
    --borrowers_;
  }
  const std::chrono::duration<double> left(deadline - monotonic_now());
  if (!arrived_.wait_for(lock, left, ready)) return no_event();
  if (auto event = pop_locked()) return std::move(*event);
  return invalid("the operation's last event was taken already");
}

std::optional<Event> Operation::pop() {
  const std::lock_guard lock(mutex_);
  return pop_locked();
}

std::optional<Event> Operation::pop_locked() {
  if (events_.empty()) return std::nullopt;
  Event event = std::move(events_.front());
  events_.pop_front();
  backlog_ -= weight_of(event);
  delivered_ = event.kind == Event::Kind::Done;
  if (backlog_ <= kMostBacklog / 2) {
    for (Task& task : std::exchange(on_drained_, {})) loop_->post(std::move(task));
  }
  return event;
}

void Operation::push(Event event) {
  std::shared_ptr<Queue> queue;
  {
    const std::lock_guard lock(mutex_);
    if (abandoned_ || (finished_ && event.kind != Event::Kind::Done)) return;
    backlog_ += weight_of(event);
    events_.push_back(std::move(event));
    queue = queue_.lock();
    if (borrowers_ != 0) loop_->nudge();
  }
  if (queue) queue->announce(shared_from_this());
  arrived_.notify_all();
}

void Operation::cancel() {
  const std::lock_guard lock(mutex_);
  cancelled_ = true;
  if (on_cancel_) loop_->post(std::exchange(on_cancel_, nullptr));
}

void Operation::abandon() {
  cancel();
  std::deque<Event> dropped;  // destroyed after the lock is released
  const std::lock_guard lock(mutex_);
  abandoned_ = true;
  while (auto event = pop_locked()) dropped.push_back(std::move(*event));
}

Status Operation::route_to(const std::shared_ptr<Queue>& queue, std::uint64_t tag,
                           std::weak_ptr<void> owner) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(routed_, true)) return invalid("the operation is in a queue already");
  queue_ = queue;
  tag_ = tag;
  owner_ = std::move(owner);
  for (std::size_t i = 0; i < events_.size(); ++i) queue->announce(shared_from_this());
  return {};
}

struct Reply::Producer {
  explicit Producer(std::shared_ptr<Operation> of) : operation(std::move(of)) {}
  ~Producer() {
    if (!answered)
      contain([this] {
        finish(*operation, {.error = Error{Code::Closed, "the sandbox or its runtime is closed"}});
      });
  }
  std::shared_ptr<Operation> operation;
  std::atomic<bool> answered = false;
  std::function<Status()> condition;
  std::function<Status()> reason;
};

Reply::Reply(std::shared_ptr<Operation> operation)
    : producer_(std::make_shared<Producer>(std::move(operation))) {}

void Reply::finish(Operation& operation, Event event) {
  {
    std::vector<std::function<void(Event&)>> observers;
    Task unused;
    {
      const std::lock_guard lock(operation.mutex_);
      operation.finished_ = true;
      observers.swap(operation.on_done_);
      unused.swap(operation.on_cancel_);
    }
    for (auto at = observers.rbegin(); at != observers.rend(); ++at) contain([&] { (*at)(event); });
  }
  operation.push(std::move(event));
}

void Reply::done(Event event) const {
  // An observer may drop what holds this Reply.
  const auto operation = producer_->operation;
  if (!producer_->answered.exchange(true)) finish(*operation, std::move(event));
}

void Reply::fail(Error error) const {
  if (error.code == Code::Cancelled && !cancelled() && producer_->reason) {
    if (const Status wanted = producer_->reason(); !wanted) error = wanted.error();
  }
  done({.error = std::move(error)});
}

void Reply::output(Stream stream, std::string data) const {
  producer_->operation->push(
      {.kind = Event::Kind::Output, .stream = stream, .data = std::move(data)});
}

void Reply::progress(std::string_view phase, std::uint64_t done, std::uint64_t total) const {
  Operation& operation = *producer_->operation;
  if (const std::lock_guard lock(operation.mutex_); operation.events_.size() >= 16) return;
  operation.push({.kind = Event::Kind::Progress,
                  .json = R"({"phase":")" + std::string(phase) + R"(","done":)" +
                          std::to_string(done) + R"(,"total":)" + std::to_string(total) + "}"});
}

bool Reply::cancelled() const { return producer_->operation->cancelled_; }

void Reply::require(std::function<Status()> condition) const {
  producer_->condition = std::move(condition);
}

void Reply::explain_with(std::function<Status()> reason) const {
  producer_->reason = std::move(reason);
}

Status Reply::may_begin() const {
  if (cancelled()) return cancelled_error();
  return producer_->condition ? producer_->condition() : Status();
}

void Reply::on_cancel(Task task) const {
  Operation& operation = *producer_->operation;
  const std::lock_guard lock(operation.mutex_);
  if (operation.finished_) return;
  if (operation.cancelled_) {
    operation.loop_->post(std::move(task));
  } else {
    operation.on_cancel_.swap(task);
  }
}

bool Reply::congested(Task resume) const {
  Operation& operation = *producer_->operation;
  const std::lock_guard lock(operation.mutex_);
  if (operation.backlog_ < kMostBacklog) return false;
  operation.on_drained_.push_back(std::move(resume));
  return true;
}

void Reply::on_done(std::function<void(Event&)> observer) const {
  Operation& operation = *producer_->operation;
  const std::lock_guard lock(operation.mutex_);
  if (!operation.finished_) operation.on_done_.push_back(std::move(observer));
}

Result<std::shared_ptr<Queue>> Queue::make() {
  return std::make_shared<Queue>(
      SBX_TRY(own([&] { return ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); }, "eventfd")));
}

void Queue::announce(std::shared_ptr<Operation> operation) {
  const std::lock_guard lock(mutex_);
  ready_.push_back(std::move(operation));
  if (ready_.size() == 1) ::eventfd_write(signal_.get(), 1);
}

std::shared_ptr<Operation> Queue::take() {
  const std::lock_guard lock(mutex_);
  if (ready_.empty()) return nullptr;
  auto operation = std::move(ready_.front());
  ready_.pop_front();
  eventfd_t count = 0;
  if (ready_.empty()) ::eventfd_read(signal_.get(), &count);
  return operation;
}

Result<Queue::Item> Queue::next(double seconds) {
  const double deadline = monotonic_now() + (seconds < 0 ? 1e18 : seconds);
  do {
    // An operation that was freed since has no event and no owner any more.
    while (const auto operation = take()) {
      auto owner = operation->owner_.lock();
      auto event = operation->pop();
      if (owner && event) return Item{std::move(*event), operation->tag_, std::move(owner)};
    }
  } while (seconds != 0 && wait_readable(signal_.get(), deadline - monotonic_now()));
  return no_event();
}

}  // namespace sbx::loop
