// From the exact Markov sketches of a Potts chain back to its cores.
#include <cmath>

#include "cases.hpp"
#include "harness.hpp"
#include "solve/whiten.hpp"

namespace treesketch::bench {
namespace {

constexpr int kColumns = 100;

struct PottsChain {
  explicit PottsChain(int states)
      : size(states),
        widths([&] {
          std::vector bonds(kColumns, states);
          bonds[0] = 1;
          return bonds;
        }()),
        nodes(regular_tree(kColumns, 1), std::vector(kColumns, states), widths, widths),
        edges(Ragged<double>::zeros(kColumns, [&](Index k) { return widths[k] * widths[k]; })) {
    for (int k = 0; k < kColumns; ++k) {
      const Index around = nodes.values.length(k) / size;
      for (Index i = 0; i < nodes.values.length(k); ++i) {
        const double second = around > size ? step(i / around, i / size % size) : 1;
        nodes.values[k][i] = step(i / around, i % size) * second / size;
      }
      for (Index i = 0; i < edges.length(k); ++i) {
        edges[k][i] = k == 0 ? 1 : step(i / size, i % size) / size;
      }
    }
  }

  double step(Index from, Index to) const { return 0.5 / size + (from == to ? 0.5 : 0); }

  void check(benchmark::State& state, const Tensors& cores) const {
    const Codes codes = random_codes(kColumns, size, 64);
    for (Index i = 0; i < codes.rows(); i += 8) {
      const std::vector<int> row = row_of(codes, i);
      double probability = 1.0 / size;
      for (int k = 1; k < kColumns; ++k) probability *= step(row[k - 1], row[k]);
      expect_near(state, contract(cores, row) / probability, 1, 1e-8);
    }
  }

  int size;
  std::vector<int> widths;
  Tensors nodes;
  Ragged<double> edges;
};

// The usual count for a thin SVD by way of QR. The true one depends on convergence.
double svd_operations(double rows, double columns) {
  return 6 * rows * columns * columns + 20 * std::pow(columns, 3);
}

// `form` returns the bonds, which map both bond axes of each n x n x n sketch.
void solve(benchmark::State& state, const PottsChain& chain, double operations_per_node,
           const std::function<Bonds()>& form) {
  Tensors cores = chain.nodes;
  const double projecting = 4 * std::pow(chain.size, 4);
  measure(state, {kColumns * (operations_per_node + projecting), Unit::double_operations}, [&] {
    const BondMaps maps = form().maps;
    cores = project(chain.nodes, maps.below, maps.above);
  });
  chain.check(state, cores);
}

void solve_as_published(benchmark::State& state) {
  const PottsChain chain(state.range(0));
  const double n = chain.size;
  solve(state, chain, svd_operations(n * n, n) + svd_operations(n, n), [&] {
    return form_systems(chain.nodes, chain.edges, chain.widths, std::vector(kColumns, 0.0));
  });
}
BENCHMARK(solve_as_published)->ArgName("rank")->Arg(2)->Arg(8)->Arg(21);

void solve_whitened(benchmark::State& state) {
  const PottsChain chain(state.range(0));
  const EdgeMoments moments{chain.widths, chain.widths, chain.edges, {}, {}};
  const Whitening exact{.rows = 1e18, .ridge = 5, .margin = 1};
  solve(state, chain, svd_operations(chain.size, chain.size), [&] {
    std::vector<double> noise;
    return whiten(moments, exact, chain.widths, noise);
  });
}
BENCHMARK(solve_whitened)->ArgName("rank")->Arg(2)->Arg(8)->Arg(21);

}  // namespace
}  // namespace treesketch::bench
