#include "sketch/pairs.hpp"

#include "sketch/block.hpp"

namespace treesketch {
namespace {

// With more, too few of a block's rows share a matrix. This includes the values for missing cells.
constexpr int kMostJointValues = 25;

int only_child(const Tree& tree, int node) {
  return tree.children.length(node) == 1 ? tree.children[node][0] : -1;
}

std::vector<Matrix> slices_of(const Tensors& cores, int node) {
  const Matrix all = cores.at(node).unfolding(cores.axis(node, only_child(cores.tree, node)));
  const Index height = cores.above[node];
  std::vector<Matrix> slices(cores.sizes[node]);
  for (int value = 0; value < cores.sizes[node]; ++value) {
    slices[value] = all.middleRows(value * height, height);
  }
  return slices;
}

// Adds a matrix from the edge above to the edge below to one slice of a node's tensor.
void add_to_slice(Tensors& nodes, int node, Index value, const Matrix& matrix) {
  double* slice = &nodes.values[node][value * matrix.size()];
  if (nodes.axis(node, node) == 1) {
    MatrixView(slice, matrix.rows(), matrix.cols()) += matrix;
  } else {
    MatrixView(slice, matrix.cols(), matrix.rows()) += matrix.transpose();
  }
}

}  // namespace

bool NodePair::starts_at(const Tensors& cores, int upper) {
  const int lower = only_child(cores.tree, upper);
  return upper != cores.tree.root() && lower >= 0 && only_child(cores.tree, lower) >= 0 &&
         cores.sizes[upper] * cores.sizes[lower] <= kMostJointValues;
}

NodePair::NodePair(const Tensors& cores, int node)
    : upper(node),
      lower(only_child(cores.tree, upper)),
      edge_below(only_child(cores.tree, lower)),
      upper_slices_(slices_of(cores, upper)),
      lower_slices_(slices_of(cores, lower)) {
  std::vector<double> up, down;
  for (const Matrix& first : upper_slices_) {
    for (const Matrix& second : lower_slices_) {
      const Matrix both = first * second;
      append_padded(both, down);
      append_padded(both.transpose(), up);
    }
  }
  upward = aligned(up);
  downward = aligned(down);
}

Index NodePair::sums_length() const { return downward.size(); }

void NodePair::split(const double* sums, Tensors& nodes) const {
  const Index height = upper_slices_[0].rows(), width = lower_slices_[0].cols();
  for (Index a = 0; a < std::ssize(upper_slices_); ++a) {
    for (Index b = 0; b < std::ssize(lower_slices_); ++b, sums += height * padded(width)) {
      const Matrix joint = ConstMatrixView(sums, height, padded(width)).leftCols(width);
      add_to_slice(nodes, upper, a, joint * lower_slices_[b].transpose());
      add_to_slice(nodes, lower, b, upper_slices_[a].transpose() * joint);
    }
  }
}

}  // namespace treesketch
