#pragma once

#include <Eigen/Core>

#include "common/index.hpp"

namespace treesketch {

// Row-major, as NumPy's arrays are.
using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Vector = Eigen::VectorXd;
using MatrixView = Eigen::Map<Matrix>;
using ConstMatrixView = Eigen::Map<const Matrix>;

}  // namespace treesketch
