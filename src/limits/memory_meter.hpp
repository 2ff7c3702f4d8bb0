// Tells whether a sandbox's processes fit in its memory, as cheaply as it can. For one thread at a
// time.
#pragma once

#include <optional>

#include "limits/process_sampler.hpp"

namespace sbx::limits {

class MemoryMeter {
 public:
  // A total above the limit is exact. One within it may be too high, and its shares mean nothing.
  ProcessSampler::Memory measure(const ProcessSampler& sampler, std::uint64_t limit);
  // Whether the last total rests on no guess, and so holds for as long as nothing runs.
  [[nodiscard]] bool certain() const { return certain_; }

 private:
  // To count shared pages once is to walk every page table, which can take seconds. So an exact
  // total is kept, with what is needed to tell how far it can have risen.
  struct Exact {
    std::uint64_t total;
    Shares parts;
    Shares faulted;
    double taken;
    double cost;
  };
  std::optional<Exact> exact_;
  bool certain_ = true;
};

}  // namespace sbx::limits
