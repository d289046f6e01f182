#include "solve/factor.hpp"

#include <Eigen/Cholesky>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <limits>
#include <stdexcept>

namespace treesketch {

Index Svd::numerical_rank() const {
  const double rounding = std::numeric_limits<double>::epsilon() * values[0];
  return (values.array() > 8 * std::sqrt(u.rows() + v.rows()) * rounding).count();
}

Svd svd(const Matrix& matrix) {
  const Eigen::BDCSVD<Eigen::MatrixXd, Eigen::ComputeThinU | Eigen::ComputeThinV> result(matrix);
  if (result.info() != Eigen::Success) throw std::domain_error("a matrix has no finite SVD");
  return {result.matrixU(), result.singularValues(), result.matrixV()};
}

Matrix triangular_factor(const Matrix& matrix) {
  const Eigen::HouseholderQR<Eigen::MatrixXd> qr(matrix);
  return qr.matrixQR().topRows(lesser(matrix.rows(), matrix.cols())).triangularView<Eigen::Upper>();
}

Matrix whitener(const Matrix& covariance) {
  const Eigen::LLT<Eigen::MatrixXd> cholesky(covariance);
  if (cholesky.info() != Eigen::Success) throw std::domain_error("a covariance is not positive");
  return cholesky.matrixU().solve(Eigen::MatrixXd::Identity(covariance.rows(), covariance.cols()));
}

}  // namespace treesketch
