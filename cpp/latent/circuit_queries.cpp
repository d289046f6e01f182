#include "latent/circuit_queries.hpp"

#include <algorithm>
#include <cmath>

#include "latent/passes.hpp"

namespace treesketch {

bool CircuitQueries::suits(const LatentShape& shape, const Codes& codes) {
  // Compiling pays only over many rows, and few states would leave the vectors mostly padding.
  return codes.rows() >= 64 && block_starts(shape).back() <= 2 * shape.entries &&
         affordable_rows(shape, codes) > 0;
}

bool CircuitQueries::suits_posteriors(const LatentShape& shape, const Codes& codes,
                                      std::span<const int> columns) {
  return columns.size() == 1 && shape.sizes[columns[0]] == 2 && suits(shape, codes);
}

CircuitQueries::CircuitQueries(const LatentShape& shape, const double* tables)
    : shape_(shape),
      tables_(tables),
      starts_(block_starts(shape)),
      blocks_(starts_.back()),
      sibling_rank_(shape.nodes.size()) {
  for_each_entry(shape, starts_, [&](Index plain, Index at) { blocks_[at] = tables[plain]; });
  for (int column = 0; column < shape.tree.size(); ++column) {
    int rank = 0;
    for (const int child : shape.tree.children[column]) sibling_rank_[child] = rank++;
  }
}

template <class Visit>
void CircuitQueries::for_each_run(const Codes& codes, Visit visit) const {
  const BlockedTables<double> tables = {shape_.view(), starts_.data(), blocks_.data()};
  const Index rows_each = affordable_rows(shape_, codes);
  std::vector<Workspace<double>> workspaces(thread_count());
  const auto sweep = [&](Index number, Circuit& circuit, int worker) {
    double of_pattern[kMaxCircuitRows];
    const auto memory = workspaces[worker].fit(circuit);
    TREESKETCH_KERNEL(send_up_exactly)(tables, circuit.view(), memory, of_pattern);
    visit(number * rows_each, circuit, memory.numbers, of_pattern, worker);
  };
  for_each_circuit(shape_, codes, nullptr, {0, codes.rows(), rows_each}, sweep);
}

void CircuitQueries::log_prob(const Codes& codes, double* out) const {
  for_each_run(
      codes, [&](Index row, const Circuit& circuit, const double*, const double* of_pattern, int) {
        for (const Code pattern : circuit.pattern_of_row) out[row++] = of_pattern[pattern];
      });
}

void CircuitQueries::posteriors(const Codes& codes, int column, double* out) const {
  const Index rows = codes.rows();
  std::vector<Code> known(round_up(rows, 64)), cells(known.size());
  codes.unpack(column, 0, rows, known.data());
  Codes filled = codes.resized(codes.columns());
  std::vector<double> logs(2 * rows);
  for (Code value = 0; value < 2; ++value) {
    std::ranges::replace_copy(known, cells.begin(), Code{2}, value);
    filled.pack(column, 0, rows, cells.data());
    log_prob(filled, &logs[value * rows]);
  }
  for (Index row = 0; row < rows; ++row) {
    const double log_odds = logs[rows + row] - logs[row];  // NaN if the row is impossible
    for (int value = 0; value < 2; ++value) {
      const double chance = 1 / (1 + std::exp(value == 1 ? -log_odds : log_odds));
      const double given_cell = known[row] == 2 ? chance : known[row] == value ? 1 : 0;
      out[2 * row + value] = std::isnan(log_odds) ? 0 : given_cell;
    }
  }
}

Codes CircuitQueries::complete(const Codes& codes, std::uint64_t seed) const {
  struct Scratch {
    Buffer<Word> has_hole_below;
    Buffer<Code> pattern_at;
    Buffer<RowAtNode> slots;
    Buffer<double> spare;
  };
  std::vector<Scratch> scratch(thread_count());
  Codes completed(codes.sizes(), codes.rows());
  for_each_run(codes, [&](Index first, const Circuit& circuit, const double* workspace,
                          const double*, int worker) {
    Scratch& own = scratch[worker];
    const CircuitDraw draw = {
        .tree = shape_.view(),
        .position = shape_.position.data(),
        .sibling_rank = sibling_rank_.data(),
        .tables = tables_,
        .circuit = circuit.view(),
        .workspace = workspace,
        .pattern_of_row = circuit.pattern_of_row.data(),
        .known = codes.view(),
        .first = first,
        .count = std::ssize(circuit.pattern_of_row),
        .has_hole_below = own.has_hole_below.reserve(codes.columns() * kCircuitWords),
        .pattern_at = own.pattern_at.reserve(circuit.workspace / kPitchStep),
        .slots = own.slots.reserve(shape_.slots * kMaxCircuitRows),
        .spare = own.spare.reserve(shape_.widest)};
    TREESKETCH_KERNEL(draw_circuit)(draw, seed, completed.view());
  });
  return completed;
}

}  // namespace treesketch
