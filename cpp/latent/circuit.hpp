// A few hundred rows, compiled for EM or for scoring.
//
// Rows that agree on a subtree send the same message out of it, and their posteriors add on the way
// down. So each node works on its distinct patterns rather than on rows, which is several times
// less work on real tables. Messages that use the same block of a table are listed together, and
// become one dense product.
#pragma once

#include "latent/blocks.hpp"
#include "table/codes.hpp"

namespace treesketch {

// A position in a circuit's workspace, or in one of its lists.
using Offset = std::uint32_t;

inline constexpr Index kMaxCircuitRows = 1024;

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
};

struct NodePlan {
  Offset first_pattern, patterns;
  Offset first_factor, children;  // each pattern has one factor, a message, for each child
  Offset first_group, groups;
  Offset outbox, outbox_end;   // its own messages, in its parent's inbox
  Offset inbox, beliefs, end;  // the children's messages come first, then the beliefs
};

// What a kernel sees of Circuit.
struct CircuitView {
  const NodePlan* plans;  // in the tree's order, and then one for the root's parent
  const Pattern* patterns;
  const Offset* factors;
  const LinkGroup* groups;
  const float* weights;   // of the distinct rows, which are the patterns of the root's parent
  const Offset* sources;  // for each link, the belief that it sends
};

struct Circuit {
  CircuitView view() const {
    return {plans.data(),  patterns.data(), factors.data(),
            groups.data(), weights.data(),  sources.data()};
  }

  std::vector<NodePlan> plans;
  std::vector<Pattern> patterns;
  std::vector<Offset> factors;
  std::vector<LinkGroup> groups;
  std::vector<Offset> sources;
  std::vector<float> weights;
  std::vector<Code> pattern_of_row;
  Index workspace = 0;
  Index largest_node = 0;  // in workspace
  double products = 0;     // the multiplications in one sweep
};

// Rows [first, first + count) in runs of `each`. Both `first` and `each` are multiples of 64.
struct Runs {
  Index first, count, each;
};

// Compiles the runs in parallel, and calls use(run's number, its circuit, worker). Null weights are
// all 1.
void for_each_circuit(const LatentShape& shape, const Codes& codes, const double* weights,
                      Runs runs, const std::function<void(Index, Circuit&, int)>& use);

// How many rows like these a circuit can take within its memory budget: a multiple of 64, perhaps
// 0.
Index affordable_rows(const LatentShape& shape, const Codes& codes);

}  // namespace treesketch
