// A few hundred rows, compiled for EM.
//
// Rows that agree on a subtree send the same message out of it, and their posteriors add on the way
// down. So each node works on its distinct patterns rather than on rows, which is several times
// less work on real tables. Messages that use the same block of a table are listed together, and
// become one dense product.
#pragma once

#include "latent/shape.hpp"
#include "table/codes.hpp"

namespace treesketch {

// A position in a circuit's workspace of floats, or in one of its lists.
using Offset = std::uint32_t;

inline constexpr Index kMaxCircuitRows = 1024;

// Vectors over hidden states are padded to whole cache lines.
TREESKETCH_INLINE constexpr int pitch(int states) { return (states + 15) / 16 * 16; }

// Messages for which the parent's cell and the node's cell are the same. A missing cell has one
// vector for each of its values, side by side.
struct LinkGroup {
  Code parent_cell;
  Code cell;
  Offset first_link;
  Offset links;
  Offset messages;
};

struct Pattern {
  Offset belief;
  Offset length;
  float weight;
};

struct NodePlan {
  Offset first_pattern, patterns;
  Offset first_factor, children;  // each pattern has one factor, a message, for each child
  Offset first_group, groups;
  Offset inbox, beliefs, end;  // the children's messages come first, then the beliefs
};

// What a kernel sees of Circuit.
struct CircuitView {
  const NodePlan* plans;  // in the tree's order, and then one for the root's parent
  const Pattern* patterns;
  const Offset* factors;
  const LinkGroup* groups;
  const Offset* sources;  // for each link, the belief that it sends
};

struct Circuit {
  CircuitView view() const {
    return {plans.data(), patterns.data(), factors.data(), groups.data(), sources.data()};
  }

  std::vector<NodePlan> plans;
  std::vector<Pattern> patterns;
  std::vector<Offset> factors;
  std::vector<LinkGroup> groups;
  std::vector<Offset> sources;
  Index workspace = 0;
  Index largest_node = 0;  // in workspace
  double products = 0;     // the multiplications in one sweep
};

// One circuit for each `rows_each` rows of [first, first + count). Both `first` and `rows_each` are
// multiples of 64. Null weights are all 1.
std::vector<Circuit> compile_circuits(const LatentShape& shape, const Codes& codes,
                                      const double* weights, Index first, Index count,
                                      Index rows_each);

}  // namespace treesketch
