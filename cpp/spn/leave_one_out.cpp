// Each column given the rest of its row, by the derivatives of the root with respect to the leaves.
//
// The vector kernels get these by dividing a leaf's flow by its value, which fails where that value
// is zero or underflows, as a Gaussian's does at an outlier. Here they are found on logs, one row
// at a time and without division.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "common/parallel.hpp"
#include "spn/compiled.hpp"
#include "spn/gaussian.hpp"

namespace treesketch::spn {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

class Derivatives {
 public:
  Derivatives(const CompiledSpn& circuit, const std::vector<double>& log_parameters)
      : circuit_(circuit),
        network_(circuit.network()),
        log_parameters_(log_parameters),
        gaussians_(circuit.gaussians()),
        values_(network_.size()),
        derivatives_(network_.size()),
        cells_(circuit.layout().real_columns) {}

  // `codes` holds 64 rows of each column, among them this one.
  void sweep(const Table& table, const Code* codes, Index row) {
    for (int column = 0; column < table.real_columns; ++column) {
      cells_[column] = table.real(column)[row];
    }
    for (int node = network_.size() - 1; node >= 0; --node) {
      values_[node] = value_of(node, codes + row % kBatchRows);
    }
    std::ranges::fill(derivatives_, -kInfinity);
    derivatives_[0] = 0;
    for (int node = 0; node < network_.size(); ++node) pass_down(node);
  }

  // Writes the distribution of a categorical variable that has these leaves.
  void write_distribution(std::span<const int> leaves, std::span<double> out) const {
    double peak = -kInfinity;
    for (const int leaf : leaves) peak = std::max(peak, derivatives_[leaf]);
    std::ranges::fill(out, 0);
    double total = 0;
    for (const int leaf : leaves) {
      const double weight = std::exp(derivatives_[leaf] - peak);
      total += weight;
      for (std::size_t c = 0; c < out.size(); ++c) out[c] += weight * network_.parameters[leaf][c];
    }
    for (double& probability : out) probability /= total;
  }

  // The distribution of a real column that has these leaves.
  NormalMixture mixture(std::span<const int> leaves, int column) {
    std::vector<NormalMixture::Component> components;
    for (const int leaf : leaves) {
      if (derivatives_[leaf] == -kInfinity) continue;
      ConditionedGaussian& gaussian = gaussian_at(leaf);
      gaussian.observe([&](int other) { return other == column ? kNaN : cells_[other]; });
      const auto coordinate =
          std::ranges::find(gaussian.columns(), column) - gaussian.columns().begin();
      gaussian.add_components(static_cast<int>(coordinate), derivatives_[leaf], components);
    }
    return {std::move(components), circuit_.ranges()[column]};
  }

 private:
  ConditionedGaussian& gaussian_at(int node) {
    return gaussians_[circuit_.compiled().step_of[node]];
  }
  const double* logs_of(int node) const {
    return log_parameters_.data() + network_.parameters.starts[node];
  }

  double value_of(int node, const Code* codes) {
    const std::span<const int> links = network_.links[node];
    if (network_.kinds[node] == Kind::categorical) {
      const Code code = codes[Index{links[0]} * kBatchRows];
      return code < network_.parameters.length(node) ? logs_of(node)[code] : 0;
    }
    if (network_.kinds[node] == Kind::gaussian) {
      gaussian_at(node).observe([&](int column) { return cells_[column]; });
      return gaussian_at(node).log_density();
    }
    const bool is_sum = network_.kinds[node] == Kind::sum;
    double total = is_sum ? -kInfinity : 0;
    for (std::size_t i = 0; i < links.size(); ++i) {
      const double child = values_[links[i]];
      total = is_sum ? log_add(total, logs_of(node)[i] + child) : total + child;
    }
    return total;
  }

  void pass_down(int node) {
    if (network_.kinds[node] < Kind::sum || derivatives_[node] == -kInfinity) return;
    const std::span<const int> children = network_.links[node];
    const auto add = [&](int child, double part) {
      derivatives_[child] = log_add(derivatives_[child], derivatives_[node] + part);
    };
    if (network_.kinds[node] == Kind::sum) {
      for (std::size_t i = 0; i < children.size(); ++i) add(children[i], logs_of(node)[i]);
      return;
    }
    // A child of a product gets the values of the children before it and of those after it.
    after_.assign(children.size(), 0);
    for (std::size_t i = children.size() - 1; i > 0; --i) {
      after_[i - 1] = after_[i] + values_[children[i]];
    }
    double before = 0;
    for (std::size_t i = 0; i < children.size(); ++i) {
      add(children[i], before + after_[i]);
      before += values_[children[i]];
    }
  }

