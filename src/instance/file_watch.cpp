#include "instance/file_watch.hpp"

#include "instance/sandbox.hpp"

namespace sbx::instance {
namespace {

// After events of which none was wanted, so that a stream of those cannot keep a worker busy.
constexpr double kRestSeconds = 0.005;

}  // namespace

void FileWatch::read(std::optional<double> timeout, const loop::Reply& reply, Answer answer) {
  Waiter& waiter = waiters_.emplace_back(Waiter{reply, std::move(answer)});
  if (timeout) {
    waiter.timeout.start(*sandbox_.services().loop, *timeout, [this, &waiter] {
      waiter.expired = true;
      if (fetching_) return;
      wait_readable(reader_->fd(), 0) ? fetch() : give_up_expired();
    });
  }
  reply.on_cancel([weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->serve();
  });
  serve();
}

void FileWatch::serve() {
  waiters_.remove_if([this](const Waiter& waiter) {
    if (const Status wanted = waiter.reply.may_begin(); !wanted) {
      waiter.reply.fail(wanted.error());
    } else if (!changes_.empty()) {
      waiter.answer(changes_.front());
      changes_.pop_front();
    } else if (ended_) {
      waiter.reply.fail(*ended_);
    } else {
      return false;
    }
    return true;
  });
  if (waiters_.empty() || fetching_ || rest_.pending()) return readable_.reset();
  if (readable_) return;
  auto watch = loop::Watch::open(*sandbox_.services().loop, reader_->fd(), loop::Watch::kRead,
                                 [this](int) { fetch(); });
  if (!watch) return close(watch.error());
  readable_ = watch.take();
}

void FileWatch::fetch() {
  fetching_ = true;
  readable_.reset();
  Services& services = sandbox_.services();
  const auto fetched = std::make_shared<std::vector<Change>>();
  const auto work = [&sandbox = sandbox_, user = user_, reader = reader_, fetched] {
    files::Files files = sandbox.files(user);
    return reader->read(files, *fetched);
  };
  const auto done = [self = shared_from_this(), fetched, &loop = *services.loop,
                     held = sandbox_.keep()](const Status& status) {
    self->fetching_ = false;
    if (self->ended_) return;
    std::ranges::move(*fetched, std::back_inserter(self->changes_));
    if (!status) {
      self->ended_ = status.error();
      self->reader_.reset();
    } else if (fetched->empty()) {
      self->rest_.start(loop, kRestSeconds, [raw = self.get()] { raw->serve(); });
    }
    self->serve();
    self->give_up_expired();
  };
  loop::offload(*services.loop, services.workers, work, done, sandbox_.owner()->tenant().name());
}

void FileWatch::give_up_expired() {
  waiters_.remove_if([](const Waiter& waiter) {
    if (waiter.expired) waiter.reply.fail({Code::Timeout, "no change came in time"});
    return waiter.expired;
  });
  serve();
}

void FileWatch::close(const Error& why) {
  ended_ = why;
  changes_.clear();
  rest_.stop();
  serve();
  reader_.reset();
}

}  // namespace sbx::instance
