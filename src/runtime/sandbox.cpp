#include "runtime/sandbox.hpp"

#include "base/clock.hpp"
#include "base/text.hpp"
#include "isolation/root.hpp"
#include "runtime/runtime.hpp"
#include "runtime/sessions/sessions.hpp"

namespace sbx::runtime {
namespace {

constexpr std::size_t kEndedJobsKept = 16;

}  // namespace

Error Sandbox::closed_error() const {
  const char* reason = close_reason_;
  if (reason != nullptr && !crash_.empty())
    return {Code::Closed, "sandbox " + id + " is closed: " + crash_, 0, reason};
  const std::string why = reason == nullptr ? "requested" : reason;
  return {Code::Closed, "sandbox " + id + " is closed (" + why + ")", 0, why};
}

Json Sandbox::describe() const {
  return {{"id", id},
          {"warm", warm},
          {"pool", options.pool},
          {"tenant", owner->tenant().name()},
          {"metadata", options.metadata},
          {"created", created},
          {"warnings", warnings},
          {"options", describe_options()}};
}

Json Sandbox::describe_options() const {
  const auto or_null = [](const auto& limit) { return limit ? Json(*limit) : Json(); };
  const auto given = [&](const char* key) {
    return options.given.contains(key) && options.given[key].is_array() ? options.given[key]
                                                                        : Json::array();
  };
  Json targets = Json::array();
  for (const SandboxSettings* source :
       std::array<const SandboxSettings*, 2>{&profile->config.settings, &options.settings}) {
    for (const isolation::Mount& mount : source->mounts)
      targets.push_back({{"target", to_utf8(mount.target)}, {"writable", mount.writable}});
  }
  const limits::Limits& limits = options.settings.limits;
  return {{"workdir", to_utf8(options.settings.workdir)},
          {"in_host_directory", !options.directory.empty()},
          {"mounts", targets},
          {"allow", given("allow")},
          {"host_ports", given("host_ports")},
          {"memory", or_null(limits.memory)},
          {"cpus", or_null(limits.cpus)},
          {"processes", or_null(limits.processes)},
          {"disk", or_null(limits.disk)}};
}

void Sandbox::open() {
  stage_ = Stage::Open;
  created = wall_now();
  std::vector<limits::WatchedDirectory> directories{{scratch}};
  for (const isolation::Mount& mount : mounts) {
    const auto counts_it = [&](const limits::WatchedDirectory& directory) {
      return isolation::is_beneath(mount.source, directory.path);
    };
    if (!mount.writable || std::ranges::any_of(directories, counts_it)) continue;
    directories.push_back({mount.source, mount.kind == isolation::Mount::Kind::Host ? created : 0});
  }
  limiter->watch(directories);
  if (options.max_lifetime)
    life_timer_.start(runtime.loop(), *options.max_lifetime, [this] { close("lifetime"); });
  restart_idle_timer();
  runtime.publish(shared_from_this());
}

void Sandbox::close(const char* reason, loop::Task done) {
  const auto self = shared_from_this();
  if (done && gone_) return done();
  if (done) after_gone_.push_back(std::move(done));
  if (close_reason_ != nullptr) return;
  close_reason_ = reason;
  runtime.withdraw(*this);
  idle_timer_.stop();
  life_timer_.stop();
  const Error why = closed_error();
  // Without a runner it is still being made, and a worker has these.
  if (runner) {
    limiter->stop();
    close_sessions(*this, why);
    runner->close(why);
    daemon->close(why);
  }
  jobs_.clear();
  take_turns();
}

Hold Sandbox::hold() {
  ++holds_;
  return {this, [self = shared_from_this()](void*) mutable {
            loop::Loop& loop = self->runtime.loop();
            const auto release = [sandbox = std::move(self)] {
              if (--sandbox->holds_ == 0) sandbox->exclusive_ = false;
              sandbox->take_turns();
            };
            loop.post(release);
          }};
}

void Sandbox::take_turns() {
  while (!waiting_.empty()) {
    const bool closed = close_reason_ != nullptr;
    const bool cancelled = waiting_.front().reply.cancelled();
    const bool blocked = exclusive_ || (waiting_.front().turn == Turn::Exclusive && holds_ > 0);
    if (!closed && !cancelled && blocked) return;
    const Waiting next = std::move(waiting_.front());
    waiting_.pop_front();
    const Status wanted = closed ? closed_error() : next.reply.may_begin();
    if (!wanted) {
      next.reply.fail(wanted.error());
    } else {
      exclusive_ = next.turn == Turn::Exclusive;
      next.work(hold());
    }
  }
  if (close_reason_ != nullptr && holds_ == 0 && !tearing_down_) tear_down();
}

void Sandbox::submit(const loop::Reply& reply, Turn turn, std::function<void(Hold)> work) {
  runtime.loop().dispatch(
      [self = shared_from_this(), reply, turn, work = std::move(work)]() mutable {
        if (self->close_reason_ != nullptr) return reply.fail(self->closed_error());
        self->note_activity(reply);
        if (turn == Turn::Now) return work(nullptr);
        if (self->exclusive_ || turn == Turn::Exclusive || !self->waiting_.empty()) {
          reply.on_cancel([weak = self->weak_from_this()] {
            const auto sandbox = weak.lock();
            if (!sandbox) return;
            sandbox->waiting_.remove_if([](const Waiting& waiting) {
              if (waiting.reply.cancelled()) waiting.reply.fail(loop::cancelled_error());
              return waiting.reply.cancelled();
            });
            sandbox->take_turns();
          });
        }
        self->waiting_.push_back({reply, turn, std::move(work)});
        self->take_turns();
      });
}

void Sandbox::submit(const loop::Reply& reply, Turn turn, loop::Workers& workers,
                     std::function<Status()> work) {
  submit(reply, turn, [this, reply, &workers, work = std::move(work)](Hold held) mutable {
    const Status posted =
        workers.post([this, reply, held = held ? std::move(held) : hold(), work = std::move(work)] {
          Status status = reply.may_begin();
          if (status) status = work();
          if (!status) reply.fail(close_reason_ != nullptr ? closed_error() : status.error());
        });
    if (!posted) reply.fail(posted.error());
  });
}

void Sandbox::note_activity(const loop::Reply& reply) {
  if (!options.idle_timeout) return;
  ++calls_;
  idle_timer_.stop();
  // Observers are destroyed when the call ends, or at once if it has.
  const Hold in_flight(this, [self = shared_from_this()](void*) {
    self->runtime.loop().post([self] {
      if (--self->calls_ == 0) self->restart_idle_timer();
    });
  });
  reply.on_done([in_flight](loop::Event&) {});
}

void Sandbox::restart_idle_timer() {
  if (!options.idle_timeout || close_reason_ != nullptr) return;
  idle_timer_.start(runtime.loop(), *options.idle_timeout, [this] { close("idle"); });
}

void Sandbox::remember(std::shared_ptr<exec::Job> job) {
  jobs_.push_back(std::move(job));
  auto ended = static_cast<std::size_t>(
      std::ranges::count_if(jobs_, [](const auto& kept) { return kept->gone(); }));
  jobs_.remove_if([&](const auto& kept) { return kept->gone() && ended-- > kEndedJobsKept; });
}

}  // namespace sbx::runtime
