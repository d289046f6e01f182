// Scoring and sampling with tensor networks and latent trees, on paths of binary columns.
#include <cmath>

#include "cases.hpp"
#include "harness.hpp"
#include "latent/engine.hpp"
#include "ttns/engine.hpp"

namespace treesketch::bench {
namespace {

constexpr int kColumns = 100;
constexpr Index kRows = 1 << 15;
constexpr Index kCheckEvery = 997;

using Probability = std::function<double(const std::vector<int>&)>;

// `found` has `stride` numbers a row, of which the first is the logarithm.
void check_scores(benchmark::State& state, const Codes& codes, const double* found, Index stride,
                  const Probability& probability) {
  for (Index row = 0; row < codes.rows(); row += kCheckEvery) {
    expect_near(state, found[row * stride], std::log(probability(row_of(codes, row))), 1e-9);
  }
}

void check_frequencies(benchmark::State& state, const Codes& drawn,
                       const Probability& probability) {
  const double five_deviations = 2.5 / std::sqrt(drawn.rows());
  for (int k = 0; k < kColumns; ++k) {
    std::vector row(kColumns, 2);
    row[k] = 1;
    expect_near(state, frequency(drawn, k, 1), probability(row), five_deviations);
  }
}

struct Network {
  explicit Network(int bond)
      : rank(bond), cores(random_cores(regular_tree(kColumns, 1), 2, bond)), chain(cores, {}) {}

  Probability distribution() const {
    const double total = contract(cores, std::vector(kColumns, 2));
    return [this, total](const std::vector<int>& row) { return contract(cores, row) / total; };
  }
  // For each cell, one slice of the core, and a vector for each of the `conditionals`.
  Cost cost(int conditionals) const {
    return {2.0 * rank * (rank + conditionals) * kColumns * kRows, Unit::double_operations};
  }

  int rank;
  Tensors cores;
  TtnsEngine chain;
};

void ttns_evaluate(benchmark::State& state) {
  const Network network(state.range(0));
  const Codes codes = random_codes(kColumns, 2, kRows);
  std::vector<double> out(2 * kRows);
  measure(state, network.cost(0), [&] { network.chain.evaluate(codes, out.data()); });
  check_scores(state, codes, &out[1], 2,
               [&](const std::vector<int>& row) { return contract(network.cores, row); });
}
BENCHMARK(ttns_evaluate)->ArgName("rank")->Arg(2)->Arg(8)->Arg(32);

void ttns_log_prob(benchmark::State& state) {
  const Network network(state.range(0));
  const Codes codes = random_codes(kColumns, 2, kRows);
  std::vector<double> out(2 * kRows);
  measure(state, network.cost(2), [&] { network.chain.score(codes, 0, out.data()); });
  check_scores(state, codes, out.data(), 2, network.distribution());
}
BENCHMARK(ttns_log_prob)->ArgName("rank")->Arg(2)->Arg(8)->Arg(32);

void ttns_sample(benchmark::State& state) {
  const Network network(state.range(0));
  const Codes blank = Codes::all_missing(network.cores.sizes, kRows);
  measure(state, network.cost(2), [&] { network.chain.complete(blank, 0, 1); });
  check_frequencies(state, network.chain.complete(blank, 0, 1), network.distribution());
}
BENCHMARK(ttns_sample)->ArgName("rank")->Arg(2)->Arg(8)->Arg(32);

void latent_log_prob(benchmark::State& state) {
  const HiddenChain chain(kColumns, state.range(0));
  const double missing_share = state.range(1) / 100.0;
  const LatentEngine distribution(chain.shape, chain.tables);
  const Codes codes = random_codes(kColumns, 2, kRows, missing_share);
  // A missing cell doubles the states on its side of a table.
  const double side = state.range(0) * (1 + missing_share);
  std::vector<double> out(kRows);
  measure(state, {2 * side * side * kColumns * kRows, Unit::double_operations},
          [&] { distribution.log_prob(codes, out.data()); });
  check_scores(state, codes, out.data(), 1, std::bind_front(&HiddenChain::probability, &chain));
}
BENCHMARK(latent_log_prob)
    ->ArgNames({"states", "missing_percent"})
    ->ArgsProduct({{1, 8, 32}, {0, 20}});

void latent_sample(benchmark::State& state) {
  const HiddenChain chain(kColumns, state.range(0));
  const LatentEngine distribution(chain.shape, chain.tables);
  const Codes blank = Codes::all_missing(chain.shape.sizes, kRows);
  // Drawing has no arithmetic to count, so this is the writing of one bit a cell.
  measure(state, {kColumns * kRows / 8.0, Unit::bytes}, [&] { distribution.complete(blank, 1); });
  check_frequencies(state, distribution.complete(blank, 1),
                    std::bind_front(&HiddenChain::probability, &chain));
}
BENCHMARK(latent_sample)->ArgName("states")->Arg(1)->Arg(32);

}  // namespace
}  // namespace treesketch::bench
