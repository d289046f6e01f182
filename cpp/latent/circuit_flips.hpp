// Leave-one-out on binary columns, from a circuit that has been swept up.
//
// Each cell has one *variant* of its row: a known cell flipped, or a missing one set to 1. The
// variant's probability over the row's gives the cell's distribution. That ratio is found in one of
// two ways:
//   - Near the leaves, few patterns serve many rows. Each pattern's variants are sent up once, and
//     a row's ratio is then one dot product with the posterior of the node above.
//   - Higher up, where most rows differ, each row's posterior is sent down.
#pragma once

#include "latent/circuit_rows.hpp"

namespace treesketch {

// The most nodes in a subtree whose variants are sent up.
inline constexpr int kMostVariants = 64;

// One thread's scratch space.
struct FlipScratch {
  Buffer<int> subtree_sizes;
  Buffer<bool> goes_up;
  Buffer<int> patterns;
  Buffer<double> posteriors, flipped_messages, products, ratios;
  // For each depth within a subtree.
  Buffer<double> variant_beliefs[kMostVariants + 1], variant_messages[kMostVariants];
};

// Every column must be binary, every entry of the tables well above zero, and every parent's
// number of states a multiple of kPitchStep. A row of `out` has two numbers for each column.
template <Level>
void leave_out_by_flips(const SweptCircuit& rows, FlipScratch& scratch, double* out);

}  // namespace treesketch
