#include "spn/gaussian.hpp"

#include <cmath>
#include <numbers>
#include <stdexcept>

#include "common/matrix.hpp"

namespace treesketch::spn {
namespace {

double log_peak(double variance) { return -0.5 * std::log(2 * std::numbers::pi * variance); }

// Unlike Eigen's, this takes a singular matrix: a coordinate with no variance left gets no column.
Matrix cholesky_factor(const double* covariance, Index dimension) {
  Matrix factor = Matrix::Zero(dimension, dimension);
  for (Index i = 0; i < dimension; ++i) {
    for (Index j = 0; j <= i; ++j) {
      const double rest =
          covariance[i * dimension + j] - factor.row(i).head(j).dot(factor.row(j).head(j));
      if (j == i) {
        factor(i, i) = std::sqrt(std::max(rest, 0.0));
      } else if (factor(j, j) > 0) {
        factor(i, j) = rest / factor(j, j);
      }
    }
  }
  return factor;
}

}  // namespace

double whiten(const double* covariance, int dimension, double* whitener) {
  const Matrix factor = cholesky_factor(covariance, dimension);
  if (!(factor.diagonal().array() > 0).all()) {
    throw std::invalid_argument(
        "a covariance is singular in float64; add a little to its diagonal.");
  }
  MatrixView inverse(whitener, dimension, dimension);
  inverse.setIdentity();
  for (int i = 0; i < dimension; ++i) {
    for (int j = 0; j < i; ++j) inverse.row(i) -= factor(i, j) * inverse.row(j);
    inverse.row(i) /= factor(i, i);
  }
  return dimension * log_peak(1) + inverse.diagonal().array().log().sum();
}

Word partly_observed(const Program& program, const Step& step, const Batch& batch) {
  Word any = 0;
  Word all = ~Word{0};
  for (int link = step.links.begin; link < step.links.end; ++link) {
    any |= batch.missing_reals[program.links[link]];
    all &= batch.missing_reals[program.links[link]];
  }
  return any & ~all;
}

// Conditions on one coordinate at a time, each a rank-one update.
Conditional::Conditional(const Program& program, const Step& step, const Batch& batch, int row)
    : shift(step.links.size()) {
  const int dimension = step.links.size();
  const double* mean = program.parameters + step.first_parameter;
  covariance.assign(mean + dimension, mean + dimension + Index{dimension} * dimension);
  MatrixView spread(covariance.data(), dimension, dimension);
  Vector gain(dimension);
  for (int i = 0; i < dimension; ++i) {
    const Index column = program.links[step.links.begin + i];
    if (batch.missing_reals[column] >> row & 1) continue;
    // Rounding must not take a nearly determined coordinate's variance to zero.
    const double variance = std::max(spread(i, i), 1e-16 * mean[dimension + i * (dimension + 1)]);
    const double surprise = batch.reals[column * kBatchRows + row] - mean[i] - shift[i];
    log_density += log_peak(variance) - 0.5 * surprise * surprise / variance;
    gain = spread.col(i) / variance;
    gain[i] = 1;
    Eigen::Map<Vector>(shift.data(), dimension) += surprise * gain;
    spread.noalias() -= variance * gain * gain.transpose();
    spread.row(i).setZero();
    spread.col(i).setZero();
  }
}

void colour(const std::vector<double>& covariance, std::vector<double>& draws) {
  const Matrix factor = cholesky_factor(covariance.data(), std::ssize(draws));
  const Eigen::Map<Vector> point(draws.data(), factor.rows());
  // From the last coordinate back, since each one uses only those before it.
  for (Index i = factor.rows() - 1; i >= 0; --i) draws[i] = factor.row(i).dot(point);
}

}  // namespace treesketch::spn
