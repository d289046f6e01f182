// Algorithm 2 for recursive sketches (Tang et al., section 5.2).
#pragma once

#include "common/tensors.hpp"
#include "table/codes.hpp"

namespace treesketch {

struct RecursiveSums {
  Ragged<double> nodes;  // each Z_k, unnormalised
  Ragged<double> below_gram, above_gram;
};

// `left` and `right` are the sketch cores s_k and t_k, and may be one object. They, and the Z_k,
// have one more value of x_k for a missing cell. The Gram matrices of each edge's two features use
// every `gram_step`-th row.
RecursiveSums sketch_recursively(const Codes& codes, const double* weights, const Tensors& left,
                                 const Tensors& right, int gram_step);

}  // namespace treesketch
