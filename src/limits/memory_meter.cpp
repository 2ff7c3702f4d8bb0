#include "limits/memory_meter.hpp"

#include "base/clock.hpp"

namespace sbx::limits {
namespace {

// The kernel can copy shared pages with no fault, to make huge ones. So an exact total is taken
// anew after this many times as long as it took.
constexpr double kExactLasts = 100;

std::uint64_t total_gain(const Shares& now, const Shares& before) {
  std::uint64_t total = 0;
  for (const auto& [pid, gain] : gains(now, before)) total += gain;
  return total;
}

}  // namespace

ProcessSampler::Memory MemoryMeter::measure(const ProcessSampler& sampler, std::uint64_t limit) {
  ProcessSampler::Memory quick = sampler.memory(false);
  if (quick.total <= limit) return quick;
  // A write to a shared page copies it, which shows only as a fault.
  Shares faulted = sampler.bytes_faulted();
  const double started = monotonic_now();
  if (exact_ && started < exact_->expires) {
    quick.total = exact_->total + total_gain(quick.parts, exact_->parts) +
                  total_gain(faulted, exact_->faulted);
    if (quick.total <= limit) return quick;
  }
  ProcessSampler::Memory memory = sampler.memory(true);
  exact_ = {memory.total, std::move(quick.parts), std::move(faulted),
            started + ((monotonic_now() - started) * kExactLasts)};
  return memory;
}

}  // namespace sbx::limits
