#include "net/blocking_work.hpp"

#include <netdb.h>

#include <algorithm>
#include <atomic>

#include "base/clock.hpp"
#include "base/thread.hpp"

namespace sbx::net {
namespace {

constexpr double kKeepAnswer = 30;
constexpr double kKeepFailure = 1;
constexpr std::size_t kMostAnswers = 512;

// Look-ups outlive their sandboxes, so their number is bounded for the whole process too.
constexpr int kMostLookupThreads = 256;
std::atomic<int> lookup_threads{0};

}  // namespace

void SocketQueue::request(const Lifetime& asker, Make make, Done done) {
  requests_.push_back({asker.token(), std::move(make), std::move(done)});
  if (requests_.size() == 1) start_next();
}

void SocketQueue::start_next() {
  while (!requests_.empty() && requests_.front().asker.expired()) requests_.pop_front();
  if (requests_.empty()) return;
  const auto answer = [this, &loop = loop_, alive = lifetime_.token()](Result<Fd> socket) {
    loop.post([this, alive, made = std::make_shared<Result<Fd>>(std::move(socket))] {
      if (!alive.expired()) finish(std::move(*made));
    });
  };
  const Status posted = workers_.post(
      [answer, make = requests_.front().make, inside = inside_] { answer(make(inside)); });
  if (!posted) answer(posted.error());
}

void SocketQueue::finish(Result<Fd> socket) {
  const Request request = std::move(requests_.front());
  requests_.pop_front();
  start_next();
  if (!request.asker.expired()) request.done(std::move(socket));
}

Addresses resolve_on_host(const std::string& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int status = ::getaddrinfo(name.c_str(), nullptr, &hints, &first); status != 0) {
    return Error{Code::NotFound, std::string("look up the name: ") + ::gai_strerror(status)};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  std::vector<Address> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    if (const auto address = Address::from(*entry->ai_addr)) addresses.push_back(*address);
  }
  return addresses;
}

void Lookups::find(const Lifetime& asker, const std::string& name, Done done) {
  forget_unwanted();
  Entry& entry = entries_[name];
  if (entry.answer) {
    done(Addresses(*entry.answer));
    return;
  }
  entry.waiters.emplace_back(asker.token(), std::move(done));
  start_more();
}

void Lookups::forget_unwanted() {
  const double now = monotonic_now();
  for (auto item = entries_.begin(); item != entries_.end();) {
    Entry& entry = item->second;
    std::erase_if(entry.waiters, [](const auto& waiter) { return waiter.first.expired(); });
    const bool unwanted = entry.answer ? entry.expires < now || entries_.size() > kMostAnswers
                                       : !entry.started && entry.waiters.empty();
    item = unwanted ? entries_.erase(item) : std::next(item);
  }
}

void Lookups::start_more() {
  for (auto& [name, entry] : entries_) {
    if (running_ == kMostAtOnce) return;
    if (std::exchange(entry.started, true)) continue;
    ++running_;
    if (const Status started = start(name); !started) {
      loop_->post([this, alive = lifetime_.token(), name = name, error = started.error()] {
        if (!alive.expired()) finish(name, error);
      });
    }
  }
}

Status Lookups::start(const std::string& name) {
  const std::shared_ptr<void> counted(nullptr, [](void*) { --lookup_threads; });
  if (++lookup_threads > kMostLookupThreads) {
    return Error{Code::Busy, "too many look-ups wait for the host's name service"};
  }
  const auto look_up = [this, alive = lifetime_.token(), loop = loop_, resolve = resolve_, name,
                        counted] {
    loop::contain([&] {
      loop->post([this, alive, name, answer = resolve(name)] {
        if (!alive.expired()) finish(name, answer);
      });
    });
  };
  SBX_TRY(start_thread("sbx-lookup", look_up)).detach();
  return {};
}

void Lookups::finish(const std::string& name, const Addresses& answer) {
  --running_;
  Entry& entry = entries_[name];
  entry.answer = answer;
  entry.expires = monotonic_now() + (answer ? kKeepAnswer : kKeepFailure);
  for (const auto& [asker, done] : std::exchange(entry.waiters, {})) {
    if (!asker.expired()) done(answer);
  }
  start_more();
}

}  // namespace sbx::net
