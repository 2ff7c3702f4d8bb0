#include "exec/job.hpp"

#include <re2/re2.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "exec/run.hpp"

namespace sbx::exec {
namespace {

// How far back `expect` looks again when more arrives, and so the longest match that it is sure to
// find. Searching everything each time would let a chatty command hold the loop.
constexpr std::uint64_t kExpectWindow = 65536;

}  // namespace

Result<Pattern> compile_pattern(const std::string& pattern) {
  auto compiled = std::make_shared<const RE2>(pattern, RE2::Quiet);
  if (!compiled->ok())
    return invalid("pattern " + quote(pattern) + ": " + to_utf8(compiled->error()));
  return compiled;
}

Job::Job(loop::Loop& loop, const Command& command, std::string id)
    : loop_(loop),
      id_(std::move(id)),
      words_(command.script ? std::vector{command.script->substr(0, 4096)} : command.argv),
      is_script_(command.script),
      on_terminal_(command.rows != 0),
      has_input_(command.open_stdin || on_terminal_),
      block_writer_(command.block_writer),
      max_output_(command.max_output),
      started_(wall_now()),
      kept_out_(max_output_),
      kept_err_(max_output_) {}

void Job::start(Runner& runner, const Command& command, std::string id, Started started,
                Ended ended) {
  const auto job = std::make_shared<Job>(runner.loop(), command, std::move(id));
  job->on_started_ = std::move(started);
  job->on_ended_ = std::move(ended);
  const auto close = [job] {
    job->out_.close();
    job->err_.close();
    job->in_.close();
    job->gone_ = true;
  };
  Launch launch;
  auto pipes = plumb(runner, command, launch);
  const Status connected =
      pipes ? job->connect(std::move(pipes->in), std::move(pipes->out), std::move(pipes->err))
            : pipes.error();
  if (!connected) {
    job->end(connected.error());
    return close();
  }

  const auto on_started = [job](Fd terminal) {
    if (const auto process = job->process_.lock()) job->pid_ = process->pid();
    auto input = terminal ? duplicate(terminal.get()) : Fd();
    const Status attached =
        input ? job->connect(input.take(), std::move(terminal), {}) : input.error();
    if (!attached) job->kill({});
    std::exchange(job->on_started_, nullptr)(attached ? Result(job) : attached.error());
  };
  job->process_ = runner.start(
      std::move(launch), {on_started, [job](auto ending) { job->end(std::move(ending)); }, close});
  if (!command.timeout) return;
  job->timeout_.start(runner.clock(), *command.timeout, [process = job->process_] {
    if (const auto alive = process.lock()) alive->kill("timeout");
  });
}

Status Job::connect(Fd in, Fd out, Fd err) {
  if (in) in_.open(loop_, std::move(in));
  if (out)
    SBX_TRY(
        out_.open(loop_, std::move(out), [this](auto data) { accept(loop::Stream::Out, data); }));
  if (err)
    SBX_TRY(
        err_.open(loop_, std::move(err), [this](auto data) { accept(loop::Stream::Err, data); }));
  return {};
}

void Job::accept(loop::Stream stream, std::string_view data) {
  (stream == loop::Stream::Out ? kept_out_ : kept_err_).append(data);
  unread_.append(stream, data);
  received_ += data.size();
  for (const auto& weak : followers_) {
    const auto follower = weak.lock();
    if (!follower || follower->closed) continue;
    follower->unread.append(stream, data);
    waiters_.remove_if(
        [&](const auto& waiter) { return waiter->follower == follower && answer(*waiter); });
    follower->unread.trim(follower->max_output);
  }
  serve();
}

void Job::end(Result<loop::Ending> ending) {
  timeout_.stop();
  input_ender_.stop();
  for (Inlet* inlet : {&out_, &err_}) inlet->drain();
  for (Inlet* inlet : {&out_, &err_}) inlet->discard();
  in_.close();
  followers_.clear();
  std::shared_ptr<loop::Outcome> outcome;
  if (ending) {
    outcome = std::make_shared<loop::Outcome>(
        loop::Outcome{ending.take(), kept_out_.take(), kept_err_.take()});
    end_ = outcome;
  } else {
    end_ = ending.error();
  }
  if (on_ended_)
    std::exchange(on_ended_, nullptr)(outcome.get(), outcome ? nullptr : &end_->error());
  if (on_started_)
    std::exchange(on_started_, nullptr)(ending ? Result(shared_from_this()) : ending.error());
  serve();
}

bool Job::answer_expect(Waiter& waiter) {
  const std::string_view bytes = unread_.bytes();
  const std::uint64_t fresh = received_ - std::exchange(waiter.searched, received_) + kExpectWindow;
  const re2::StringPiece text(bytes.data(), bytes.size());
  re2::StringPiece match;
  if (waiter.pattern->Match(text, bytes.size() - std::min<std::uint64_t>(fresh, bytes.size()),
                            bytes.size(), RE2::UNANCHORED, &match, 1)) {
    loop::Event event = unread_.take(static_cast<std::size_t>(match.end() - text.begin()));
    event.data = to_utf8(event.data);
    waiter.reply.done(std::move(event));
    return true;
  }
  if (!end_) return false;
  waiter.reply.fail(!*end_ ? end_->error()
                           : Error{Code::NotFound, "the output ended without a match for " +
                                                       quote(waiter.pattern->pattern()) +
                                                       last_words()});
  return true;
}

std::string Job::last_words() const {
  const std::string_view bytes = unread_.bytes();
  return "; the last unread output is " +
         quote(bytes.substr(bytes.size() - std::min<std::size_t>(bytes.size(), 200)));
}

bool Job::answer(Waiter& waiter) {
  // Output that a cancelled call took would be lost.
  if (waiter.reply.cancelled()) {
    waiter.reply.fail(loop::cancelled_error());
    return true;
  }
  if (waiter.kind == Waiter::Kind::Expect) return answer_expect(waiter);
  Backlog& unread = waiter.follower ? waiter.follower->unread : unread_;
  if (waiter.kind == Waiter::Kind::Read && !unread.bytes().empty()) {
    waiter.reply.done(unread.take_piece());
    return true;
  }
  if (waiter.follower && waiter.follower->closed) {
    waiter.reply.done();
    return true;
  }
  if (!end_) return false;
  if (!*end_) {
    waiter.reply.fail(end_->error());
    return true;
  }
  if (waiter.kind == Waiter::Kind::Wait) unread_.clear();
  waiter.reply.done({.outcome = waiter.kind == Waiter::Kind::Read ? nullptr : **end_});
  return true;
}

void Job::serve() {
  waiters_.remove_if([this](const auto& waiter) { return answer(*waiter); });
  // Someone who waits for the end or for a match will not read, so blocking would never end.
  const bool block = block_writer_ && std::ranges::all_of(waiters_, [](const auto& waiter) {
                       return waiter->follower != nullptr;
                     });
  if (!block) unread_.trim(max_output_);
  if (end_) return;
  const bool full = block && unread_.bytes().size() >= max_output_;
  out_.pause(full);
  err_.pause(full);
}

void Job::add(Waiter waiter, std::optional<double> timeout) {
  const auto added = std::make_shared<Waiter>(std::move(waiter));
  const auto give_up = [weak_job = weak_from_this(), weak = std::weak_ptr(added)](bool cancelled) {
    const auto job = weak_job.lock();
    const auto waiting = weak.lock();
    if (!job || !waiting) return;
    job->waiters_.remove(waiting);
    const std::string what = waiting->pattern
                                 ? "no match for " + quote(waiting->pattern->pattern()) +
                                       " came in time" + job->last_words()
                             : waiting->kind == Waiter::Kind::Read ? "no output came in time"
                                                                   : "the process is still running";
    waiting->reply.fail(cancelled ? loop::cancelled_error() : Error{Code::Timeout, what});
    job->serve();
  };
  if (answer(*added)) return serve();
  if (timeout == 0.0) return give_up(false);
  waiters_.push_back(added);
  if (timeout) added->timeout.start(loop_, *timeout, [give_up] { give_up(false); });
  added->reply.on_cancel([give_up] { give_up(true); });
  serve();
}

void Job::read(std::optional<double> timeout, const loop::Reply& reply) {
  add({Waiter::Kind::Read, reply}, timeout);
}

void Job::expect(Pattern pattern, std::optional<double> timeout, const loop::Reply& reply) {
  add({Waiter::Kind::Expect, reply, std::move(pattern)}, timeout);
}

void Job::wait(std::optional<double> timeout, const loop::Reply& reply) {
  add({timeout == 0.0 ? Waiter::Kind::Poll : Waiter::Kind::Wait, reply}, timeout);
}

Result<std::shared_ptr<Follower>> Job::follow(std::uint64_t max_output) {
  std::erase_if(followers_, [](const auto& weak) {
    const auto follower = weak.lock();
    return !follower || follower->closed;
  });
  if (followers_.size() == kMostFollowers) {
    return Error{Code::Busy, "a process can have at most " + std::to_string(kMostFollowers) +
                                 " followers at once; close one first"};
  }
  auto follower = std::make_shared<Follower>(Follower{shared_from_this(), max_output});
  if (running()) followers_.push_back(follower);
  return follower;
}

void Job::read(std::shared_ptr<Follower> follower, std::optional<double> timeout,
               const loop::Reply& reply) {
  add({Waiter::Kind::Read, reply, {}, std::move(follower)}, timeout);
}

void Job::unfollow(Follower& follower) {
  follower.closed = true;
  follower.unread.clear();
  serve();
}

void Job::write(std::string data, const loop::Reply& reply) {
  if (!has_input_)
    return reply.fail(invalid("the process has no input: spawn it with stdin or a pty"));
  if (end_ && !*end_) return reply.fail(end_->error());
  input_ender_.stop();
  // What was queued is still written; only the wait for it ends.
  const auto waiting = std::make_shared<loop::Reply>(reply);
  reply.on_cancel([weak = std::weak_ptr(waiting)] {
    if (const auto unanswered = weak.lock()) unanswered->fail(loop::cancelled_error());
  });
  in_.write(std::move(data), [waiting](const Status& status) { waiting->settle(status); });
}

void Job::close_stdin(const loop::Reply& reply) {
  on_terminal_ ? input_ender_.start() : in_.finish();
  reply.done();
}

Status Job::resize(std::uint16_t rows, std::uint16_t cols) {
  if (!on_terminal_) return invalid("the process has no terminal: spawn it with a pty");
  const winsize size{rows, cols, 0, 0};
  return in_.fd() < 0 ? Status() : check(::ioctl(in_.fd(), TIOCSWINSZ, &size), "resize terminal");
}

void Job::signal(int number) {
  if (const auto process = process_.lock()) process->signal(number);
}

void Job::kill(loop::Task done) {
  if (const auto process = process_.lock()) return process->kill("killed", std::move(done));
  if (done) done();
}

}  // namespace sbx::exec
