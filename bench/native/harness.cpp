#include "harness.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "common/buffer.hpp"
#include "common/parallel.hpp"

namespace treesketch::bench {
namespace {

constexpr Index kMemoryWords = Index{1} << 26;  // 512 MiB, far past the caches
constexpr const char* kUnitNames[] = {"GB/s", "GFLOP/s in float64", "GFLOP/s in float32",
                                      "G bit pairs/s"};
bool any_failed = false;

// Processor time, which other programs on the machine do not add to.
double seconds_of(const std::function<void()>& call) {
  const std::clock_t start = std::clock();
  call();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

// The best rate seen so far. It is tried again beside every benchmark, since clocks drift.
double limit(Unit unit) {
  static const Buffer<std::uint64_t> memory = [] {
    Buffer<std::uint64_t> words(kMemoryWords);
    std::fill_n(words.data(), words.size(), 0x0123456789abcdef);
    return words;
  }();
  static double best[std::size(kUnitNames)] = {};
  double& rate = best[static_cast<int>(unit)];
  for (int attempt = 0; attempt < 8; ++attempt) {
    double done = 0;
    double sink = 0;
    const double seconds = seconds_of(
        [&] { done = TREESKETCH_KERNEL(saturate)(unit, memory.data(), memory.size(), sink); });
    rate = std::max(rate, done / seconds);
  }
  return rate;
}

}  // namespace

void measure(benchmark::State& state, Cost cost, const std::function<void()>& call) {
  double fastest = HUGE_VAL;
  while (state.KeepRunning()) fastest = std::min(fastest, seconds_of(call));
  const double rate = cost.amount / fastest;
  const double most = limit(cost.unit);
  char label[128];
  std::snprintf(label, sizeof label, "best %.3g ms: %.3g of %.3g %s, %.0f%%", 1e3 * fastest,
                rate / 1e9, most / 1e9, kUnitNames[static_cast<int>(cost.unit)], 100 * rate / most);
  state.SetLabel(label);
}

void expect_near(benchmark::State& state, double found, double expected, double tolerance) {
  if (std::abs(found - expected) <= tolerance || state.error_occurred()) return;
  char message[128];
  std::snprintf(message, sizeof message, "wrong answer: %.12g, not %.12g", found, expected);
  state.SkipWithError(message);
  any_failed = true;
}

}  // namespace treesketch::bench

int main(int argc, char** argv) {
  using namespace treesketch;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  if (const char* level = std::getenv("TREESKETCH_SIMD")) use_level(level);
  request_threads(1);
  benchmark::AddCustomContext("level", supported_levels()[static_cast<int>(active_level())]);
  benchmark::SetDefaultTimeUnit(benchmark::kMillisecond);
  benchmark::RunSpecifiedBenchmarks();
  return bench::any_failed ? 1 : 0;
}
