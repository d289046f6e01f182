#include "ttns/algebra.hpp"

#include <cmath>
#include <stdexcept>

#include "common/parallel.hpp"
#include "solve/factor.hpp"

namespace treesketch {
namespace {

void require_alike(const Tensors& a, const Tensors& b) {
  if (a.tree.parents != b.tree.parents || a.sizes != b.sizes || a.below != a.above ||
      b.below != b.above) {
    throw std::invalid_argument("the networks differ in tree or sizes");
  }
}

// A node's core with its children's axes mapped, if there are `maps`, as a matrix whose columns
// are the parent's bond.
Matrix toward_parent(const Tensors& cores, int node, const EdgeMaps* maps) {
  poll_interrupt();
  Tensor core = cores.at(node);
  for (const int child : cores.tree.children[node]) {
    if (maps != nullptr) core = core.mapped(cores.axis(node, child), (*maps)[child]);
  }
  if (node != cores.tree.root()) return core.unfolding(cores.axis(node, node));
  return ConstMatrixView(core.values.data(), std::ssize(core.values), 1);
}

// Divides by the largest entry, and returns its logarithm.
double take_scale(Matrix& matrix) {
  const double largest = matrix.cwiseAbs().maxCoeff();
  if (largest > 0) matrix /= largest;
  return std::log(largest);
}

}  // namespace

Inner inner(const Tensors& a, const Tensors& b) {
  require_alike(a, b);
  EdgeMaps overlaps(a.size());
  std::vector<double> log_factors(a.size());
  for (int i = a.size() - 1; i >= 0; --i) {
    const int node = a.tree.order[i];
    Matrix left = toward_parent(a, node, &overlaps);
    Matrix right = toward_parent(b, node, nullptr);
    log_factors[node] = take_scale(left) + take_scale(right);
    overlaps[node] = left.transpose() * right;
    log_factors[node] += take_scale(overlaps[node]);
  }
  return {overlaps[a.tree.root()](0, 0), std::move(log_factors)};
}

double log_relative_distance(const Tensors& a, const Tensors& b) {
  require_alike(a, b);
  // Both networks' subtree functions, in one orthonormal basis for each edge.
  EdgeMaps in_a(a.size()), in_b(a.size());
  double log_ratio = 0;
  for (int i = a.size() - 1; i >= 0; --i) {
    const int node = a.tree.order[i];
    Matrix left = toward_parent(a, node, &in_a);
    Matrix right = toward_parent(b, node, &in_b);
    log_ratio += take_scale(left) - take_scale(right);
    Matrix both(left.rows(), left.cols() + right.cols());
    both << left, right;
    const Matrix factor = triangular_factor(both);
    in_a[node] = factor.leftCols(left.cols()).transpose();
    in_b[node] = factor.rightCols(right.cols()).transpose();
  }
  const int root = a.tree.root();
  const double shift = std::max(log_ratio, 0.0);
  const Matrix difference =
      std::exp(log_ratio - shift) * in_a[root] - std::exp(-shift) * in_b[root];
  return shift + std::log(difference.norm() / in_b[root].norm());
}

Tensors truncate(const Tensors& cores, const std::vector<int>& ranks, double tolerance,
                 std::vector<double>& dropped) {
  require_alike(cores, cores);
  const Tree& tree = cores.tree;
  // Upwards: subtree w's functions are an orthonormal basis times below[w]', and above[w] gives
  // that basis from them.
  EdgeMaps below(cores.size()), above(cores.size());
  double log_norm = 0;
  for (int i = cores.size() - 1; i >= 0; --i) {
    const int node = tree.order[i];
    const Svd parts = svd(toward_parent(cores, node, &below));
    const Index rank = parts.numerical_rank();
    if (rank == 0)
      throw std::domain_error("the network is zero everywhere, so it has no truncation");
    above[node] = parts.v.leftCols(rank) * parts.values.head(rank).cwiseInverse().asDiagonal();
    below[node] = parts.v.leftCols(rank) * (parts.values.head(rank) / parts.values[0]).asDiagonal();
    log_norm += std::log(parts.values[0]);
  }
  Tensors orthogonal = project(cores, below, above);
  for (double& value : orthogonal.values[tree.root()]) value *= std::abs(above[tree.root()](0, 0));

  // Downwards: with the rest of the network as a weight on its parent's axis, a core's singular
  // values on a child's axis are the whole network's on that edge.
  EdgeMaps kept(cores.size()), weights(cores.size());
  dropped.assign(cores.size(), 0);
  for (const int node : tree.order) {
    Tensor core = orthogonal.at(node);
    if (node != tree.root()) core = core.mapped(cores.axis(node, node), weights[node]);
    for (const int child : tree.children[node]) {
      const Svd parts = svd(core.unfolding(cores.axis(node, child)));
      const auto tail = [&](Index from) {
        return parts.values.tail(parts.values.size() - from).norm();
      };
      Index rank = greater(1, lesser(ranks.at(child), parts.numerical_rank()));
      while (rank > 1 && tail(rank - 1) <= tolerance) --rank;
      dropped[child] = tail(rank);
      kept[child] = parts.v.leftCols(rank);
      weights[child] = parts.v * parts.values.asDiagonal();
    }
    poll_interrupt();
  }
  Tensors result = project(orthogonal, kept, kept);
  const double share = std::exp(log_norm / cores.size());
  for (double& value : result.values.values) value *= share;
  return result;
}

}  // namespace treesketch
