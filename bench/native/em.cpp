// An epoch of mini-batch EM. The rows are fair coins, which share almost no work.
#include <cmath>

#include "cases.hpp"
#include "harness.hpp"
#include "latent/trainer.hpp"

namespace treesketch::bench {
namespace {

constexpr int kColumns = 100;
constexpr Index kRows = 8192;
constexpr Index kCircuitRows = 256;
constexpr Index kCircuitsPerStep = 2;

void em_epoch(benchmark::State& state) {
  const HiddenChain chain(kColumns, state.range(0));
  const Codes codes = random_codes(kColumns, 2, kRows);
  LatentTrainer trainer(chain.shape, chain.tables, std::vector(4 * kColumns - 2, 0.5));
  const std::vector<Circuit> circuits = trainer.compile(codes, nullptr, {0, kRows, kCircuitRows});
  std::vector<const Circuit*> order;
  double multiplications = 0;
  for (const Circuit& circuit : circuits) {
    order.push_back(&circuit);
    multiplications += 3 * circuit.products;  // up, down, and into the counts
  }
  const auto step = [&](Index first) {
    const StepSizes sizes{1.0F * kRows / (kCircuitsPerStep * kCircuitRows), 0.5F, 0.1F};
    return trainer.step(std::span(order).subspan(first, kCircuitsPerStep), sizes);
  };
  const double first_batch = step(0);

  measure(state, {2 * multiplications, Unit::float_operations}, [&] {
    for (Index first = 0; first < std::ssize(order); first += kCircuitsPerStep) step(first);
  });

  double expected = 0;
  for (Index row = 0; row < kCircuitsPerStep * kCircuitRows; ++row) {
    expected += std::log(chain.probability(row_of(codes, row)));
  }
  expect_near(state, first_batch / expected, 1, 1e-5);
  // The trained model has the coins' entropy, less what it has learnt by heart.
  expect_near(state, trainer.score(circuits) / (kRows * kColumns), -std::log(2), 0.05);
}
BENCHMARK(em_epoch)->ArgName("states")->Arg(8)->Arg(16)->Arg(32)->Arg(64);

}  // namespace
}  // namespace treesketch::bench
