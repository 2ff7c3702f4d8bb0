// What waits on the loop: Watch and Timer.
#include <uv.h>

#include <algorithm>
#include <cmath>

#include "loop/loop.hpp"

namespace sbx::loop {
namespace {

// libuv frees nothing, and needs a handle's memory until its close callback.
template <class State>
void close_and_delete(State* state) {
  ::uv_close(reinterpret_cast<uv_handle_t*>(&state->handle),
             [](uv_handle_t* handle) { delete static_cast<State*>(handle->data); });
}

}  // namespace

struct Watch::State {
  uv_poll_t handle{};
  int events = 0;
  Callback callback;

  void arm() {
    static_cast<Loop*>(handle.loop->data)->watches_changed_ = true;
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

}  // namespace sbx::loop
