// Gaussian leaves one row at a time, for what the vector kernels do not cover: rows that miss some
// coordinates, and coordinates that are confined to a range.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "spn/normal_mixture.hpp"
#include "spn/program.hpp"

namespace treesketch::spn {

// Writes the inverse of the covariance's Cholesky factor, and returns the log density at the mean.
double whiten(const double* covariance, int dimension, double* whitener);

// A Gaussian step, given one row's cells and given that its missing cells lie in their ranges.
//
// One range has a closed form. With several, all but the last are cut into slices,
// and within each combination of slices the rest is taken to be normal, with the exact moments.
class ConditionedGaussian {
 public:
  // `ranges` has an entry for each real column.
  ConditionedGaussian(const Program& program, const Step& step, std::span<const Interval> ranges);

  // The real column of each coordinate.
  std::span<const int> columns() const { return columns_; }
  bool has_range() const { return has_range_; }

  // Takes in a row: `cell(column)` is NaN where missing. Repeating the last row costs nothing.
  template <class Cell>
  void observe(Cell cell) {
    next_cells_.clear();
    for (const int column : columns_) next_cells_.push_back(cell(column));
    update();
  }

  // Of the observed cells, times the probability of the ranges.
  double log_density() const { return log_density_; }
  // The coordinates that the row misses. What follows is about those, in this order.
  const std::vector<int>& hidden() const { return hidden_; }
  // The mean, less the leaf's own.
  std::vector<double> mean_shift() const;
  // Without the ranges.
  const std::vector<double>& covariance() const { return whole_.covariance; }
  // A draw, less the leaf's mean, from uniform numbers `unit(0)` to `unit(2 * hidden - 1)`.
  std::vector<double> draw(const std::function<double(int)>& unit) const;
  // Appends the normals that make up the distribution of one hidden coordinate, before it is cut to
  // its own range. Their weights add up to exp(log_weight) times the density of the rest.
  void add_components(int coordinate, double log_weight,
                      std::vector<NormalMixture::Component>& components) const;

 private:
  // A normal distribution on the hidden coordinates, relative to the leaf's mean.
  struct Piece {
    double log_weight = 0;
    std::vector<double> mean, covariance;
    std::vector<Interval> slices;  // of the coordinates that were confined, in order

    Normal marginal(int i) const;
    // Gives coordinate i these moments, and moves the others to match.
    void impose(int i, Normal moments);
  };

  void update();
  void condition();
  Interval range_of(int i) const;
  std::vector<int> confined(int except) const;
  std::vector<Piece> cut(const std::vector<int>& order, int sliced) const;

  std::span<const int> columns_;
  const double* mean_;
  const double* whitener_;
  double log_peak_;
  std::span<const Interval> ranges_;
  bool has_range_ = false;

  std::vector<double> cells_, next_cells_, padded_whitener_, scratch_;
  std::vector<int> hidden_, confined_;
  Piece whole_;  // its weight is the density of the observed cells
  std::vector<Piece> pieces_;
  double log_density_ = 0;
};

}  // namespace treesketch::spn
