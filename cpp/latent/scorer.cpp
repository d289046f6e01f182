#include "latent/scorer.hpp"

#include "latent/passes.hpp"

namespace treesketch {

bool CircuitScorer::suits(const LatentShape& shape, const Codes& codes) {
  // Compiling pays only over many rows, and few states would leave the vectors mostly padding.
  return codes.rows() >= 64 && block_starts(shape).back() <= 2 * shape.entries &&
         affordable_rows(shape, codes) > 0;
}

CircuitScorer::CircuitScorer(const LatentShape& shape, const double* tables)
    : shape_(shape), starts_(block_starts(shape)), blocks_(starts_.back()) {
  for_each_entry(shape, starts_, [&](Index plain, Index at) { blocks_[at] = tables[plain]; });
}

void CircuitScorer::log_prob(const Codes& codes, double* out) const {
  const BlockedTables<double> tables = {shape_.view(), starts_.data(), blocks_.data()};
  const Index rows_each = affordable_rows(shape_, codes);
  std::vector<Workspace<double>> workspaces(thread_count());
  const auto score = [&](Index number, Circuit& circuit, int worker) {
    double of_pattern[kMaxCircuitRows];
    const auto memory = workspaces[worker].fit(circuit);
    TREESKETCH_KERNEL(send_up_exactly)(tables, circuit.view(), memory, of_pattern);
    double* row = out + number * rows_each;
    for (const Code pattern : circuit.pattern_of_row) *row++ = of_pattern[pattern];
  };
  for_each_circuit(shape_, codes, nullptr, {0, codes.rows(), rows_each}, score);
}

}  // namespace treesketch
