#include "tree_model/smoothing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "common/matrix.hpp"
#include "common/parallel.hpp"

namespace treesketch {
namespace {

// The mode of the prior on the strength, which decides only where the counts say little.
constexpr double kUsualStrength = 2;
constexpr int kMostSteps = 12;
constexpr std::size_t kManyCells = 1 << 16;
// A value counted less than this is unseen, and is given at most this count.
constexpr double kUnseen = 0.5;
constexpr double kNegligibleCount = 0.01;
constexpr double kLeastProduct = 1e-200;

// The James-Stein rule needs counts that are near normal.
constexpr double kLeastPerCategory = 100;
constexpr double kNegligibleShrinkage = 0.05;
constexpr int kScalingRounds = 50;
constexpr double kScalingTolerance = 1e-7;

// Holds its buffers from one table to the next, since most tables have a handful of cells.
class Smoother {
 public:
  void smooth(std::span<double> table, int width) {
    read(table, width);
    const double strength = best_strength();
    const double prior_total = find_prior(strength);

    const double singletons = std::ranges::count_if(
        column_totals_, [](double count) { return count >= kUnseen && count < 1 + kUnseen; });
    const double unseen =
        std::ranges::count_if(column_totals_, [](double count) { return count < kUnseen; });
    const double least = std::min(kUnseen, (singletons + kUnseen) / std::max(unseen, 1.0));
    double total = 0, added = 0;
    for (const double count : column_totals_) {
      total += count;
      added += std::max(least - count, 0.0);
    }

    const double scale = 1 / (total + added);
    for (Index i = 0; i < std::ssize(row_totals_); ++i) {
      const bool is_empty = row_totals_[i] == 0;
      const double per_count = total / (row_totals_[i] + strength);
      const double per_prior = is_empty ? 0 : per_count * strength / prior_total;
      for (int j = 0; j < width; ++j) {
        double& entry = table[i * width + j];
        const double expected =
            is_empty ? column_totals_[j] : per_count * entry + per_prior * prior_[j];
        entry = (expected + std::max(least - column_totals_[j], 0.0)) * scale;
      }
    }
  }

 private:
  struct Cell {
    Index row;
    int column;
    double count;
  };

  void read(std::span<const double> table, int width) {
    cells_.clear();
    row_totals_.assign(table.size() / width, 0);
    column_totals_.assign(width, 0);
    for (Index i = 0; i < std::ssize(row_totals_); ++i) {
      for (int j = 0; j < width; ++j) {
        const double count = table[i * width + j];
        if (count <= 0) continue;
        cells_.push_back({i, j, count});
        row_totals_[i] += count;
        column_totals_[j] += count;
      }
    }
  }

  // Leaves q unnormalised, and returns its sum.
  double find_prior(double strength) {
    prior_.assign(column_totals_.size(), 0);
    double total = 0;
    for (const Cell& cell : cells_) {
      const double taken = cell.count / (row_totals_[cell.row] + strength);
      prior_[cell.column] += taken;
      total += taken;
    }
    return total;
  }

  // The leave-one-out log-likelihood, plus the log prior of the strength.
  double score(double strength) {
    if (cells_.size() > kManyCells) poll_interrupt();
    const double prior_total = find_prior(strength);
    double sum = std::log(strength) - 2 * std::log1p(strength / kUsualStrength);
    double product = 1;
    for (const auto& [row, column, count] : cells_) {
      const double own = std::min(count, 1.0), total = row_totals_[row];
      if (column_totals_[column] - own < kNegligibleCount) continue;
      const double with = 1 / (total + strength), without = 1 / (total - own + strength);
      const double prior = (prior_[column] - count * with + (count - own) * without) /
                           (prior_total - total * with + (total - own) * without);
      const double predicted = (count - own + strength * prior) * without;
      // Large tables hold mostly ones, which share a logarithm.
      if (count == 1 && product > kLeastProduct) {
        product *= predicted;
      } else {
        sum +=
            count == 1 ? std::log(std::exchange(product, predicted)) : count * std::log(predicted);
      }
    }
    return sum + std::log(product);
  }

