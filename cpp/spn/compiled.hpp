#pragma once

#include "spn/compiler.hpp"
#include "spn/gaussian.hpp"

namespace treesketch::spn {

// What EM needs from a set of rows. Statistics of different rows add.
struct Statistics {
  std::vector<double> moments;  // like the parameters: counts, or moments about the current mean
  std::vector<double> masses;   // per node, for Gaussians: the weight behind the moments
  double log_likelihood = 0;
};

// Two ways to fill the categorical holes of some rows.
struct Fills {
  Codes modes;                 // each hole's own likeliest category
  Codes of_one_path;           // from the likeliest child of each sum, so they fit together
  std::vector<double> doubts;  // the chance that each mode is wrong, by column and then row
};

enum class Choice : std::uint8_t { draw, likeliest };

// In the order of `SUMMARIES` in spn/model.py.
enum class Summary : std::uint8_t { mean, deviation, mode, quantile, cdf, surprise };

// A valid network, ready to run on tables whose variables have these sizes.
class CompiledSpn {
 public:
  // One with `joints` (see tabulate.hpp) can only score, and only complete rows.
  // With `ranges`, one for each real column, every row is also taken to lie within them.
  CompiledSpn(Network network, const std::vector<int>& sizes, std::vector<Interval> ranges,
              Ragged<int> joints = {});
  CompiledSpn(const CompiledSpn&) = delete;
  CompiledSpn& operator=(const CompiledSpn&) = delete;

  // Throws unless the table has this circuit's columns.
  void check(const Table& table) const;

  void log_prob(const Table& table, double* out) const;

  // `weights` may be null.
  Statistics statistics(const Table& table, const double* weights) const;

  // The distributions of categorical `columns` given each row, side by side in that row of
  // `distributions`. Here and below, an impossible condition gives NaN.
  void posteriors(const Table& table, std::span<const int> columns, double* distributions) const;
  // The same, but each column is given only the row's other cells.
  void leave_one_out(const Table& table, std::span<const int> columns, double* distributions) const;
  // One number for each row and each of some real variables, given the row's other cells. `share`
  // is that of a quantile.
  void summarise_reals(const Table& table, std::span<const int> variables, Summary summary,
                       double share, double* out) const;
  // The table's real columns, with each hole at its conditional mean.
  void real_means(const Table& table, double* means) const;

  // Only the holes of `columns` are filled.
  Fills fills(const Table& table, std::span<const int> columns) const;

  // Draws a path for each row, and fills the holes from its leaves. The real columns go to `reals`.
  Codes complete(const Table& table, std::uint64_t seed, Choice leaves, double* reals) const;

  // Sends each row down to one child of every sum that it meets, drawn from the posterior, and
  // returns the rows that arrive at each of `nodes`, none of which is a categorical leaf.
  Ragged<Index> route(const Table& table, std::uint64_t seed, std::span<const int> nodes) const;

  const Network& network() const { return network_; }
  const std::vector<Interval>& ranges() const { return ranges_; }
  // One for each Gaussian step, for one thread to work with.
  std::vector<ConditionedGaussian> gaussians() const;
  const Ragged<int>& joints() const { return joints_; }
  const Layout& layout() const { return layout_; }
  const Compiled& compiled() const { return compiled_; }
  const Program& program() const { return program_; }
  // The operations that it takes to run the table, roughly.
  double work(const Table& table) const;

 private:
  void leave_one_out_on_logs(const Table& table, std::span<const int> columns,
                             double* distributions) const;

  Network network_;
  std::vector<Interval> ranges_;
  Ragged<int> joints_;
  Layout layout_;
  Compiled compiled_;
  Program program_;
};

}  // namespace treesketch::spn
