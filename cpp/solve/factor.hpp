// Eigen's decompositions, instantiated once because they are slow to compile.
#pragma once

#include "common/matrix.hpp"

namespace treesketch {

// Thin: matrix = u * values.asDiagonal() * v.transpose(), with the values falling.
struct Svd {
  Matrix u;
  Vector values;
  Matrix v;

  // How many values stand out from rounding.
  Index numerical_rank() const;
};
Svd svd(const Matrix& matrix);

// The thin QR decomposition's R.
Matrix triangular_factor(const Matrix& matrix);

// W with W' C W = I, for a positive definite C.
Matrix whitener(const Matrix& covariance);

}  // namespace treesketch
