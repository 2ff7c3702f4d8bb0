#include "instance/sandbox.hpp"

#include "base/clock.hpp"
#include "base/paths.hpp"
#include "instance/checkpoints.hpp"
#include "instance/snapshots.hpp"
#include "isolation/root.hpp"

namespace sbx::instance {
namespace {

constexpr std::size_t kEndedJobsKept = 16;
constexpr std::size_t kMostFileWriters = 64;

// The scratch directory, and each writable mount that is not in it.
std::vector<limits::WatchedDirectory> directories_to_watch(const volumes::Volumes& volumes,
                                                           double now) {
  std::vector<limits::WatchedDirectory> directories{{volumes.scratch()}};
  for (const isolation::Mount& mount : volumes.mounts()) {
    const auto counts_it = [&](const limits::WatchedDirectory& directory) {
      return is_beneath(mount.source, directory.path);
    };
    if (!mount.writable || std::ranges::any_of(directories, counts_it)) continue;
    directories.push_back({mount.source, mount.kind == isolation::Mount::Kind::Host ? now : 0});
  }
  return directories;
}

}  // namespace

Sandbox::Sandbox(Services& services, std::shared_ptr<PoolTemplate> pool, std::string id)
    : services_(services),
      pool_(std::move(pool)),
      id_(std::move(id)),
      volumes_(services.host(), pool_->root, services.state.scratch() + "/" + id_),
      calls_(std::make_shared<CallQueue>(services.loop)) {}

Error Sandbox::closed_error() const {
  const char* reason = close_reason_;
  if (reason != nullptr && !crash_.empty())
    return {Code::Closed, "sandbox " + id_ + " is closed: " + crash_, 0, reason};
  const std::string why = reason == nullptr ? "requested" : reason;
  return {Code::Closed, "sandbox " + id_ + " is closed (" + why + ")", 0, why};
}

void Sandbox::assign(control::Caller owner, config::ClaimOptions options, bool warm) {
  services_.loop->assert_current();
  if (state_ == State::Ready) state_ = State::Claiming;
  has_place_ = true;
  owner_ = std::move(owner);
  set_options(std::move(options));
  warm_ = warm;
}

void Sandbox::open(std::shared_ptr<Account> account) {
  services_.loop->assert_current();
  state_ = State::Open;
  account_ = std::move(account);
  created_ = wall_now();
  opened_at_ = monotonic_now();
  limiter_->set_shared(volumes_.shared_bytes());
  limiter_->watch(directories_to_watch(volumes_, created_));
  start_timers();
  services_.observer.on_opened(shared_from_this());
}

void Sandbox::close(const char* reason, loop::Task done) {
  services_.loop->assert_current();
  const auto self = shared_from_this();
  if (done && state_ == State::Gone) return done();
  if (done) after_gone_.push_back(std::move(done));
  if (state_ >= State::Closing) return;
  state_ = State::Closing;
  close_reason_ = reason;
  services_.observer.on_closing(*this);
  idle_timer_.stop();
  life_timer_.stop();
  const Error why = closed_error();
  // First, so that nothing below can begin a call, and under a Hold, so that it is not torn down
  // yet.
  const Hold closing = hold();
  calls_->close(why, [self] { self->tear_down(); });
  // Without a runner it is still being made, and a worker has these.
  if (runner_) {
    limiter_->stop();
    close_sessions(why);
    runner_->close(why);
    daemon_->close(why);
  }
  jobs_.clear();
  for (const auto& [id, watch] : std::exchange(watches_, {})) watch->close(why);
}

void Sandbox::submit(const loop::Reply& reply, Turn turn, std::function<void(Hold)> work) {
  services_.loop->dispatch(
      [self = shared_from_this(), reply, turn, work = std::move(work)]() mutable {
        if (self->state_ < State::Closing) self->note_activity(reply);
        self->calls_->submit(reply, turn, std::move(work));
      });
}

void Sandbox::submit(const loop::Reply& reply, Turn turn, loop::Workers& workers,
                     std::function<Status()> work) {
  submit(reply, turn, [this, reply, &workers, work = std::move(work)](Hold held) mutable {
    work_on(reply, workers, held ? std::move(held) : keep(), std::move(work));
  });
}

void Sandbox::work_on(const loop::Reply& reply, loop::Workers& workers, Hold held,
                      std::function<Status()> work) {
  const Status posted = workers.post(
      [this, reply, held = std::move(held), work = std::move(work)] {
        Status status = reply.may_begin();
        if (status) status = work();
        if (!status) reply.fail(close_reason_ != nullptr ? closed_error() : status.error());
      },
      owner_->tenant().name());
  if (!posted) reply.fail(posted.error());
}

void Sandbox::submit_command(const loop::Reply& reply, std::function<void()> work) {
  submit(reply, Turn::Shared, [this, reply, work = std::move(work)](const Hold&) {
    paused_ ? reply.fail({Code::Busy, "sandbox " + id_ + " is paused: resume it first"}) : work();
  });
}

void Sandbox::start_timers() {
  if (close_reason_ != nullptr) return;
  life_timer_.stop();
  if (const auto lifetime = options_->max_lifetime) {
    life_timer_.start(*services_.loop, opened_at_ + *lifetime - monotonic_now(),
                      [this] { close("lifetime"); });
  }
  has_idle_timeout_ = options_->idle_timeout.has_value();
  restart_idle_timer();
}

// Calls are counted even with no idle timeout, since an update can set one while they run.
void Sandbox::note_activity(const loop::Reply& reply) {
  ++calls_in_flight_;
  idle_timer_.stop();
  // Observers are destroyed when the call ends, or at once if it has.
  const Hold in_flight(this, [self = shared_from_this()](void*) {
    if (--self->calls_in_flight_ == 0 && self->has_idle_timeout_)
      self->services_.loop->post([self] { self->restart_idle_timer(); });
  });
  reply.on_done([in_flight](loop::Event&) {});
}

void Sandbox::restart_idle_timer() {
  idle_timer_.stop();
  const auto seconds = options_->idle_timeout;
  if (!seconds || close_reason_ != nullptr || calls_in_flight_ != 0 || paused_) return;
  idle_timer_.start(*services_.loop, *seconds, [this, seconds] { close_unless_visited(*seconds); });
}

// Traffic is asked about only now, so that it never has to wake this loop.
void Sandbox::close_unless_visited(double idle_timeout) {
  const double left = idle_timeout - network_.unvisited_for();
  if (left <= 0) return close("idle");
  idle_timer_.start(*services_.loop, left,
                    [this, idle_timeout] { close_unless_visited(idle_timeout); });
}

Result<std::string> Sandbox::add_watch(std::shared_ptr<FileWatch> watch) {
  if (close_reason_ != nullptr) return closed_error();
  if (watches_.size() == FileWatch::kMostInSandbox) {
    return Error{Code::Busy, "a sandbox can have at most " +
                                 std::to_string(FileWatch::kMostInSandbox) +
                                 " watches at once; close one first"};
  }
  std::string id = "w" + std::to_string(++watches_opened_);
  watches_[id] = std::move(watch);
  return id;
}

std::shared_ptr<FileWatch> Sandbox::find_watch(const std::string& id) const {
  const auto found = watches_.find(id);
  return found == watches_.end() ? nullptr : found->second;
}

void Sandbox::close_watch(const std::string& id) {
  if (const auto closed = watches_.extract(id)) closed.mapped()->close(FileWatch::closed_error());
}

Result<std::shared_ptr<void>> Sandbox::admit_writer() {
  if (open_writers_++ < kMostFileWriters)
    return std::shared_ptr<void>(this,
                                 [self = shared_from_this()](void*) { --self->open_writers_; });
  --open_writers_;
  return Error{Code::Busy, "a sandbox can have at most " + std::to_string(kMostFileWriters) +
                               " file writers at once; close or abort one first"};
}

void Sandbox::remember(std::shared_ptr<exec::Job> job) {
  jobs_.push_back(std::move(job));
  auto ended = static_cast<std::size_t>(
      std::ranges::count_if(jobs_, [](const auto& kept) { return kept->gone(); }));
  jobs_.remove_if([&](const auto& kept) { return kept->gone() && ended-- > kEndedJobsKept; });
}

Status Sandbox::as_owner(const std::function<Status()>& work) const {
  return as_owner_if(services_, volumes_.image() != nullptr, work);
}

files::Files Sandbox::files(std::string user) const {
  const loop::Reply nobody(std::make_shared<loop::Operation>(services_.loop));
  return {*services_.loop, *services_.launcher, daemon_, nobody, std::move(user)};
}

StoredFiles& Sandbox::stored_files() {
  if (!stored_files_) stored_files_ = std::make_shared<StoredFiles>();
  return *stored_files_;
}

session::Sessions& Sandbox::sessions() {
  services_.loop->assert_current();
  if (sessions_) return *sessions_;
  const auto take_turn = [this](loop::Task task) { take_running_turn(std::move(task)); };
  sessions_ = std::make_shared<session::Sessions>(runner_, pool_->config.interpreters,
                                                  pool_->config.preload, take_turn);
  return *sessions_;
}

void Sandbox::close_sessions(const Error& why) {
  if (const auto sessions = std::exchange(sessions_, nullptr)) sessions->close(why);
}

Result<net::Network*> Sandbox::network() {
  return network_.open(services_, daemon_->pidfd(), services_.observer.network_observer(*this));
}

Result<net::Traffic> Sandbox::traffic() const {
  const auto network = network_.get();
  return network ? network->traffic() : net::Traffic();
}

std::function<std::vector<std::string>()> Sandbox::note_denials() const {
  const auto network = network_.get();
  if (!network) return {};
  return [network, mark = network->mark()] { return network->denied_since(mark); };
}

}  // namespace sbx::instance
