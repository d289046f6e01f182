// On a path, a node and its child can act as one node whose value is the pair of theirs. That
// halves the products for each row, and both nodes' sketches follow from the pair's at the end.
#pragma once

#include "common/buffer.hpp"
#include "common/tensors.hpp"

namespace treesketch {

class NodePair {
 public:
  // Whether `upper` and its child each have a parent and one child, and few joint values.
  static bool starts_at(const Tensors& cores, int upper);
  // `cores` have the same size at both ends of each edge.
  NodePair(const Tensors& cores, int node);

  int values() const { return static_cast<int>(upper_slices_.size() * lower_slices_.size()); }
  // Of the pair's sums: for each joint value, a padded matrix of the message from above times that
  // from below.
  Index sums_length() const;
  // Writes both nodes' tensors from those sums.
  void split(const double* sums, Tensors& nodes) const;

  int upper, lower;
  int edge_below;
  // For each joint value, the padded matrix that carries a message through both nodes.
  Buffer<double> upward, downward;

 private:
  // For each value, the node's core from the edge above to the edge below.
  std::vector<Matrix> upper_slices_, lower_slices_;
};

}  // namespace treesketch
