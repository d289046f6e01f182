// Ranks from the data: canonical correlation analysis across each edge.
#pragma once

#include "solve/systems.hpp"

namespace treesketch {

// Sums over rows of products of the features on the two sides of each edge, in any scale. With
// Gram matrices, each side's first feature is the constant 1. Without, each side's features are
// the indicators of one partition, so that the margins of `cross` say all.
struct EdgeMoments {
  std::vector<int> below, above;  // the numbers of features
  Ragged<double> cross, below_gram, above_gram;
};

struct Whitening {
  double rows;    // the effective sample size
  double ridge;   // in rows, added to each variance, and less where all of them are small
  double margin;  // a correlation is kept if it is this many times the noise level
};

// Maps both sides to the constant and their significant canonical variates, at most `ranks` in
// all, scaled so that the projected edge sketch is the identity. The spectra are 1 and the
// canonical correlations, and `noise` receives the largest that independent sides would show.
Bonds whiten(const EdgeMoments& moments, const Whitening& whitening, const std::vector<int>& ranks,
             std::vector<double>& noise);

}  // namespace treesketch
