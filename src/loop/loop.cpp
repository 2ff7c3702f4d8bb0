#include "loop/loop.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <uv.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <future>
#include <optional>

#include "base/clock.hpp"
#include "base/thread.hpp"

namespace sbx::loop {
namespace {

// A longer wait gains nothing from the saved wake-up, and would hold back the caller's signals.
constexpr double kLongestLoan = 0.01;
constexpr std::size_t kStackNeeded = 256 << 10;
// What a round leaves to do gets a few more, and then goes to the loop's own thread.
constexpr int kRoundsInTurn = 4;
constexpr double kNever = 1e9;

// The loop that this thread is running.
thread_local const Loop* running = nullptr;

// libuv aborts if its first pipe cannot be made, so prove that enough descriptors are free. Any of
// 0, 1 and 2 that the host has closed gets /dev/null for good: a socket of ours there would receive
// whatever the host prints.
Status reserve_descriptors() {
  std::vector<Fd> held(16);
  for (Fd& fd : held) {
    fd = SBX_TRY(open_at(AT_FDCWD, "/dev/null", O_RDWR));
    if (fd.get() <= STDERR_FILENO) fd.release();
  }
  return {};
}

// What libuv opens for a loop. It has no call that lists them.
std::array<int, 4> descriptors_of(const uv_loop_t& loop) {
  return {loop.backend_fd, loop.async_io_watcher.fd, loop.signal_pipefd[0], loop.signal_pipefd[1]};
}

int open_loop(uv_loop_t& loop) {
  const DelayForks delay;
  const int status = ::uv_loop_init(&loop);
  if (status == 0) std::ranges::for_each(descriptors_of(loop), mark_descriptor);
  return status;
}

timespec to_timespec(double seconds) {
  const double whole = std::floor(seconds);
  return {static_cast<time_t>(whole), static_cast<long>((seconds - whole) * 1e9)};
}

}  // namespace

// On AMD's Zen 3 the kernel copies several times slower to an address just past a page's start,
// which is where malloc puts a large block.
struct alignas(4096) Loop::Buffer {
  std::array<char, kBufferSize> bytes;
};

// A caller's turn at the loop, during which the loop's own thread does not hear of events.
class Loop::Loan {
 public:
  explicit Loan(Loop& loop) : loop_(loop) {
    if (running != nullptr || stack_left() < kStackNeeded) return;
    // A pinned or niced thread would slow every sandbox, and so would the workers that it started.
    if (own_scheduling() != loop.scheduling_) return;
    turn_ = std::unique_lock(loop.turn_, std::try_to_lock);
    if (turn_ && loop.stopping_) turn_.unlock();
    if (!turn_) return;
    signals_.emplace();
    running = &loop;
    (void)loop.listen(EPOLL_CTL_MOD, 0);
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    if (!turn_) return;
    loop_.set_alarm();
    (void)loop_.listen(EPOLL_CTL_MOD, EPOLLIN);
    running = nullptr;
    turn_.unlock();  // before any handler runs
  }
  explicit operator bool() const { return turn_.owns_lock(); }

 private:
  Loop& loop_;
  std::unique_lock<std::mutex> turn_;
  std::optional<BlockedSignals> signals_;
};

Loop::Loop() : loop_(std::make_unique<uv_loop_t>()), wake_(std::make_unique<uv_async_t>()) {}

Loop::~Loop() { stop(); }

Result<std::unique_ptr<Loop>> Loop::start() {
  constexpr const char* kStep = "start event loop";
  if (const Status reserved = reserve_descriptors(); !reserved)
    return system_error(kStep, {}, reserved.error().number);
  std::unique_ptr<Loop> self(new Loop());
  self->bell_ = SBX_TRY(own([&] { return ::epoll_create1(EPOLL_CLOEXEC); }, kStep));
  self->alarm_ =
      SBX_TRY(own([&] { return ::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC); }, kStep));
  epoll_event expiry{EPOLLIN | EPOLLET, {}};
  SBX_TRY(check(::epoll_ctl(self->bell_.get(), EPOLL_CTL_ADD, self->alarm_.get(), &expiry), kStep));

  uv_loop_t* loop = self->loop_.get();
  if (const int status = open_loop(*loop); status < 0) return system_error(kStep, {}, -status);
  loop->data = self.get();
  ::uv_async_init(loop, self->wake_.get(), nullptr);
  const Status listening = self->listen(EPOLL_CTL_ADD, EPOLLIN);
  auto thread = listening ? start_thread("sbx-loop", [raw = self.get()] { raw->serve(); })
                          : listening.error();
  if (!thread) {
    self->close();
    return thread.error();
  }
  self->thread_ = thread.take();
  return self;
}

