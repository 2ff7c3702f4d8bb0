#include "pool/pool.hpp"

#include <algorithm>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "loop/operation.hpp"

namespace sbx::pool {
namespace {

constexpr std::size_t kStartsAtOnce = 2;
constexpr double kRefillDelay = 0.005;
constexpr double kShrinkPeriod = 10;
constexpr double kFirstBackoff = 0.1;
constexpr double kLongestBackoff = 30;

}  // namespace

Pool::Pool(loop::Loop& loop, std::string name, Sizes sizes, Provider provider)
    : loop_(loop), name_(std::move(name)), sizes_(sizes), provider_(std::move(provider)) {
  stats_.target = sizes.min;
}

std::uint64_t Pool::acquire(const std::string& tenant, std::optional<double> wait, Granted granted,
                            Provider own) {
  const std::uint64_t number = ++claims_;
  if (closed_) {
    granted(*closed_);
    return number;
  }
  auto line = std::ranges::find(lines_, tenant, &Line::tenant);
  if (line == lines_.end()) line = lines_.insert(line, Line{tenant, {}});
  Claim& claim = line->claims.emplace_back(Claim{number, std::move(granted), {}, std::move(own)});
  if (stats_.live < sizes_.limit.value_or(UINT64_MAX)) {
    admit_waiting();
  } else if (wait) {
    claim.patience.start(loop_, *wait, [this, number] {
      ++stats_.refusals;
      take_waiting(number)->granted(
          Error{Code::Busy, "pool " + quote(name_) + " is at its limit of " +
                                std::to_string(*sizes_.limit) +
                                " sandboxes: close one, wait longer, or raise `limit`"});
    });
  }
  return number;
}

std::optional<Pool::Claim> Pool::take_waiting(std::uint64_t number) {
  for (auto line = lines_.begin(); line != lines_.end(); ++line) {
    const auto found = std::ranges::find(line->claims, number, &Claim::number);
    if (found == line->claims.end()) continue;
    Claim claim = std::move(*found);
    line->claims.erase(found);
    if (line->claims.empty()) lines_.erase(line);
    return claim;
  }
  return std::nullopt;
}

void Pool::withdraw(std::uint64_t number) {
  auto claim = take_waiting(number);
  if (const auto cold = std::ranges::find(cold_, number, &Claim::number); cold != cold_.end()) {
    claim = std::move(*cold);
    cold_.erase(cold);
    release();
  }
  if (claim) claim->granted(loop::cancelled_error());
}

void Pool::admit_waiting() {
  while (!lines_.empty() && stats_.live < sizes_.limit.value_or(UINT64_MAX)) {
    // The tenant that is served goes to the back.
    lines_.splice(lines_.end(), lines_, lines_.begin());
    Claim claim = *take_waiting(lines_.back().claims.front().number);
    claim.patience.stop();
    ++stats_.live;
    serve(std::move(claim));
  }
}

void Pool::serve(Claim claim) {
  if (claim.own) {
    return claim.own([self = shared_from_this(),
                      granted = std::move(claim.granted)](Result<std::shared_ptr<Member>> member) {
      if (member) return granted(Grant{member.take(), false});
      granted(member.error());
      self->release();
    });
  }
  if (ready_.empty()) {
    ++stats_.misses;
    grow();
    cold_.push_back(std::move(claim));
    return refill();
  }
  ++stats_.hits;
  const auto member = std::move(ready_.front().member);
  ready_.pop_front();
  depth_ = ready_.size();
  least_ready_ = std::min(least_ready_, ready_.size());
  if (ready_.empty()) ++stats_.depletions;
  if (ready_.size() < stats_.target / 4) grow();
  claim.granted(Grant{member, true});
  if (closed_ || refill_timer_.pending()) return;
  refill_timer_.start(loop_, ready_.size() < stats_.target / 2 ? 0 : kRefillDelay,
                      [this] { refill(); });
}

void Pool::replace(Granted granted, Provider own) {
  ++stats_.recycles["dead"];
  if (closed_) return granted(*closed_);
  serve({++claims_, std::move(granted), {}, std::move(own)});
}

void Pool::release() {
  --stats_.live;
  admit_waiting();
}

// Demand came close to the supply, or passed it.
void Pool::grow() {
  stats_.target = std::min(stats_.target + 1, sizes_.max);
  least_ready_ = 0;
  if (stats_.target > sizes_.min && !shrink_timer_.pending()) {
    shrink_timer_.start(loop_, kShrinkPeriod, [this] { shrink(); });
  }
}

// Gives up half of what went unused for a whole period, beyond the margin that `serve` wants.
void Pool::shrink() {
  const std::size_t unused = least_ready_ - std::min(least_ready_, stats_.target / 4);
  stats_.target = std::max(sizes_.min, stats_.target - std::min(stats_.target, (unused + 1) / 2));
  while (ready_.size() > stats_.target) recycle_oldest("surplus");
  least_ready_ = ready_.size();
  if (stats_.target > sizes_.min) shrink_timer_.start(loop_, kShrinkPeriod, [this] { shrink(); });
}

void Pool::refill() {
  refill_timer_.stop();
  depth_ = ready_.size();
  if (closed_) return;
  // A waiting claim is tried even during a back-off, so that it gets the reason at once.
  const std::size_t missing =
      backoff_timer_.pending() ? 0 : stats_.target - std::min(stats_.target, ready_.size());
  while (stats_.starting < std::min(cold_.size() + missing, kStartsAtOnce)) start_one();
}

void Pool::start_one() {
  ++stats_.starting;
  provider_([self = shared_from_this(), claims = claims_](Result<std::shared_ptr<Member>> member) {
    self->on_provided(std::move(member), claims);
  });
}

void Pool::on_provided(Result<std::shared_ptr<Member>> member, std::uint64_t claims_then) {
  --stats_.starting;
  if (closed_) return member ? (*member)->discard() : void();
  if (member) {
    failure_.reset();
    backoff_ = 0;
    backoff_timer_.stop();
  } else {
    failure_ = member.error().within("pool " + quote(name_));
    ++stats_.failures[failure_->step.empty() ? "other" : failure_->step];
    backoff_ = std::clamp(backoff_ * 2, kFirstBackoff, kLongestBackoff);
    backoff_timer_.start(loop_, backoff_, [this] { refill(); });
  }

  // A start that began before a claim came says nothing of its chances: it gets one of its own.
  if (!cold_.empty() && (member || cold_.front().number <= claims_then)) {
    const Claim claim = std::move(cold_.front());
    cold_.pop_front();
    claim.granted(member ? Result(Grant{member.take(), false}) : *failure_);
    if (failure_) release();
  } else if (member && ready_.size() >= sizes_.max) {
    (*member)->discard();
  } else if (member) {
    ready_.push_back({member.take(), monotonic_now()});
    if (!age_timer_.pending()) watch_age();
  }
  tell_ready();
  refill();
}

void Pool::recycle_oldest(const char* reason) {
  const auto member = std::move(ready_.front().member);
  ready_.pop_front();
  ++stats_.recycles[reason];
  member->discard();
}

void Pool::watch_age() {
  if (!sizes_.max_age) return;
  const auto left = [&] { return ready_.front().since + *sizes_.max_age - monotonic_now(); };
  while (!ready_.empty() && left() <= 0) recycle_oldest("aged");
  if (ready_.empty()) return;
  age_timer_.start(loop_, left(), [this] {
    watch_age();
    refill();
  });
}

void Pool::forget(const Member& member) {
  if (std::erase_if(ready_, [&](const Ready& ready) { return ready.member.get() == &member; }) == 0)
    return;
  ++stats_.recycles["dead"];
  // Not at once, in case they die as fast as they start.
  if (!refill_timer_.pending()) refill_timer_.start(loop_, kRefillDelay, [this] { refill(); });
}

void Pool::when_ready(std::function<void(Status)> done) {
  ready_waiters_.push_back(std::move(done));
  tell_ready();
}

void Pool::tell_ready() {
  // One failure may be chance; by the third in a row, waiting longer is no use.
  const bool failing = failure_ && backoff_ >= 4 * kFirstBackoff;
  const bool ready = ready_.size() >= sizes_.min;
  if (!closed_ && !ready && !failing) return;
  const Status status = closed_ ? *closed_ : ready ? Status() : *failure_;
  for (const auto& done : std::exchange(ready_waiters_, {})) done(status);
}

void Pool::close() {
  closed_ = Error{Code::Closed, "pool " + quote(name_) + " is closed"};
  for (loop::Timer* timer : {&refill_timer_, &backoff_timer_, &age_timer_, &shrink_timer_})
    timer->stop();
  for (const Ready& ready : std::exchange(ready_, {})) ready.member->discard();
  std::list<Claim> claims = std::exchange(cold_, {});
  for (Line& line : std::exchange(lines_, {})) claims.splice(claims.end(), line.claims);
  for (const Claim& claim : claims) claim.granted(*closed_);
  tell_ready();
}

Stats Pool::stats() const {
  Stats stats = stats_;
  stats.ready = ready_.size();
  for (const Line& line : lines_) stats.waiting += line.claims.size();
  if (failure_) stats.problem = failure_->message;
  return stats;
}

}  // namespace sbx::pool
