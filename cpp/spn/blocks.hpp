#pragma once

#include "spn/learn.hpp"

namespace treesketch::spn {

// The learner's model of one slice: a product of leaves and of mixtures of further blocks.
struct Block {
  double mass = 0;
  Draft leaves;
  Index wide_parameters = 0;  // in the leaves of columns with many categories
  std::vector<Index> mixture_sizes;
  Index first_part = 0;  // The mixtures' blocks follow one another from here.
};

// The network of block 0, with nested sums merged and no product of a single child.
Draft assemble(const std::vector<Block>& blocks);

}  // namespace treesketch::spn
