// What a C++ suite measures with. It prints the same JSON lines as harness.py, which describes
// them.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <numeric>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace bench {

// The seconds that `work` takes.
template <class Work>
double timed(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The mean of a burst, in which the work between two steps has no gap to hide in.
template <class Work>
double in_a_row(const Work& work) {
  constexpr int kCount = 50;
  double total = 0;
  for (int i = 0; i < kCount; ++i) total += timed(work);
  return total / kCount;
}

inline void report(const std::string& name, const std::vector<double>& samples,
                   const char* unit = "s") {
  std::printf(R"({"name": "%s", "unit": "%s", "samples": [)", name.c_str(), unit);
  for (std::size_t i = 0; i < samples.size(); ++i) std::printf("%s%.9g", i ? "," : "", samples[i]);
  std::puts("]}");
  std::fflush(stdout);
}

struct Case {
  std::string name;
  std::function<double()> sample;  // does the work once
};

struct Plan {
  int rounds = 1;
  int warmup = 1;
  std::chrono::milliseconds pause = {};  // before each sample
  const char* unit = "s";
};

// Runs every case once a round, in shuffled order, and reports each as a series.
inline void interleave(const std::vector<Case>& cases, const Plan& plan) {
  std::vector<std::vector<double>> samples(cases.size());
  std::vector<std::size_t> order(cases.size());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 shuffler(1);  // NOLINT(bugprone-random-generator-seed): the same order in every run
  for (int round = -plan.warmup; round < plan.rounds; ++round) {
    std::shuffle(order.begin(), order.end(), shuffler);
    for (const std::size_t i : order) {
      std::this_thread::sleep_for(plan.pause);
      const double sample = cases[i].sample();
      if (round >= 0) samples[i].push_back(sample);
    }
  }
  for (std::size_t i = 0; i < cases.size(); ++i) report(cases[i].name, samples[i], plan.unit);
}

}  // namespace bench
