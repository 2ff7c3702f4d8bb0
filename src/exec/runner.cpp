#include "exec/runner.hpp"

#include "base/paths.hpp"
#include "base/text.hpp"
#include "exec/keeper.hpp"
#include "isolation/recipe.hpp"

namespace sbx::exec {
namespace {

// The kernel takes no longer argument than 128 KiB.
constexpr std::size_t kLongestInlineScript = 120'000;
constexpr std::size_t kMostIdleKeepers = 2;

// The only user, and the only group, of a sandbox with no image.
bool names_agent(std::string_view name) { return name == "agent" || name == "1000"; }

}  // namespace

std::string Setting::absolute(std::string_view path) const {
  if (path.starts_with('/')) return std::string(path);
  if (starts_at_home(path))
    return has_image() ? std::string(path) : isolation::kHome + std::string(path.substr(1));
  return path.empty() ? workdir : workdir + "/" + std::string(path);
}

Result<std::string> Setting::user_for(const std::string& asked) const {
  if (asked.empty()) return user;
  if (has_image()) return asked;
  const std::string_view text = asked;
  const std::size_t colon = text.find(':');
  const bool own_group = colon == std::string_view::npos || names_agent(text.substr(colon + 1));
  if (names_agent(text.substr(0, colon)) && own_group) return std::string();
  return Error{Code::Unsupported,
               "user " + quote(asked) +
                   R"(: a sandbox with no image has only the user "agent". For root and other )"
                   "users, claim one with an image",
               0, "user"};
}

Runner::Runner(loop::Loop& loop, std::shared_ptr<link::Daemon> daemon,
               std::shared_ptr<LimitHooks> limit_hooks)
    : loop_(loop), daemon_(std::move(daemon)), limit_hooks_(std::move(limit_hooks)) {}

Runner::~Runner() = default;

Status Runner::describe(const Command& command, Launch& launch) const {
  launch.cwd = setting.absolute(command.cwd);
  launch.user = command.user.empty() ? setting.user : command.user;
  launch.rows = command.rows;
  launch.cols = command.cols;
  const auto add = [&](const std::string& name, const std::string& value) {
    launch.env.push_back(name + "=" + value);
  };
  for (const auto& [name, value] : command.env) add(name, value);
  for (const auto& [name, value] : setting.env) {
    if (!command.replace_env && !command.env.contains(name)) add(name, value);
  }
  if (command.rows != 0 && !command.env.contains("TERM") &&
      (command.replace_env || !setting.env.contains("TERM"))) {
    add("TERM", "xterm-256color");
  }

  if (!command.script) {
    launch.argv = command.argv;
    return {};
  }
  const bool fits = command.script->size() <= kLongestInlineScript;
  if (!fits) launch.descriptors.push_back(SBX_TRY(make_memory_file("script", *command.script)));
  // The last argument is $0, by which the shell names itself in messages.
  launch.argv = {setting.shell, "-c", "--",
                 fits ? *command.script : R"sh(eval "exec 3<&-; $(command -p cat <&3)")sh",
                 setting.shell.substr(setting.shell.rfind('/') + 1)};
  return {};
}

std::shared_ptr<Process> Runner::start(Launch launch, Process::Callbacks callbacks) {
  auto process =
      std::make_shared<Process>(shared_from_this(), std::move(launch), std::move(callbacks));
  live_.insert(process);
  process->find_keeper();
  if (live_.size() == 1) limit_hooks_->set_busy(true);
  return process;
}

void Runner::forget(const std::shared_ptr<Process>& process) {
  if (live_.erase(process) != 0 && live_.empty()) limit_hooks_->set_busy(false);
}

Result<std::shared_ptr<Keeper>> Runner::take_keeper() {
  if (closed_) return *closed_;
  if (idle_.empty()) return Keeper::request(loop_, *daemon_);
  auto keeper = std::move(idle_.back());
  idle_.pop_back();
  return keeper;
}

void Runner::give_back(const std::shared_ptr<Keeper>& keeper) {
  if (closed_ || idle_.size() >= kMostIdleKeepers) return;
  // An idle keeper says that it was born, and nothing else.
  keeper->handler = [this, raw = keeper.get(),
                     born = keeper->pid() != 0](const Result<wire::Received>& packet) {
    if (packet && !born && raw->pid() != 0 && packet->type == wire::Type::Born) return;
    std::erase_if(idle_, [&](const auto& idle) { return idle.get() == raw; });
  };
  idle_.push_back(keeper);
}

void Runner::prepare() {
  if (!idle_.empty()) return;
  if (const auto keeper = take_keeper()) give_back(*keeper);
}

Status Runner::adopt_keeper(Fd socket) {
  give_back(SBX_TRY(Keeper::adopt(loop_, std::move(socket))));
  return {};
}

void Runner::drop_keepers() { idle_.clear(); }

bool Runner::kill_command(int keeper, const std::string& reason) {
  for (const auto& process : live_) {
    if (!process->keeper_ || process->keeper_->pid() != keeper) continue;
    process->kill(reason);
    return true;
  }
  return false;
}

void Runner::kill_all(std::function<void(Status)> done) {
  ++times_emptied_;
  drop_keepers();
  for (const auto& process : std::set(live_)) process->kill("killed");
  // Answers come in order, so each of those has ended before this one's.
  daemon_->call(
      wire::Sweep{.scope = wire::Sweep::Scope::Everything},
      [done = std::move(done)](const auto& answer) { done(answer ? Status() : answer.error()); });
}

void Runner::close(const Error& why) {
  closed_ = why;
  idle_.clear();
  for (const auto& process : std::set(live_)) {
    if (std::exchange(process->judging_, false)) process->ended_ = false;
    process->fail(why);
  }
}

}  // namespace sbx::exec