  // Climbs by factors of 4, and then tries the powers of 2 on either side.
  double best_strength() {
    double strength = kUsualStrength, best = score(strength);
    const auto moves_by = [&](double factor) {
      const double next = score(strength * factor);
      if (!(next > best)) return false;
      best = next;
      strength *= factor;
      return true;
    };
    int steps = 0;
    while (steps < kMostSteps && moves_by(4)) ++steps;
    while (steps <= 0 && steps > -kMostSteps && moves_by(0.25)) --steps;
    if (!moves_by(2)) moves_by(0.5);
    return strength;
  }

  std::vector<Cell> cells_;
  std::vector<double> row_totals_, column_totals_, prior_;
};

// Scales the columns of P(value | parent's value) until the values follow `margin`.
void match_margin(std::span<double> table, std::span<const double> parent_margin,
                  std::span<const double> margin, std::vector<double>& factors) {
  MatrixView conditional(table.data(), std::ssize(parent_margin), std::ssize(margin));
  factors.resize(margin.size());
  for (int round = 0; round < kScalingRounds; ++round) {
    double error = 0;
    for (Index j = 0; j < conditional.cols(); ++j) {
      double reached = 0;
      for (Index i = 0; i < conditional.rows(); ++i)
        reached += parent_margin[i] * conditional(i, j);
      factors[j] = margin[j] / reached;
      error = std::max(error, std::abs(factors[j] - 1));
    }
    if (error < kScalingTolerance) return;
    for (auto row : conditional.rowwise()) {
      for (Index j = 0; j < row.size(); ++j) row[j] *= factors[j];
      row /= row.sum();
    }
  }
}

// `rows[k]` is the number of rows behind table k.
void shrink_margins(const Tree& tree, std::span<const int> sizes, std::span<const double> rows,
                    Ragged<double>& tables) {
  auto margins = Ragged<double>::zeros(tree.size(), [&](Index k) { return sizes[k]; });
  const double certain = 1;
  const auto parent_margin = [&](int k) {
    return k == tree.root() ? std::span(&certain, 1) : std::as_const(margins)[tree.parents[k]];
  };
  double distance = 0, freedom = -2;  // Pearson's statistic, and James and Stein's numerator.
  for (const int k : tree.order) {
    const auto above = parent_margin(k);
    if (tables.length(k) != std::ssize(above) * sizes[k]) {
      throw std::invalid_argument("an edge's table does not fit");
    }
    for (int j = 0; j < sizes[k]; ++j) {
      double& share = margins[k][j];
      for (Index i = 0; i < std::ssize(above); ++i) share += above[i] * tables[k][i * sizes[k] + j];
      if (rows[k] * share < kLeastPerCategory) return;
      distance += rows[k] * sizes[k] * std::pow(share - 1.0 / sizes[k], 2);
    }
    freedom += sizes[k] - 1;
  }
  if (freedom <= kNegligibleShrinkage * distance) return;

  const double shrinkage = freedom / std::max(distance, freedom);
  std::vector<double> factors;
  for (const int k : tree.order) {
    for (double& share : margins[k]) share += shrinkage * (1.0 / sizes[k] - share);
    match_margin(tables[k], parent_margin(k), margins[k], factors);
  }
}

}  // namespace

Ragged<double> smoothed_conditionals(Ragged<double> counts, std::span<const int> widths) {
  if (counts.size() != std::ssize(widths)) throw std::invalid_argument("a table has no width");
  std::vector<Smoother> smoothers(thread_count());
  parallel_for(counts.size(), 50.0 * counts.values.size(),
               [&](Index t, int worker) { smoothers[worker].smooth(counts[t], widths[t]); });
  return counts;
}

Ragged<double> tree_conditionals(const Tree& tree, std::span<const int> sizes,
                                 Ragged<double> counts) {
  if (counts.size() != tree.size()) throw std::invalid_argument("a node has no table");
  std::vector<double> rows(tree.size());
  for (int k = 0; k < tree.size(); ++k) rows[k] = std::reduce(counts[k].begin(), counts[k].end());
  auto tables = smoothed_conditionals(std::move(counts), sizes);
  shrink_margins(tree, sizes, rows, tables);
  return tables;
}

}  // namespace treesketch
