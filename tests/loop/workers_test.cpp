#include "loop/workers.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "support/support.hpp"

namespace sbx::test {
namespace {

// Tasks that each hold a thread until they are let go. A task's name is its tenant's letter and a
// number; one that starts with "-" has no tenant.
class HeldTasks {
 public:
  HeldTasks(std::size_t usual, std::size_t spare) : workers_("sbx-test-turns", usual, spare) {}
  ~HeldTasks() { finish_all(); }

  void post(std::string_view names) {
    for (const std::string_view each : split(names, ' ')) {
      const std::string name(each);
      const auto task = [this, name] {
        std::unique_lock lock(mutex_);
        begun_.push_back(name);
        changed_.notify_all();
        changed_.wait(lock, [&] { return all_let_go_ || let_go_.contains(name); });
      };
      must(workers_.post(task, name.starts_with('-') ? "" : name.substr(0, 1)));
    }
  }

  void let_go(const std::string& name) {
    const std::lock_guard lock(mutex_);
    let_go_.insert(name);
    changed_.notify_all();
  }

  // Waits for `count` more to begin, and gives all that have since the last call, sorted.
  std::string next(std::size_t count = 1) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::seconds(30), [&] { return begun_.size() >= count; });
    std::ranges::sort(begun_);
    return join(std::exchange(begun_, {}), " ");
  }

  void finish_all() {
    {
      const std::lock_guard lock(mutex_);
      all_let_go_ = true;
    }
    changed_.notify_all();
    workers_.stop();
  }

  static std::ptrdiff_t threads() {
    const Fd tasks = must(open_at(AT_FDCWD, "/proc/self/task", O_RDONLY));
    return std::ranges::count_if(must(list_directory(tasks.get())), [&](const auto& task) {
      const auto name = read_file(tasks.get(), task.name + "/comm");
      return name && *name == "sbx-test-turns\n";
    });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::string> begun_;
  std::set<std::string> let_go_;
  bool all_let_go_ = false;
  loop::Workers workers_;
};

}  // namespace

TEST_CASE("a tenant's task starts at once, though another's hold every usual thread") {
  HeldTasks tasks(2, 2);
  tasks.post("a1 a2 a3 a4 a5");
  CHECK(tasks.next(2) == "a1 a2");
  tasks.post("b1 b2 c1");
  CHECK(tasks.next(2) == "b1 c1");
  // The spare threads are taken too, so d waits, but for one task only.
  tasks.post("d1");
  tasks.let_go("a1");
  CHECK(tasks.next() == "d1");
  tasks.let_go("b1");
  CHECK(tasks.next() == "b2");
}

TEST_CASE("tenants that wait for one thread take turns, each in its own order") {
  HeldTasks tasks(1, 0);
  tasks.post("a1 a2 a3 a4 b1 b2 c1");
  for (const char* expected : {"a1", "b1", "c1", "a2", "b2", "a3", "a4"}) {
    REQUIRE(tasks.next() == expected);
    tasks.let_go(expected);
  }
}

TEST_CASE("a free thread goes to the tenant that has the fewest") {
  HeldTasks tasks(4, 0);
  tasks.post("a1 a2 a3 b1 a4 b2");
  CHECK(tasks.next(4) == "a1 a2 a3 b1");
  tasks.let_go("b1");
  CHECK(tasks.next() == "b2");
}

TEST_CASE("tasks with no tenant start on any thread, and none is overtaken") {
  HeldTasks tasks(1, 1);
  tasks.post("-1 -2 -3 a1 -4");
  CHECK(tasks.next(2) == "-1 -2");
  tasks.let_go("-2");
  CHECK(tasks.next() == "-3");
  tasks.let_go("-3");
  CHECK(tasks.next() == "a1");
}

TEST_CASE("spare threads end when they are idle, and start again") {
  HeldTasks tasks(1, 2);
  for (const std::string round : {"1", "2"}) {
    for (const char* tenant : {"a", "b", "c"}) tasks.post(tenant + round);
    (void)tasks.next(3);
    CHECK(HeldTasks::threads() == 3);
    for (const char* tenant : {"a", "b", "c"}) tasks.let_go(tenant + round);
    CHECK(eventually([] { return HeldTasks::threads() == 1; }));
  }
}

TEST_CASE("workers that stop first run every task that waits its turn") {
  HeldTasks tasks(1, 1);
  tasks.post("a1 a2 a3 b1 b2 c1 -1");
  tasks.finish_all();
  CHECK(tasks.next(7) == "-1 a1 a2 a3 b1 b2 c1");
}

}  // namespace sbx::test
