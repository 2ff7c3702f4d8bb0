#include "instance/call_queue.hpp"

namespace sbx::instance {

void CallQueue::submit(const loop::Reply& reply, Turn turn, std::function<void(Hold)> work) {
  loop_->assert_current();
  if (closed_) return reply.fail(*closed_);
  if (turn == Turn::Now) return work(nullptr);
  if (exclusive_ || turn == Turn::Exclusive || !waiting_.empty()) {
    reply.on_cancel([weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->drop_cancelled();
    });
  }
  waiting_.push_back({reply, turn, std::move(work)});
  take_turns();
}

Hold CallQueue::hold() { return counted_in(&CallQueue::holds_); }

Hold CallQueue::keep() { return counted_in(&CallQueue::keeps_); }

Hold CallQueue::counted_in(std::size_t CallQueue::* count) {
  loop_->assert_current();
  ++(this->*count);
  return {this, [self = shared_from_this(), count](void*) mutable {
            const auto loop = self->loop_;
            loop->post([queue = std::move(self), count] {
              --(*queue.*count);
              if (queue->holds_ == 0) queue->exclusive_ = false;
              queue->take_turns();
            });
          }};
}

void CallQueue::close(Error why, loop::Task drained) {
  loop_->assert_current();
  closed_ = std::move(why);
  drained_ = std::move(drained);
  take_turns();
}

void CallQueue::drop_cancelled() {
  waiting_.remove_if([](const Waiting& waiting) {
    if (waiting.reply.cancelled()) waiting.reply.fail(loop::cancelled_error());
    return waiting.reply.cancelled();
  });
  take_turns();
}

void CallQueue::take_turns() {
  const auto self = shared_from_this();
  while (!waiting_.empty()) {
    const bool blocked = exclusive_ || (waiting_.front().turn == Turn::Exclusive && holds_ > 0);
    if (blocked && !closed_ && !waiting_.front().reply.cancelled()) return;
    const Waiting next = std::move(waiting_.front());
    waiting_.pop_front();
    const Status wanted = closed_ ? *closed_ : next.reply.may_begin();
    if (!wanted) {
      next.reply.fail(wanted.error());
    } else {
      exclusive_ = next.turn == Turn::Exclusive;
      next.work(hold());
    }
  }
  if (holds_ == 0 && keeps_ == 0 && drained_) std::exchange(drained_, nullptr)();
}

}  // namespace sbx::instance