bool Loop::post(Task task) {
  // The wake-up is sent under the lock, so that it cannot race with the handle's closing.
  const std::lock_guard lock(mutex_);
  if (stopped_) return false;
  posted_.push_back(std::move(task));
  if (posted_.size() == 1 && running != this) ::uv_async_send(wake_.get());
  return true;
}

bool Loop::dispatch(Task task) {
  const Loan loan(*this);
  const bool posted = post(std::move(task));
  if (loan) work();
  return posted;
}

bool Loop::call(const Task& task) {
  // Dropping the promise wakes the caller, whether the task returned or threw.
  auto done = std::make_shared<std::promise<void>>();
  const std::future<void> finished = done->get_future();
  const bool posted = post([&task, done = std::move(done)] { task(); });
  finished.wait();
  return posted;
}

void Loop::run_until(const std::function<bool()>& ready, double seconds) {
  const Loan loan(*this);
  if (!loan) return;
  const double deadline = monotonic_now() + std::min(seconds, kLongestLoan);
  while (!stopping_ && !ready()) {
    const double left = deadline - monotonic_now();
    if (left <= 0) return;
    const timespec wait = to_timespec(std::min(left, idle_time()));
    pollfd events{::uv_backend_fd(loop_.get()), POLLIN, 0};
    ::ppoll(&events, 1, &wait, nullptr);
    work();
  }
}

void Loop::assert_current() const {
#ifdef SBX_TEST_SWITCHES
  if (running != this) std::abort();
#endif
}

void Loop::nudge() {
  if (running != this) post([] {});
}

void Loop::stop() {
  if (!thread_.joinable()) return;
  post([this] { stopping_ = true; });
  thread_.join();
}

void Loop::serve() {
  running = this;
  for (;;) {
    {
      const std::lock_guard turn(turn_);
      work();
      if (stopping_ && close_if_drained()) return;
      set_alarm();
    }
    epoll_event event{};
    ::epoll_wait(bell_.get(), &event, 1, -1);
  }
}

// Does what is due, and never waits.
void Loop::work() {
  for (int round = 0; round < kRoundsInTurn; ++round) {
    run_posted();
    watches_changed_ = false;
    ::uv_run(loop_.get(), UV_RUN_NOWAIT);
    if (idle_time() > 0) return;
  }
}

void Loop::run_posted() {
  std::vector<Task> tasks;
  {
    const std::lock_guard lock(mutex_);
    tasks.swap(posted_);
  }
  for (Task& task : tasks) contain(std::exchange(task, nullptr));
}

// The seconds until there is work, unless an event comes first.
double Loop::idle_time() {
  // libuv tells the kernel of a changed watch only in its next round.
  if (watches_changed_ || stopping_) return 0;
  if (const std::lock_guard lock(mutex_); !posted_.empty()) return 0;
  ::uv_update_time(loop_.get());
  const int milliseconds = ::uv_backend_timeout(loop_.get());
  return milliseconds < 0 ? kNever : milliseconds / 1e3;
}

// One that is set too early stays: most timers are stopped long before they are due.
void Loop::set_alarm() {
  const double idle = idle_time();
  const double now = monotonic_now();
  if (idle == kNever || (alarm_at_ > now && alarm_at_ <= now + idle)) return;
  alarm_at_ = now + idle;
  const itimerspec once{{}, to_timespec(alarm_at_)};
  ::timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &once, nullptr);
}

Status Loop::listen(int operation, std::uint32_t events) {
  epoll_event wanted{events, {}};
  return check(::epoll_ctl(bell_.get(), operation, ::uv_backend_fd(loop_.get()), &wanted),
               "start event loop");
}

bool Loop::close_if_drained() {
  {
    const std::lock_guard lock(mutex_);
    if (!posted_.empty()) return false;
    stopped_ = true;
  }
  close();
  return true;
}

void Loop::close() {
  ::uv_close(reinterpret_cast<uv_handle_t*>(wake_.get()), nullptr);
  ::uv_run(loop_.get(), UV_RUN_NOWAIT);  // finishes closing handles
  const DelayForks delay;
  std::ranges::for_each(descriptors_of(*loop_), unmark_descriptor);
  ::uv_loop_close(loop_.get());
  // Handles keep this object long after it has stopped.
  bell_.reset();
  alarm_.reset();
  buffer_.reset();
}

std::span<char> Loop::buffer() {
  if (!buffer_) buffer_ = std::make_unique_for_overwrite<Buffer>();
  return buffer_->bytes;
}

}  // namespace sbx::loop
