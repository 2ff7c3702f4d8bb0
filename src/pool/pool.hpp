// pool owns the queues of ready sandboxes: their size, their age, and whose claim comes next. It
// knows nothing of how a sandbox is made. It may include link and base. On the loop only.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "loop/loop.hpp"

namespace sbx::pool {

struct Sizes {
  std::size_t min = 4;
  std::size_t max = 32;
  std::optional<double> max_age = 600;
  std::optional<std::uint64_t> limit = 1000;
};

class Member {
 public:
  virtual ~Member() = default;
  // Destroys one that was never claimed.
  virtual void discard() = 0;
};

struct Grant {
  std::shared_ptr<Member> member;
  bool warm = false;
};

struct Stats {
  std::size_t ready = 0;
  std::size_t target = 0;
  std::size_t starting = 0;
  std::size_t live = 0;
  std::size_t waiting = 0;
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
  std::uint64_t depletions = 0;                   // times that a claim took the last ready member
  std::uint64_t refusals = 0;                     // claims that waited in vain at the limit
  std::map<std::string, std::uint64_t> recycles;  // of ready members: "aged", "dead", "surplus"
  std::map<std::string, std::uint64_t> failures;  // to start one, by step
  std::string problem;                            // why starting fails now, or empty
};

class Pool : public std::enable_shared_from_this<Pool> {
 public:
  using Provided = std::function<void(Result<std::shared_ptr<Member>>)>;
  // Starts a member, and calls back on the loop, later.
  using Provider = std::function<void(Provided)>;
  using Granted = std::function<void(Result<Grant>)>;

  Pool(loop::Loop& loop, std::string name, Sizes sizes, Provider provider);

  // A grant takes one place under the limit, until `release`. At the limit, tenants take turns, and
  // a claim waits that long. Returns a number for `withdraw`. With `own`, the member is
  // not one of the pool's, but is started by that once the claim has its place.
  std::uint64_t acquire(const std::string& tenant, std::optional<double> wait, Granted granted,
                        Provider own = {});
  // A claim that has not been granted fails as cancelled.
  void withdraw(std::uint64_t claim);
  // The granted member was dead: grants another, in the same place.
  void replace(Granted granted, Provider own = {});
  void release();

  // Starts what is missing. A claim puts this off for a moment, to leave the processors to its
  // first command.
  void refill();
  // A ready member died.
  void forget(const Member& member);
  // Once the minimum is ready, or starting has failed, or the pool has closed.
  void when_ready(std::function<void(Status)> done);
  // Discards the ready members and fails the waiting claims. Claimed members live on.
  void close();

  [[nodiscard]] Stats stats() const;
  // From any thread: roughly how many are ready.
  [[nodiscard]] std::size_t ready() const { return depth_; }

 private:
  struct Ready {
    std::shared_ptr<Member> member;
    double since;
  };
  struct Claim {
    std::uint64_t number;
    Granted granted;
    loop::Timer patience;
    Provider own;
  };
  // One tenant's claims at the limit.
  struct Line {
    std::string tenant;
    std::list<Claim> claims;
  };

  void serve(Claim claim);
  void admit_waiting();
  std::optional<Claim> take_waiting(std::uint64_t number);
  void start_one();
  void on_provided(Result<std::shared_ptr<Member>> member, std::uint64_t claims_then);
  void recycle_oldest(const char* reason);
  void watch_age();
  void grow();
  void shrink();
  void tell_ready();

  loop::Loop& loop_;
  std::string name_;
  Sizes sizes_;
  Provider provider_;
  std::deque<Ready> ready_;
  std::atomic<std::size_t> depth_ = 0;
  std::list<Claim> cold_;  // each has a place, and waits for a member to start
  std::list<Line> lines_;
  std::vector<std::function<void(Status)>> ready_waiters_;
  Stats stats_;
  std::uint64_t claims_ = 0;
  std::size_t least_ready_ = 0;  // since the last shrink
  double backoff_ = 0;
  std::optional<Error> failure_;
  std::optional<Error> closed_;
  loop::Timer refill_timer_;
  loop::Timer backoff_timer_;
  loop::Timer age_timer_;
  loop::Timer shrink_timer_;
};

}  // namespace sbx::pool
