#include "common/matrix.hpp"
#include "spn/gaussian.hpp"
#include "spn/splits.hpp"

namespace treesketch::spn {
namespace {

constexpr Index kMaxTestedRows = 8192;
constexpr Index kMinRowsPerColumn = 10;
constexpr double kToleratedDeviations = 4;

// An even spread of the complete rows, with each column centred and scaled.
Matrix standard_rows(const Slice& slice) {
  const std::vector<Slice::Column>& columns = slice.columns();
  Matrix rows(lesser(slice.rows(), kMaxTestedRows), std::ssize(columns));
  Index kept = 0;
  for (Index i = 0; i < rows.rows(); ++i) {
    const Index row = i * slice.rows() / rows.rows();
    for (Index c = 0; c < rows.cols(); ++c) rows(kept, c) = columns[c].cells[row];
    kept += rows.row(kept).allFinite();
  }
  rows.conservativeResize(kept, Eigen::NoChange);
  for (Index c = 0; kept > 0 && c < rows.cols(); ++c) {
    rows.col(c).array() -= rows.col(c).mean();
    rows.col(c).normalize();
  }
  return rows;
}

}  // namespace

// For whitened normal columns z, the means of z_i² z_j and z_i² z_j² are nearly independent normal
// variables with known distributions, so their squared scores add up to a chi-squared one.
bool looks_gaussian(const Slice& slice) {
  const Matrix rows = standard_rows(slice);
  const auto width = static_cast<int>(rows.cols());
  const auto count = static_cast<double>(rows.rows());
  if (rows.rows() < kMinRowsPerColumn * width) return false;
  const Matrix correlation = rows.transpose() * rows + 1e-10 * Matrix::Identity(width, width);
  Matrix whitener(width, width);
  whiten(correlation.data(), width, whitener.data());
  const Matrix scores = std::sqrt(count) * rows * whitener.transpose();
  const Matrix squares = scores.array().square();
  const Matrix third = squares.transpose() * scores / count;
  const Matrix fourth = squares.transpose() * squares / count;
  double statistic = 0;
  for (int i = 0; i < width; ++i) {
    statistic += std::pow(third(i, i), 2) / 6 + std::pow(fourth(i, i) - 3, 2) / 24;
    for (int j = 0; j < i; ++j) {
      statistic += (std::pow(third(i, j), 2) + std::pow(third(j, i), 2)) / 2 +
                   std::pow(fourth(i, j) - 1, 2) / 4;
    }
  }
  const double freedom = width * (3.0 * width + 1) / 2;
  return count * statistic < freedom + kToleratedDeviations * std::sqrt(2 * freedom);
}

}  // namespace treesketch::spn
