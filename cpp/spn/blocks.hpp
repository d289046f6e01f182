#pragma once

#include "spn/learn.hpp"

namespace treesketch::spn {

// The learner's model of one slice: a product of leaves and of mixtures of two further blocks.
struct Block {
  double mass = 0;
  Draft leaves;
  Index mixtures = 0;
  Index first_half = 0;  // Mixture i is over the blocks first_half + 2i and the next.
};

// The network of block 0, with nested sums merged and no product of a single child.
Draft assemble(const std::vector<Block>& blocks);

}  // namespace treesketch::spn
