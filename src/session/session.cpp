#include "session/session.hpp"

#include <algorithm>

#include "base/descriptor_room.hpp"

namespace sbx::session {
namespace {

// Room for a large preload on a busy machine.
constexpr double kStartPatience = 120;
// What a new shell gives up of the last one's surroundings, as starts fail.
constexpr int kWithoutDirectory = 1;
constexpr int kWithoutExports = 2;
constexpr int kStartsToTry = 4;
// Steps that cannot write can still make empty files.
constexpr std::uint64_t kHarmlessOverrun = 256 << 10;

}  // namespace

std::shared_ptr<void> after_last(loop::Task task) {
  return {nullptr, [task = std::move(task)](void*) {
            if (task) loop::contain(task);
          }};
}

Session::Session(std::shared_ptr<exec::Runner> runner, Kind kind, std::string user,
                 std::vector<std::string> preload, TakeTurn take_turn)
    : runner_(std::move(runner)),
      kind_(kind),
      user_(std::move(user)),
      preload_(std::move(preload)),
      take_turn_(std::move(take_turn)) {}

void Session::warm(std::function<void(Status)> done) {
  if (closed_) return done(*closed_);
  warming_.push_back(std::move(done));
  patience_.start(runner_->clock(), kStartPatience, [this] {
    const auto self = shared_from_this();
    retire_driver();
    start_failure_ = Error{Code::Timeout, std::string("the ") + name_of(kind_) + " did not start"};
    advance();
  });
  advance();
}

// Runs after every change, and does whatever can be done next.
void Session::advance() {
  const auto self = shared_from_this();
  const auto step_waits = [&] {
    return !steps_.empty() && steps_.front()->stage == Step::Stage::Waiting;
  };
  while (!closed_ && (step_waits() || (steps_.empty() && !warming_.empty()))) {
    if (step_waits() && !steps_.front()->deadline.pending() && steps_.front()->command.timeout) {
      steps_.front()->deadline.start(runner_->clock(), *steps_.front()->command.timeout, [this] {
        shared_from_this()->halt(std::shared_ptr(steps_.front()), Step::Halt::Timeout);
      });
    }
    const Result<bool> ready = make_ready();
    if (ready && !*ready) return;
    failed_starts_ = 0;
    patience_.stop();
    for (const auto& done : std::exchange(warming_, {})) done(ready ? Status() : ready.error());
    if (!step_waits()) continue;
    const Status wanted = ready ? steps_.front()->reply.may_begin() : ready.error();
    wanted ? send(*steps_.front()) : answer(std::shared_ptr(steps_.front()), wanted.error());
  }
}

// A restore ends every process, ready or not. That says nothing of whether they can start.
void Session::start_over_after_restore() {
  if (std::exchange(times_emptied_, runner_->times_emptied()) == runner_->times_emptied()) return;
  retire_driver();
  retire_holder(holder_);
  retire_holder(next_holder_);
  failed_starts_ = 0;
  start_failure_.reset();
  if (!steps_.empty()) steps_.front()->attempts = 0;
}

Result<bool> Session::make_ready() {
  if (!admitted_) SBX_TRY(admit_descriptors(Demand::Newcomer, "another shell or interpreter"));
  admitted_ = true;
  if (!steps_.empty() && !count_disk(steps_.front())) return false;
  start_over_after_restore();
  const bool driver = SBX_TRY(make_driver_ready());
  if (turn_ == Turn::Asked) return false;
  const bool holder = SBX_TRY(make_holder_ready());
  return driver && holder;
}

// Whether the disk's count is one that the step can start on.
bool Session::count_disk(const std::shared_ptr<Step>& step) {
  exec::LimitHooks& hooks = runner_->limit_hooks();
  if (step->count == Step::Count::Stale) {
    const bool asked = hooks.recount([self = weak_from_this(), weak = std::weak_ptr(step)] {
      if (const auto waiting = weak.lock()) waiting->count = Step::Count::Fresh;
      if (const auto session = self.lock()) session->advance();
    });
    step->count = asked ? Step::Count::Asked : Step::Count::Fresh;
  }
  if (!hooks.full_disk()) overrun_ = 0;
  return step->count == Step::Count::Fresh;
}

Result<bool> Session::make_driver_ready() {
  if (start_failure_) return *std::exchange(start_failure_, std::nullopt);
  const bool read_only = overrun_ > kHarmlessOverrun;
  if (driver_ && (driver_->read_only() != read_only || !driver_->fits(*runner_, user())))
    retire_driver();
  if (driver_) return driver_->ready();
  const exec::Setting& setting = runner_->setting;
  if (kind_ == Kind::Shell && !setting.has_bash() && !setting.has_image()) {
    return Error{Code::Unsupported, "a shell needs bash, which the sandbox's root does not have"};
  }
  const auto self = weak_from_this();
  if (turn_ == Turn::Needed) {
    turn_ = Turn::Asked;
    take_turn_([self] {
      const auto session = self.lock();
      if (!session) return;
      session->turn_ = Turn::Granted;
      session->advance();
      if (session->turn_ == Turn::Granted) session->turn_ = Turn::Needed;
    });
  }
  if (turn_ == Turn::Asked) return false;
  turn_ = Turn::Needed;
  const auto on_frame = [self](Frame frame) {
    if (const auto session = self.lock()) session->on_frame(std::move(frame));
  };
  const auto on_ended = [self](Result<loop::Ending> ending) {
    if (const auto session = self.lock()) session->on_driver_ended(std::move(ending));
  };
  Surroundings found = surroundings(failed_starts_);
  found.read_only = read_only;
  driver_ =
      SBX_TRY(Driver::start(*runner_, kind_, preload_, std::move(found), {on_frame, on_ended}));
  remember(driver_->process());
  return false;
}

Result<bool> Session::make_holder_ready() {
  // A driver can reach only the descriptors of a process of its own user.
  if (holder_ && (holder_->failure() || holder_->user() != user())) retire_holder(holder_);
  if (next_holder_ && next_holder_->pid() != 0) {
    retire_holder(holder_);
    holder_ = std::move(next_holder_);
    return make_holder_ready();
  }
  if (next_holder_ && next_holder_->failure()) {
    const Error failure = *std::exchange(next_holder_, nullptr)->failure();
    // Where jobs have used up the process limit, a step must still be able to end them.
    return holder_ ? Result<bool>(true) : failure;
  }
  if (next_holder_) return false;
  if (holder_ && (steps_.empty() || holder_->unshared(steps_.front()->command))) return true;
  next_holder_ = SBX_TRY(Holder::start(*runner_, user(), [self = weak_from_this()] {
    if (const auto session = self.lock()) session->advance();
  }));
  remember(next_holder_->process());
  return false;
}

void Session::on_state(Frame frame) {
  if (frame.type == Frame::Type::Exports) {
    // If the shell could not list them, what it said next has run into this frame.
    const bool listed = frame.text.empty() || frame.text.starts_with("declare ");
    if (listed && !frame.cut) exports_ = std::move(frame.text);
  } else if (!frame.cut && frame.text.starts_with('/') && frame.text.ends_with('\n')) {
    directory_ = frame.text.substr(0, frame.text.size() - 1);
  }
}

void Session::on_frame(Frame frame) {
  const Step::Stage stage = steps_.empty() ? Step::Stage::Waiting : steps_.front()->stage;
  if (stage == Step::Stage::Sent || stage == Step::Stage::Running) {
    return on_step_frame(*std::shared_ptr(steps_.front()), std::move(frame));
  }
  driver_->rest();
  if (frame.type == Frame::Type::Ready) advance();
}

void Session::on_driver_ended(Result<loop::Ending> ending) {
  const bool was_ready = driver_->ready();
  retire_driver();
  const Step::Stage stage = steps_.empty() ? Step::Stage::Waiting : steps_.front()->stage;
  if (stage == Step::Stage::Running) return finish(std::move(ending));
  if (stage == Step::Stage::Sent) return retry(*steps_.front());
  const bool wanted = !steps_.empty() || !warming_.empty();
  // A second start tells a process that something killed from one that cannot run.
  const int tries = directory_ ? kStartsToTry : 2;
  if (!was_ready && wanted && ++failed_starts_ >= tries) start_failure_ = ending.error();
  advance();
}

void Session::retire_driver() {
  if (!driver_) return;
  const auto driver = std::exchange(driver_, nullptr);
  restarted_ = restarted_ || driver->used();
  driver->dismiss();
}

void Session::retire_holder(std::shared_ptr<Holder>& holder) {
  if (!holder) return;
  std::erase_if(drains_, [](const auto& drain) { return !drain.has_writer(); });
  for (auto& drain : holder->take_drains()) drains_.push_back(std::move(drain));
  // It exits when its stdin ends.
  holder.reset();
}

void Session::remember(const std::weak_ptr<exec::Process>& process) {
  std::erase_if(processes_, [](const auto& known) { return known.expired(); });
  processes_.push_back(process);
}

const std::string& Session::user() const { return user_.empty() ? runner_->setting.user : user_; }

Surroundings Session::surroundings(int fallback) const {
  Surroundings found{runner_->setting.workdir, runner_->setting.env, user()};
  if (directory_ && (fallback & kWithoutDirectory) == 0) found.cwd = *directory_;
  if (exports_ && (fallback & kWithoutExports) == 0) found.env = parse_exports(*exports_);
  return found;
}

exec::Command Session::place(exec::Command command) const {
  Surroundings found = surroundings(0);
  command.cwd = exec::Setting{.workdir = found.cwd, .user = found.user}.absolute(command.cwd);
  if (command.user != found.user) {
    // The helper gives another user its own.
    for (const char* name : {"HOME", "USER", "LOGNAME"}) found.env.erase(name);
  }
  command.env.merge(found.env);
  command.replace_env = true;
  return command;
}

void Session::close(const Error& why, loop::Task done) {
  const auto self = shared_from_this();
  if (!closed_) closed_ = why;
  patience_.stop();
  retire_driver();
  holder_.reset();
  next_holder_.reset();
  drains_.clear();
  exports_.reset();
  for (const auto& waiting : std::exchange(warming_, {})) waiting(why);
  for (const auto& step : std::deque(steps_)) answer(step, why);

  const auto all_gone = after_last(std::move(done));
  for (const auto& known : std::vector(processes_)) {
    if (const auto process = known.lock()) process->kill("killed", [all_gone] {});
  }
}

}  // namespace sbx::session
