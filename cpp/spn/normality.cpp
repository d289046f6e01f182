#include "common/matrix.hpp"
#include "spn/splits.hpp"

namespace treesketch::spn {
namespace {

constexpr Index kMaxTestedRows = 8192;
constexpr Index kMinRowsPerColumn = 10;
constexpr double kToleratedDeviations = 4;
// A column that those before it predict to within this share of its variance is not tested: what
// is left of it is rounding.
constexpr double kDeterminedShare = 1e-5;

using Columns = std::span<const Slice::Column>;

// An even spread of the rows that are complete in these columns.
Matrix complete_rows(Columns columns) {
  const Index available = std::ssize(columns[0].cells);
  Matrix rows(lesser(available, kMaxTestedRows), std::ssize(columns));
  Index kept = 0;
  for (Index i = 0; i < rows.rows(); ++i) {
    const Index row = i * available / rows.rows();
    for (Index c = 0; c < rows.cols(); ++c) rows(kept, c) = columns[c].cells[row];
    kept += rows.row(kept).allFinite();
  }
  rows.conservativeResize(kept, Eigen::NoChange);
  return rows;
}

// Uncorrelated columns of mean 0 and variance 1 that span the same space, by Gram-Schmidt.
Eigen::MatrixXd whitened(Eigen::MatrixXd columns) {
  Index kept = 0;
  for (Index c = 0; c < columns.cols(); ++c) {
    Vector rest = columns.col(c).array() - columns.col(c).mean();
    const double spread = rest.squaredNorm();
    for (Index j = 0; j < kept; ++j) rest -= rest.dot(columns.col(j)) * columns.col(j);
    if (rest.squaredNorm() > kDeterminedShare * spread) columns.col(kept++) = rest.normalized();
  }
  return std::sqrt(static_cast<double>(columns.rows())) * columns.leftCols(kept);
}

// For whitened normal columns z, the means of z_i² z_j and z_i² z_j² are nearly independent normal
// variables with known distributions, so their squared scores add up to a chi-squared one.
bool has_normal_moments(const Matrix& scores) {
  const auto width = static_cast<int>(scores.cols());
  const auto count = static_cast<double>(scores.rows());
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

// Where holes leave few complete rows, each half of the columns is tested on its own.
bool looks_gaussian(Columns columns) {
  const Matrix rows = complete_rows(columns);
  const Index width = std::ssize(columns);
  const Index wanted = lesser(std::ssize(columns[0].cells), kMaxTestedRows) / 8;
  if (width > 3 && rows.rows() < greater(wanted, kMinRowsPerColumn * width)) {
    return looks_gaussian(columns.first(width / 2)) && looks_gaussian(columns.subspan(width / 2));
  }
  return rows.rows() >= kMinRowsPerColumn * width && has_normal_moments(whitened(rows));
}

}  // namespace

bool looks_gaussian(const Slice& slice) { return looks_gaussian(slice.columns()); }

}  // namespace treesketch::spn
