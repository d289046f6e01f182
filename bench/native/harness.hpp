// Timing against the machine's own limits. Everything runs on one thread.
#pragma once

#include <benchmark/benchmark.h>

#include <functional>

#include "limits.hpp"

namespace treesketch::bench {

// What one call must do at the least, in the unit that limits it.
struct Cost {
  double amount;
  Unit unit;
};

// Labels the benchmark with its fastest call's rate, and that rate's share of the limit.
void measure(benchmark::State& state, Cost cost, const std::function<void()>& call);

// Marks the benchmark as failed, and makes the program's status 1, unless the two are close.
void expect_near(benchmark::State& state, double found, double expected, double tolerance);

}  // namespace treesketch::bench
