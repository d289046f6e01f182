#pragma once

#include <vector>

#include "common/matrix.hpp"
#include "common/tree.hpp"

namespace treesketch {

// One dense row-major array and its shape.
struct Tensor {
  std::vector<Index> shape;
  std::vector<double> values;

  // Replaces index i of an axis by j, summing with map(i, j).
  Tensor mapped(int axis, const Matrix& map) const;
  // The matrix whose columns are one axis, and whose rows are the others in order.
  Matrix unfolding(int axis) const;
};

// A tensor at each node, with the axes (x_k, then one per neighbour in ascending order). In a
// network's cores the two ends of an edge agree in size; in a sketch they need not.
struct Tensors {
  // `below[w]` is the size of edge w's axis at the parent, which looks down on w's subtree, and
  // `above[w]` that at w itself. Throws unless `flat` is empty, for zeros, or holds every entry.
  Tensors(Tree on, std::vector<int> categories, std::vector<int> below_sizes,
          std::vector<int> above_sizes, std::vector<double> flat = {});

  int size() const { return tree.size(); }
  std::vector<Index> shape(int node) const;
  Tensor at(int node) const { return {shape(node), {values[node].begin(), values[node].end()}}; }
  // Which axis of a node an edge is. Edge `node` leads to its parent.
  int axis(int node, int edge) const;

  Tree tree;
  std::vector<int> sizes, below, above;
  Ragged<int> edges;  // of each node, in the order of its axes
  Ragged<double> values;
};

// A matrix for each edge. The root's is ignored.
using EdgeMaps = std::vector<Matrix>;

// Maps every bond axis: by below[w] at w's parent, and by above[w] at w. The Kronecker product of
// a node's maps is applied one axis at a time, never formed.
Tensors project(const Tensors& tensors, const EdgeMaps& below, const EdgeMaps& above);

// Each tensor summed over its children's axes, as (x_k, parent's axis) and as its transpose.
std::pair<Ragged<double>, Ragged<double>> parent_tables(const Tensors& tensors);

// Keeps the indices [first, first + count) of each bond axis.
Tensors slice(const Tensors& tensors, int first, const std::vector<int>& below_count,
              const std::vector<int>& above_count);

}  // namespace treesketch
