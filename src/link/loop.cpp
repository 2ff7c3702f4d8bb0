#include "link/loop.hpp"

#include <uv.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <future>

#include "base/fd.hpp"
#include "base/thread.hpp"

namespace sbx::link {
namespace {

// libuv frees nothing, and needs a handle's memory until its close callback.
template <class State>
void close_and_delete(State* state) {
  ::uv_close(reinterpret_cast<uv_handle_t*>(&state->handle),
             [](uv_handle_t* handle) { delete static_cast<State*>(handle->data); });
}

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

}  // namespace

Loop::Loop() : loop_(std::make_unique<uv_loop_t>()), wake_(std::make_unique<uv_async_t>()) {}

Loop::~Loop() { stop(); }

Result<std::unique_ptr<Loop>> Loop::start() {
  if (const Status reserved = reserve_descriptors(); !reserved)
    return system_error("start event loop", {}, reserved.error().number);
  std::unique_ptr<Loop> self(new Loop());
  uv_loop_t* loop = self->loop_.get();
  if (const int status = ::uv_loop_init(loop); status < 0) {
    return system_error("start event loop", {}, -status);
  }
  self->wake_->data = self.get();
  ::uv_async_init(loop, self->wake_.get(),
                  [](uv_async_t* wake) { static_cast<Loop*>(wake->data)->run_posted(); });
  const auto run = [loop] {
    ::uv_run(loop, UV_RUN_DEFAULT);
    ::uv_run(loop, UV_RUN_NOWAIT);  // finishes closing handles
    ::uv_loop_close(loop);
  };
  auto thread = start_thread("sbx-loop", run);
  if (!thread) {
    ::uv_close(reinterpret_cast<uv_handle_t*>(self->wake_.get()), nullptr);
    run();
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
  if (posted_.size() == 1) ::uv_async_send(wake_.get());
  return true;
}

bool Loop::call(const Task& task) {
  // Dropping the promise wakes the caller, whether the task returned or threw.
  auto done = std::make_shared<std::promise<void>>();
  const std::future<void> finished = done->get_future();
  const bool posted = post([&task, done = std::move(done)] { task(); });
  finished.wait();
  return posted;
}

void Loop::stop() {
  if (!thread_.joinable()) return;
  post([this] { stopping_ = true; });
  thread_.join();
}

void Loop::run_posted() {
  std::vector<Task> tasks;
  {
    const std::lock_guard lock(mutex_);
    tasks.swap(posted_);
  }
  for (Task& task : tasks) contain(std::exchange(task, nullptr));
  if (!stopping_) return;
  const std::lock_guard lock(mutex_);
  if (!posted_.empty()) return;
  stopped_ = true;
  ::uv_close(reinterpret_cast<uv_handle_t*>(wake_.get()), nullptr);
  ::uv_stop(loop_.get());
}

struct Watch::State {
  uv_poll_t handle{};
  int events = 0;
  Callback callback;

  void arm() {
    ::uv_poll_start(&handle, events, [](uv_poll_t* poll, int status, int ready) {
      auto* self = static_cast<State*>(poll->data);
      if (status < 0) self->arm();  // libuv stops the handle on POLLERR
      contain([&] { self->callback(status < 0 ? self->events : ready & self->events); });
    });
  }
};
static_assert(Watch::kRead == UV_READABLE && Watch::kWrite == UV_WRITABLE);

void Watch::Closer::operator()(State* state) const { close_and_delete(state); }

Result<Watch> Watch::open(Loop& loop, int fd, int events, Callback callback) {
  auto state = std::make_unique<State>();
  if (const int status = ::uv_poll_init(loop.loop_.get(), &state->handle, fd); status < 0) {
    return system_error("watch descriptor", {}, -status);
  }
  state->handle.data = state.get();
  state->callback = std::move(callback);
  Watch watch;
  watch.state_.reset(state.release());
  watch.want(events);
  return watch;
}

void Watch::want(int events) {
  if (!state_ || state_->events == events) return;
  state_->events = events;
  state_->arm();
}

struct Timer::State {
  uv_timer_t handle{};
  Task task;
};

void Timer::Closer::operator()(State* state) const { close_and_delete(state); }

void Timer::start(Loop& loop, double seconds, Task task) {
  if (!state_) {
    state_.reset(new State());
    ::uv_timer_init(loop.loop_.get(), &state_->handle);
    state_->handle.data = state_.get();
  }
  state_->task = std::move(task);
  // The loop's clock is cached and rounded down, so refresh it and allow one tick more.
  ::uv_update_time(loop.loop_.get());
  const double milliseconds = seconds > 0 ? std::min(std::ceil(seconds * 1000) + 1, 1e15) : 0;
  const auto fire = [](uv_timer_t* timer) {
    contain(std::exchange(static_cast<State*>(timer->data)->task, nullptr));
  };
  ::uv_timer_start(&state_->handle, fire, static_cast<std::uint64_t>(milliseconds), 0);
}

bool Timer::pending() const { return state_ && state_->task; }

}  // namespace sbx::link