  const CompiledSpn& circuit_;
  const Network& network_;
  const std::vector<double>& log_parameters_;
  std::vector<ConditionedGaussian> gaussians_;
  std::vector<double> values_, derivatives_;  // per node, as logs
  std::vector<double> cells_, after_;
};

std::vector<std::vector<int>> leaves_by_variable(const Network& network, Index variables) {
  std::vector<std::vector<int>> leaves(variables);
  for (int node = 0; node < network.size(); ++node) {
    if (network.kinds[node] >= Kind::sum) continue;
    for (const int variable : network.links[node]) leaves[variable].push_back(node);
  }
  return leaves;
}

// Runs task(derivatives, row) on each row of the table, in parallel.
template <class Task>
void for_each_sweep(const CompiledSpn& circuit, const Table& table, Task task) {
  circuit.check(table);
  std::vector<double> logs = circuit.network().parameters.values;
  for (double& entry : logs) entry = std::log(std::abs(entry));  // A Gaussian's go unread.
  std::vector<std::optional<Derivatives>> sweeps(thread_count());
  parallel_for(ceil_div(table.rows(), kBatchRows), 100 * circuit.work(table),
               [&](Index batch, int worker) {
                 std::optional<Derivatives>& slot = sweeps[worker];
                 Derivatives& derivatives = slot ? *slot : slot.emplace(circuit, logs);
                 const Index first = batch * kBatchRows;
                 const Index rows = lesser(kBatchRows, table.rows() - first);
                 std::vector<Code> codes(Index{table.codes.columns()} * kBatchRows);
                 for (int column = 0; column < table.codes.columns(); ++column) {
                   table.codes.unpack(column, first, rows, &codes[Index{column} * kBatchRows]);
                 }
                 for (Index row = first; row < first + rows; ++row) {
                   derivatives.sweep(table, codes.data(), row);
                   task(derivatives, row);
                   poll_interrupt();
                 }
               });
}

double summarise(NormalMixture mixture, Summary summary, double share, double cell) {
  const bool reads_cell = summary == Summary::cdf || summary == Summary::surprise;
  if (mixture.is_empty() || (reads_cell && std::isnan(cell))) return kNaN;
  if (summary == Summary::surprise) return mixture.surprise(cell);
  if (summary == Summary::cdf) return mixture.cdf(cell);
  if (summary == Summary::mean) return mixture.moments().mean;
  if (summary == Summary::deviation) return mixture.moments().deviation;
  mixture.prune();
  return summary == Summary::mode ? mixture.mode() : mixture.quantile(share);
}

}  // namespace

void CompiledSpn::leave_one_out_on_logs(const Table& table, std::span<const int> columns,
                                        double* distributions) const {
  const auto leaves = leaves_by_variable(network_, std::ssize(layout_.sizes));
  const Index width = layout_.categories_of(columns);
  for_each_sweep(*this, table, [&](Derivatives& derivatives, Index row) {
    double* out = distributions + row * width;
    for (const int column : columns) {
      derivatives.write_distribution(leaves[column], std::span(out, layout_.sizes[column]));
      out += layout_.sizes[column];
    }
  });
}

void CompiledSpn::summarise_reals(const Table& table, std::span<const int> variables,
                                  Summary summary, double share, double* out) const {
  const auto leaves = leaves_by_variable(network_, std::ssize(layout_.sizes));
  for_each_sweep(*this, table, [&](Derivatives& derivatives, Index row) {
    for (Index i = 0; i < std::ssize(variables); ++i) {
      const int column = layout_.column_of[variables[i]];
      out[row * std::ssize(variables) + i] =
          summarise(derivatives.mixture(leaves[variables[i]], column), summary, share,
                    table.real(column)[row]);
    }
  });
}

}  // namespace treesketch::spn
