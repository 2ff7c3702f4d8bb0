#include "limits/memory_meter.hpp"

#include "base/clock.hpp"

namespace sbx::limits {
namespace {

// A fault is guessed to have cost a page, but may have cost a huge one. So after any, an exact
// total lasts only a few times as long as it took.
constexpr double kCostsAfterFaults = 4;
// Seconds, without any. The kernel too copies shared pages, slowly, to make huge ones.
constexpr double kLongestExact = 25;

std::uint64_t total_gain(const Shares& now, const Shares& before) {
  std::uint64_t total = 0;
  for (const auto& [pid, gain] : gains(now, before)) total += gain;
  return total;
}

}  // namespace

ProcessSampler::Memory MemoryMeter::measure(const ProcessSampler& sampler, std::uint64_t limit) {
  ProcessSampler::Memory quick = sampler.memory(false);
  certain_ = true;
  if (quick.total <= limit) return quick;
  // A write to a shared page copies it, which shows only as a fault.
  Shares faulted = sampler.bytes_faulted();
  const double started = monotonic_now();
  if (exact_) {
    const std::uint64_t copied = total_gain(faulted, exact_->faulted);
    const double lasts = copied == 0 ? kLongestExact : exact_->cost * kCostsAfterFaults;
    quick.total = exact_->total + total_gain(quick.parts, exact_->parts) + copied;
    if (started < exact_->taken + lasts && quick.total <= limit) {
      certain_ = copied == 0;
      return quick;
    }
  }
  ProcessSampler::Memory memory = sampler.memory(true);
  const double now = monotonic_now();
  exact_ = {memory.total, std::move(quick.parts), std::move(faulted), now, now - started};
  return memory;
}

}  // namespace sbx::limits
