#include "pool/pool.hpp"

#include "support/support.hpp"

namespace sbx::test {
namespace {

struct Numbered : pool::Member {
  explicit Numbered(int n) : number(n) {}
  void discard() override {}
  int number;
};

// A pool whose members start only when the test says so. All of a test runs in one task of the
// loop, so no timer fires meanwhile.
struct Rig {
  Rig(loop::Loop& loop, pool::Sizes sizes)
      : pool(std::make_shared<pool::Pool>(
            loop, "test", sizes, [this](auto done) { starting.push_back(std::move(done)); })) {
    pool->refill();
  }
  ~Rig() { pool->close(); }

  void finish_starts(const std::optional<Error>& error = {}) {
    while (!starting.empty()) {
      const auto done = std::move(starting.front());
      starting.pop_front();
      done(error ? Result<std::shared_ptr<pool::Member>>(*error)
                 : std::shared_ptr<pool::Member>(std::make_shared<Numbered>(++made)));
    }
  }

  std::uint64_t claim(const std::string& tenant) {
    return pool->acquire(tenant, std::nullopt, [this, tenant](Result<pool::Grant> grant) {
      log += grant ? tenant + std::to_string(static_cast<Numbered&>(*grant->member).number) +
                         (grant->warm ? "w " : "c ")
                   : grant.error().message + " ";
    });
  }

  std::deque<pool::Pool::Provided> starting;
  std::string log;
  int made = 0;
  std::shared_ptr<pool::Pool> pool;
};

void with_pool(pool::Sizes sizes, const std::function<void(Rig&)>& body) {
  const auto loop = must(loop::Loop::start());
  bool finished = false;
  loop->call([&] {
    Rig rig(*loop, sizes);
    body(rig);
    finished = true;
  });
  CHECK(finished);
}

}  // namespace

TEST_CASE("the oldest member is claimed first, refill comes later, and a miss starts cold") {
  with_pool({.min = 2, .max = 2}, [](Rig& rig) {
    rig.finish_starts();
    rig.claim("a");
    rig.claim("a");
    CHECK(rig.starting.empty());
    rig.claim("a");
    rig.finish_starts();
    CHECK(rig.log == "a1w a2w a3c ");
    CHECK(rig.pool->stats().ready == 2);
  });
}

TEST_CASE("after one burst the pool is deep enough for the next") {
  with_pool({.min = 2, .max = 32}, [](Rig& rig) {
    for (int burst = 0; burst < 2; ++burst) {
      rig.finish_starts();
      for (int i = 0; i < 12; ++i) rig.claim("a");
    }
    CHECK(rig.pool->stats().misses == 10);
    CHECK(rig.pool->stats().hits == 14);
  });
}

TEST_CASE("tenants take turns at the limit, and a withdrawn claim takes none") {
  with_pool({.min = 0, .max = 0, .limit = 1}, [](Rig& rig) {
    for (const char* tenant : {"a", "a", "a", "a"}) rig.claim(tenant);
    rig.pool->withdraw(rig.claim("c"));
    rig.claim("b");
    for (int i = 0; i < 4; ++i) {
      rig.finish_starts();
      rig.pool->release();
    }
    CHECK(rig.log == "the operation was cancelled a1c a2c b3c a4c ");
  });
}

TEST_CASE("a claim does not fail with a start that began before it") {
  with_pool({.min = 1, .max = 1}, [](Rig& rig) {
    rig.claim("a");
    const auto earlier = std::move(rig.starting.front());
    rig.starting.pop_front();
    earlier(Error{Code::Closed, "the launcher ended"});
    rig.finish_starts();
    CHECK(rig.log == "a1c ");
  });
}

TEST_CASE("a failing start backs off, shows its reason, and gives the place back") {
  with_pool({.min = 4, .max = 4}, [](Rig& rig) {
    rig.finish_starts(Error{Code::System, "no room", ENOSPC, "mkdir"});
    CHECK(rig.pool->stats().failures.at("mkdir") == 2);
    CHECK(rig.pool->stats().problem == R"(pool "test": no room)");
    rig.claim("a");
    rig.finish_starts(Error{Code::System, "no room"});
    CHECK(rig.log == R"(pool "test": no room )");
    CHECK(rig.pool->stats().live == 0);
    rig.claim("a");
    rig.finish_starts();
    CHECK(rig.pool->stats().problem.empty());
    CHECK(rig.pool->stats().ready == 4);
  });
}

}  // namespace sbx::test
