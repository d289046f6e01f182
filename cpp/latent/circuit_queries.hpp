// The fast path for many rows under many hidden states. It sweeps up EM's circuits, in float64, so
// rows that agree on a subtree share that subtree's message.
#pragma once

#include "latent/circuit.hpp"

namespace treesketch {

// The queries are those of LatentEngine.
class CircuitQueries {
 public:
  static bool suits(const LatentShape& shape, const Codes& codes);
  // Posteriors take one sweep for each value, which pays only for one binary column.
  static bool suits_posteriors(const LatentShape& shape, const Codes& codes,
                               std::span<const int> columns);
  // Leave-one-out is for all columns at once, on the tables that leave_out_by_flips accepts.
  bool suits_leave_one_out(std::span<const int> columns) const;

  CircuitQueries(const LatentShape& shape, const double* tables);

  void log_prob(const Codes& codes, double* out) const;
  void posteriors(const Codes& codes, int column, double* out) const;
  void leave_one_out(const Codes& codes, double* out) const;
  Codes complete(const Codes& codes, std::uint64_t seed) const;

 private:
  // Calls visit(swept circuit, each distinct row's log-probability, worker) for each run of rows.
  template <class Visit>
  void for_each_run(const Codes& codes, Visit visit) const;

  const LatentShape& shape_;
  const double* tables_;
  std::vector<Index> starts_;
  Buffer<double> blocks_;
  std::vector<int> sibling_rank_;
  bool suits_flips_;
};

}  // namespace treesketch
