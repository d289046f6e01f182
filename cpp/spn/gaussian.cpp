#include "spn/gaussian.hpp"

#include <Eigen/Cholesky>
#include <cmath>
#include <numbers>
#include <stdexcept>

#include "common/matrix.hpp"

namespace treesketch::spn {
namespace {

double log_peak(double variance) { return -0.5 * std::log(2 * std::numbers::pi * variance); }

}  // namespace

double whiten(const double* covariance, int dimension, double* whitener) {
  const Eigen::LLT<Matrix> cholesky(ConstMatrixView(covariance, dimension, dimension));
  if (cholesky.info() != Eigen::Success) {
    throw std::invalid_argument(
        "a covariance is singular in float64; add a little to its diagonal.");
  }
  MatrixView inverse(whitener, dimension, dimension);
  inverse = cholesky.matrixL().solve(Matrix::Identity(dimension, dimension));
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
  const auto dimension = std::ssize(draws);
  const Eigen::LDLT<Matrix> factors(ConstMatrixView(covariance.data(), dimension, dimension));
  Eigen::Map<Vector> point(draws.data(), dimension);
  const Vector scaled = factors.vectorD().cwiseMax(0).cwiseSqrt().cwiseProduct(point);
  point = factors.transpositionsP().transpose() * (factors.matrixL() * scaled).eval();
}

}  // namespace treesketch::spn
