// Inputs for the benchmarks, and the slow, obvious answers that they are checked against.
#pragma once

#include "common/tensors.hpp"
#include "latent/shape.hpp"
#include "table/codes.hpp"

namespace treesketch::bench {

// Rooted at 0, with each node after its parent. One child each makes a path.
Tree regular_tree(int columns, int children);

// Independent, uniform cells. `rows` is a multiple of 64.
Codes random_codes(int columns, int size, Index rows, double missing_share = 0);
// A missing cell is its column's size.
std::vector<int> row_of(const Codes& codes, Index row);
// The share of rows with `value` in the column.
double frequency(const Codes& codes, int column, int value);

// Positive cores whose values neither overflow nor underflow at a few hundred columns.
Tensors random_cores(const Tree& tree, int size, int rank);
// The network at a row, with missing cells summed out.
double contract(const Tensors& cores, const std::vector<int>& row);

// A latent tree on a path of binary columns, with random tables.
struct HiddenChain {
  HiddenChain(int columns, int states);
  // By the forward algorithm, with missing cells summed out.
  double probability(const std::vector<int>& row) const;

  LatentShape shape;
  std::vector<double> tables;
};

}  // namespace treesketch::bench
