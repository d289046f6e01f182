// The linear algebra of Gaussian leaves, for what the vector kernels do not cover.
#pragma once

#include <vector>

#include "spn/program.hpp"

namespace treesketch::spn {

// Writes the inverse of the covariance's Cholesky factor, and returns the log density at the mean.
double whiten(const double* covariance, int dimension, double* whitener);

// The rows of a batch that observe some of a Gaussian step's coordinates but not all.
Word partly_observed(const Program& program, const Step& step, const Batch& batch);

// A Gaussian step's distribution given the coordinates that one row observes.
struct Conditional {
  Conditional(const Program& program, const Step& step, const Batch& batch, int row);

  double log_density = 0;          // of the observed coordinates
  std::vector<double> shift;       // the conditional mean, less the leaf's own
  std::vector<double> covariance;  // zero in the observed coordinates
};

// Turns independent standard normal `draws` into one of mean zero and the given covariance, which
// may be singular, in place.
void colour(const std::vector<double>& covariance, std::vector<double>& draws);

}  // namespace treesketch::spn
