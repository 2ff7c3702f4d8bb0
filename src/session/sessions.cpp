#include "session/sessions.hpp"

#include <algorithm>

namespace sbx::session {

Sessions::Sessions(std::shared_ptr<exec::Runner> runner, std::vector<std::string> interpreters,
                   std::vector<std::string> preload, TakeTurn take_turn)
    : runner_(std::move(runner)),
      interpreters_(std::move(interpreters)),
      preload_(std::move(preload)),
      take_turn_(std::move(take_turn)) {}

void Sessions::warm(loop::Task ready) {
  const auto all_ready = after_last(std::move(ready));
  for (const std::string& name : interpreters_) {
    const auto kind = parse_kind(name);
    if (!kind || spare_.contains(*kind)) continue;
    const auto session = open(*kind);
    spare_[*kind] = session;
    session->warm([all_ready](const Status&) {});
  }
}

std::shared_ptr<Session> Sessions::open(Kind kind, std::string user) {
  if (user == runner_->setting.user) user.clear();
  if (user.empty() && spare_.contains(kind)) return spare_.extract(kind).mapped();
  const auto listed = [&](Kind one) { return std::ranges::count(interpreters_, name_of(one)) > 0; };
  const Kind preloading =
      listed(Kind::JavaScript) && !listed(Kind::Python) ? Kind::JavaScript : Kind::Python;
  auto session = std::make_shared<Session>(
      runner_, kind, std::move(user), kind == preloading ? preload_ : std::vector<std::string>(),
      take_turn_);
  std::erase_if(all_, [](const auto& known) { return known->closed(); });
  all_.push_back(session);
  return session;
}

std::shared_ptr<Session> Sessions::usual(Kind kind) {
  auto& session = usual_[kind];
  if (!session) session = open(kind);
  return session;
}

void Sessions::interrupt_usual(Kind kind) {
  if (const auto found = usual_.find(kind); found != usual_.end()) found->second->interrupt();
}

void Sessions::close(const Error& why) {
  spare_.clear();
  usual_.clear();
  for (const auto& session : std::exchange(all_, {})) session->close(why, {});
}

}  // namespace sbx::session
