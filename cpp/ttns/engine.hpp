#pragma once

#include <span>

#include "common/tensors.hpp"
#include "ttns/sweep.hpp"

namespace treesketch {

// A network laid out for queries. `guard` is empty, or holds each column's t(x_k | x_parent) as an
// (n_parent, n_k) table.
class TtnsEngine {
 public:
  TtnsEngine(const Tensors& cores, std::span<const double> guard);
  TtnsEngine(const TtnsEngine&) = delete;
  TtnsEngine& operator=(const TtnsEngine&) = delete;

  // See SweepTask::out for what each writes. Posteriors are the network's own, unguarded.
  void evaluate(const Codes& codes, double* out) const;
  void score(const Codes& codes, double floor, double* out) const;
  void posteriors(const Codes& codes, std::span<const int> columns, bool ignores_own_cell,
                  double* out) const;
  Codes complete(const Codes& codes, double floor, std::uint64_t seed) const;
  // Puts each hole at its mode, given the known cells and the earlier fills in `columns`.
  Codes fill(const Codes& codes, double floor, std::span<const int> columns) const;

 private:
  void lay_out(const Tensors& cores);
  void copy_tables(const Tensors& cores, std::span<const double> guard);
  // Where each of `columns` starts in a row of posteriors, -1 for the others, and then the total.
  std::vector<Index> offsets_of(std::span<const int> columns) const;
  void run(const Codes& codes, SweepTask task) const;

  std::vector<int> sizes_, order_;
  std::vector<SweepNode> nodes_;
  std::vector<SweepStep> steps_;
  Ragged<Bond> bonds_;
  Ragged<double> cores_, summed_by_value_, guards_;
  std::vector<double> summed_;
  SweepPlan plan_{};
};

}  // namespace treesketch
