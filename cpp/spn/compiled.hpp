#pragma once

#include "spn/compiler.hpp"

namespace treesketch::spn {

// What EM needs from a set of rows. Statistics of different rows add.
struct Statistics {
  std::vector<double> moments;  // like the parameters: counts, or moments about the current mean
  std::vector<double> masses;   // per node, for Gaussians: the weight behind the moments
  double log_likelihood = 0;
};

// A valid network, ready to run on tables whose variables have these sizes.
class CompiledSpn {
 public:
  // One with `joints` (see tabulate.hpp) can only score, and only complete rows.
  CompiledSpn(Network network, const std::vector<int>& sizes, Ragged<int> joints = {});
  CompiledSpn(const CompiledSpn&) = delete;
  CompiledSpn& operator=(const CompiledSpn&) = delete;

  // Throws unless the table has this circuit's columns.
  void check(const Table& table) const;

  void log_prob(const Table& table, double* out) const;

  // `weights` may be null.
  Statistics statistics(const Table& table, const double* weights) const;

  // Given each row: the distributions of `columns`, side by side in that row of `distributions`,
  // and the mean of every real column, laid out like the table's. Both are NaN for an impossible
  // row.
  void posteriors(const Table& table, std::span<const int> columns, double* distributions,
                  double* means) const;

  // Draws the missing cells. The real columns, all filled in, go to `reals`.
  Codes complete(const Table& table, std::uint64_t seed, double* reals) const;

  // Sends each row down to one child of every sum that it meets, drawn from the posterior, and
  // returns the rows that arrive at each of `nodes`, none of which is a categorical leaf.
  Ragged<Index> route(const Table& table, std::uint64_t seed, std::span<const int> nodes) const;

  const Ragged<int>& joints() const { return joints_; }
  const Layout& layout() const { return layout_; }
  const Compiled& compiled() const { return compiled_; }
  const Program& program() const { return program_; }
  // The operations that it takes to run the table, roughly.
  double work(const Table& table) const;

 private:
  Network network_;
  Ragged<int> joints_;
  Layout layout_;
  Compiled compiled_;
  Program program_;
};

}  // namespace treesketch::spn
