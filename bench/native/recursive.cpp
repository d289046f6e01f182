// Accumulating a recursive sketch.
#include "sketch/recursive.hpp"

#include <numeric>

#include "cases.hpp"
#include "harness.hpp"

namespace treesketch::bench {
namespace {

constexpr int kColumns = 63;
constexpr Index kRows = 8192;
constexpr int kGramStep = 32;  // as in a large fit at a given rank

void accumulate(benchmark::State& state) {
  const Tree tree = regular_tree(kColumns, state.range(0));
  const Tensors cores = random_cores(tree, 3, state.range(1));  // the third slice is for gaps
  const Codes codes = random_codes(kColumns, 2, kRows);
  // A row meets one slice of each core: once for the message along each edge, once for Z_k.
  double multiplications = 0;
  for (int k = 0; k < kColumns; ++k) {
    multiplications += (cores.edges.length(k) + 1.0) * cores.values.length(k) / cores.sizes[k];
  }

  RecursiveSums sums;
  measure(state, {2 * multiplications * kRows, Unit::double_operations},
          [&] { sums = sketch_recursively(codes, nullptr, cores, cores, kGramStep); });

  // Z_k is the network without core k, summed over the rows. Putting the core back completes it.
  double total = 0;
  for (Index row = 0; row < kRows; ++row) total += contract(cores, row_of(codes, row));
  for (int k = 0; k < kColumns; ++k) {
    const auto core = cores.values[k];
    const double completed =
        std::inner_product(core.begin(), core.end(), sums.nodes[k].begin(), 0.0);
    expect_near(state, completed / total, 1, 1e-10);
  }
}
// The default perturbative sketch has 20 features and a constant.
BENCHMARK(accumulate)->ArgNames({"children", "size"})->ArgsProduct({{1, 2}, {8, 21}});

}  // namespace
}  // namespace treesketch::bench
