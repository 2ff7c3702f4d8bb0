// How a long call reports, is cancelled, and spreads over the cores.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>

#include "base/result.hpp"

namespace sbx::store {

// Either may be empty. Both are called from several threads, `progress` by one at a time.
struct Job {
  std::function<void(std::uint64_t done, std::uint64_t total)> progress;
  std::function<bool()> cancelled;
};

// Counts a job's bytes. The total grows as work is found.
class Meter {
 public:
  explicit Meter(const Job& job) : job_(job) {}
  void expect(std::uint64_t bytes);
  // Each fails once the job is cancelled.
  Status advance(std::uint64_t bytes);
  Status proceed() const;

 private:
  const Job& job_;
  std::mutex mutex_;
  std::uint64_t done_ = 0;
  std::uint64_t total_ = 0;
  double reported_ = 0;
};

// Runs task(0) to task(count - 1), and stops at the first error. A thread is worth starting for
// each `grain` tasks.
Status in_parallel(std::size_t count, std::size_t grain,
                   const std::function<Status(std::size_t)>& task);

}  // namespace sbx::store
