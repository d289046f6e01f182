#include "latent/circuit_queries.hpp"

#include <algorithm>
#include <cmath>

#include "latent/circuit_draws.hpp"
#include "latent/circuit_flips.hpp"

namespace treesketch {
namespace {

bool suits_flips(const LatentShape& shape, const double* tables) {
  const auto is_fit = [](const LatentNode& node) {
    return node.size == 2 && (node.parent < 0 || node.parent_states % kPitchStep == 0);
  };
  return std::ranges::all_of(shape.nodes, is_fit) &&
         std::all_of(tables, tables + shape.entries, [](double entry) { return entry > 1e-100; });
}

}  // namespace

bool CircuitQueries::suits(const LatentShape& shape, const Codes& codes) {
  // Compiling pays only over many rows, and few states would leave the vectors mostly padding.
  return codes.rows() >= 64 && block_starts(shape).back() <= 2 * shape.entries &&
         affordable_rows(shape, codes) > 0;
}

bool CircuitQueries::suits_posteriors(const LatentShape& shape, const Codes& codes,
                                      std::span<const int> columns) {
  return columns.size() == 1 && shape.sizes[columns[0]] == 2 && suits(shape, codes);
}

bool CircuitQueries::suits_leave_one_out(std::span<const int> columns) const {
  return suits_flips_ && columns.size() == shape_.nodes.size() && std::ranges::is_sorted(columns);
}

CircuitQueries::CircuitQueries(const LatentShape& shape, const double* tables)
    : shape_(shape),
      tables_(tables),
      starts_(block_starts(shape)),
      blocks_(starts_.back()),
      sibling_rank_(shape.nodes.size()),
      suits_flips_(suits_flips(shape, tables)) {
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
  std::vector<Buffer<Code>> numberings(thread_count());
  const auto sweep = [&](Index number, Circuit& circuit, int worker) {
    double of_pattern[kMaxCircuitRows];
    const auto memory = workspaces[worker].fit(circuit);
    TREESKETCH_KERNEL(send_up_exactly)(tables, circuit.view(), memory, of_pattern);
    const SweptCircuit swept = {
        .blocks = tables,
        .tables = tables_,
        .position = shape_.position.data(),
        .sibling_rank = sibling_rank_.data(),
        .circuit = circuit.view(),
        .workspace = memory,
        .numbering = numberings[worker].reserve(circuit.workspace / kPitchStep),
        .codes = codes.view(),
        .first = number * rows_each,
        .count = std::ssize(circuit.pattern_of_row),
        .pattern_of_row = circuit.pattern_of_row.data()};
    visit(swept, of_pattern, worker);
  };
  for_each_circuit(shape_, codes, nullptr, {0, codes.rows(), rows_each}, sweep);
}

void CircuitQueries::log_prob(const Codes& codes, double* out) const {
  for_each_run(codes, [&](const SweptCircuit& rows, const double* of_pattern, int) {
    for (Index i = 0; i < rows.count; ++i) out[rows.first + i] = of_pattern[rows.pattern_of_row[i]];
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

void CircuitQueries::leave_one_out(const Codes& codes, double* out) const {
  std::vector<FlipScratch> scratch(thread_count());
  for_each_run(codes, [&](const SweptCircuit& rows, const double*, int worker) {
    TREESKETCH_KERNEL(leave_out_by_flips)(rows, scratch[worker], out);
  });
}

Codes CircuitQueries::complete(const Codes& codes, std::uint64_t seed) const {
  std::vector<DrawScratch> scratch(thread_count());
  Codes completed(codes.sizes(), codes.rows());
  for_each_run(codes, [&](const SweptCircuit& rows, const double*, int worker) {
    TREESKETCH_KERNEL(draw_circuit)(rows, seed, scratch[worker], completed.view());
  });
  return completed;
}

}  // namespace treesketch
