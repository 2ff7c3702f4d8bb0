#include "loop/loop.hpp"

#include <pthread.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <future>

#include "loop/operation.hpp"
#include "support/support.hpp"

namespace sbx::test {
namespace {

using namespace std::chrono_literals;

// Runs `task` in a turn of this thread's. The loop's own thread may have the turn at first.
bool in_borrowed_turn(loop::Loop& loop, const loop::Task& task) {
  const auto caller = std::this_thread::get_id();
  bool borrowed = false;
  for (int attempt = 0; attempt < 200 && !borrowed; ++attempt) {
    std::this_thread::sleep_for(1ms);
    std::promise<void> ran;
    loop.dispatch([&] {
      borrowed = std::this_thread::get_id() == caller;
      if (borrowed) task();
      ran.set_value();
    });
    ran.get_future().wait();
    if (!borrowed) loop.call([] {});
  }
  return borrowed;
}

bool is_blocked(int signal) {
  sigset_t mask;
  ::pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  return ::sigismember(&mask, signal) == 1;
}

bool happens(std::promise<void>& event) {
  return event.get_future().wait_for(30s) == std::future_status::ready;
}

}  // namespace

TEST_CASE("a caller runs the idle loop with its signals blocked, and gets them back") {
  const auto loop = must(loop::Loop::start());
  bool blocked = false;
  REQUIRE(in_borrowed_turn(*loop, [&] { blocked = is_blocked(SIGUSR1); }));
  CHECK(blocked);
  CHECK_FALSE(is_blocked(SIGUSR1));
}

TEST_CASE("what a caller leaves on the loop still happens once it has gone") {
  const auto loop = must(loop::Loop::start());
  const FdPair pipe = must(make_pipe());
  loop::Timer timer;
  loop::Watch watch;
  std::promise<void> timed;
  std::promise<void> watched;

  // A later timer first, so that the alarm has to be brought forward.
  REQUIRE(in_borrowed_turn(*loop, [&] { timer.start(*loop, 1000, [] {}); }));
  REQUIRE(in_borrowed_turn(*loop, [&] { timer.start(*loop, 0.02, [&] { timed.set_value(); }); }));
  CHECK(happens(timed));

  REQUIRE(in_borrowed_turn(*loop, [&] {
    watch = must(loop::Watch::open(*loop, pipe.first.get(), loop::Watch::kRead, [&](int) {
      watch.reset();
      watched.set_value();
    }));
  }));
  must(write_all(pipe.second.get(), "!"));
  CHECK(happens(watched));
  loop->call([&] { timer.stop(); });
}

TEST_CASE("tasks keep their order and never overlap, whoever runs them") {
  const auto loop = must(loop::Loop::start());
  constexpr int kEach = 5000;
  std::array<int, 4> counts{};
  int total = 0;
  int disorders = 0;
  {
    std::vector<std::jthread> callers;
    callers.reserve(counts.size());
    for (int& count : counts) {
      callers.emplace_back([&, mine = &count] {
        for (int i = 0; i < kEach; ++i) {
          const auto task = [&, mine, i] {
            disorders += (*mine)++ != i ? 1 : 0;
            ++total;
          };
          i % 3 == 0 ? loop->post(task) : loop->dispatch(task);
        }
      });
    }
  }
  loop->stop();
  CHECK(total == kEach * 4);
  CHECK(disorders == 0);
  CHECK_FALSE(loop->dispatch([] {}));
}

TEST_CASE("a caller that runs the loop as it waits gets an event from another thread") {
  const std::shared_ptr<loop::Loop> loop = must(loop::Loop::start());
  for (int round = 0; round < 200; ++round) {
    const auto operation = std::make_shared<loop::Operation>(loop);
    const loop::Reply reply(operation);
    CHECK(failure(operation->next(0.0001)).code == Code::Timeout);
    const std::jthread worker([&] { reply.done({.data = "answer"}); });
    CHECK(must(operation->next(30)).data == "answer");
  }
}

TEST_CASE("a thread of a lower priority is never lent the loop") {
  const auto loop = must(loop::Loop::start());
  if (::getpriority(PRIO_PROCESS, 0) == 19) {
    skip("there is no lower priority");
    return;
  }
  std::jthread([&] {
    CHECK(in_borrowed_turn(*loop, [] {}));
    CHECK(::setpriority(PRIO_PROCESS, 0, 19) == 0);  // on Linux, of this thread
    CHECK_FALSE(in_borrowed_turn(*loop, [] {}));
  }).join();
}

// The sanitizers make every stack large.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST_CASE("a thread with a small stack is never lent the loop") {
  const auto loop = must(loop::Loop::start());
  const auto borrows_with = [&](std::size_t stack) {
    pthread_attr_t attributes;
    ::pthread_attr_init(&attributes);
    REQUIRE(::pthread_attr_setstacksize(&attributes, stack) == 0);
    const auto body = [](void* raw) -> void* {
      return in_borrowed_turn(*static_cast<loop::Loop*>(raw), [] {}) ? raw : nullptr;
    };
    pthread_t thread{};
    REQUIRE(::pthread_create(&thread, &attributes, body, loop.get()) == 0);
    ::pthread_attr_destroy(&attributes);
    void* borrowed = nullptr;
    ::pthread_join(thread, &borrowed);
    return borrowed != nullptr;
  };
  CHECK_FALSE(borrows_with(192 << 10));
  CHECK(borrows_with(1 << 20));
}
#endif

}  // namespace sbx::test
