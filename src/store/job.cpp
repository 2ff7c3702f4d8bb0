#include "store/job.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <vector>

#include "base/clock.hpp"
#include "base/thread.hpp"

namespace sbx::store {
namespace {

constexpr double kReportInterval = 0.05;
// Each thread holds buffers of its own, so this bounds memory.
constexpr std::size_t kMostThreads = 16;

std::size_t usable_cores() {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof cores, &cores) < 0) return kMostThreads;
  return std::min<std::size_t>(CPU_COUNT(&cores), kMostThreads);
}

}  // namespace

void Meter::expect(std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  total_ += bytes;
}

Status Meter::advance(std::uint64_t bytes) {
  if (job_.progress) {
    const std::lock_guard lock(mutex_);
    done_ += bytes;
    const double now = monotonic_now();
    if (now - reported_ >= kReportInterval || (bytes > 0 && done_ == total_)) {
      reported_ = now;
      job_.progress(done_, std::max(done_, total_));
    }
  }
  return proceed();
}

Status Meter::proceed() const {
  if (job_.cancelled && job_.cancelled()) return Error{Code::Cancelled, "cancelled"};
  return {};
}

Status in_parallel(std::size_t count, std::size_t grain,
                   const std::function<Status(std::size_t)>& task) {
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> failed = false;
  Status outcome;
  const auto fail = [&](Error error) {
    if (!failed.exchange(true)) outcome = std::move(error);
  };
  const auto work = [&] {
    try {
      for (std::size_t index = next++; index < count && !failed; index = next++) {
        if (const Status done = task(index); !done) fail(done.error());
      }
    } catch (const std::exception& thrown) {
      fail({Code::Internal, thrown.what()});
    }
  };
  const std::size_t wanted = count / grain > 1 ? std::min(count / grain, usable_cores()) : 1;
  std::vector<std::thread> helpers;
  helpers.reserve(wanted - 1);
  while (helpers.size() + 1 < wanted) {
    auto helper = start_thread("sbx-store", std::cref(work));
    if (!helper) break;
    helpers.push_back(helper.take());
  }
  work();
  for (std::thread& helper : helpers) helper.join();
  return outcome;
}

}  // namespace sbx::store
