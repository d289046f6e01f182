// The inner loops of conditioning a Gaussian on one row.
#pragma once

#include "common/dispatch.hpp"
#include "common/index.hpp"

namespace treesketch::spn {

// The vectors below are padded with zeros to a multiple of this.
inline constexpr int kCoordinatePadding = 8;

// Which values of the hidden coordinates make a whitened row shortest?
struct LeastSquares {
  Index stride;            // the padded dimension
  const double* whitener;  // its columns, as a padded square
  const double* offsets;   // from the mean, with zero for a hidden coordinate
  const int* hidden;
  Index count;    // of those
  double* basis;  // scratch space for count + 1 padded vectors
};

// Solves it by Gram-Schmidt, and returns the least squared length. Adds the solution to `shift`,
// and writes the inverse of the triangular factor over the zeros in `inverse`, which is count by
// count.
template <Level>
double solve_least_squares(LeastSquares problem, double* shift, double* inverse);

}  // namespace treesketch::spn
