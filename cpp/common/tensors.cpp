#include "common/tensors.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "common/parallel.hpp"

namespace treesketch {
namespace {

constexpr Index kMostEntries = Index{1} << 31;

Index entries_before(const std::vector<Index>& shape, int axis) {
  return std::reduce(shape.begin(), shape.begin() + axis, Index{1}, std::multiplies());
}

}  // namespace

Tensor Tensor::mapped(int axis, const Matrix& map) const {
  const Index outer = entries_before(shape, axis);
  const Index inner = std::ssize(values) / (outer * shape[axis]);
  Tensor result{shape, std::vector<double>(outer * map.cols() * inner)};
  result.shape[axis] = map.cols();
  if (inner == 1) {
    MatrixView(result.values.data(), outer, map.cols()).noalias() =
        ConstMatrixView(values.data(), outer, map.rows()) * map;
    return result;
  }
  for (Index i = 0; i < outer; ++i) {
    MatrixView(&result.values[i * map.cols() * inner], map.cols(), inner).noalias() =
        map.transpose() * ConstMatrixView(&values[i * map.rows() * inner], map.rows(), inner);
  }
  return result;
}

Matrix Tensor::unfolding(int axis) const {
  const Index outer = entries_before(shape, axis);
  const Index inner = std::ssize(values) / (outer * shape[axis]);
  Matrix matrix(outer * inner, shape[axis]);
  for (Index i = 0; i < outer; ++i) {
    matrix.middleRows(i * inner, inner) =
        ConstMatrixView(&values[i * shape[axis] * inner], shape[axis], inner).transpose();
  }
  return matrix;
}

Tensors::Tensors(Tree on, std::vector<int> categories, std::vector<int> below_sizes,
                 std::vector<int> above_sizes, std::vector<double> flat)
    : tree(std::move(on)),
      sizes(std::move(categories)),
      below(std::move(below_sizes)),
      above(std::move(above_sizes)) {
  for (const auto* list : {&sizes, &below, &above}) {
    if (std::ssize(*list) != size() || *std::ranges::min_element(*list) < 1) {
      throw std::invalid_argument("every node needs positive sizes");
    }
  }
  std::vector<int> around;
  for (int node = 0; node < size(); ++node) {
    around.assign(tree.children[node].begin(), tree.children[node].end());
    if (node != tree.root())
      around.insert(std::ranges::lower_bound(around, tree.parents[node]), node);
    edges.append(around);
    Index entries = 1;
    for (const Index length : shape(node)) {
      entries *= length;
      if (entries > kMostEntries) throw std::length_error("a tensor is too large");
    }
    values.starts.push_back(values.starts.back() + entries);
  }
  if (!flat.empty() && std::ssize(flat) != values.starts.back()) {
    throw std::invalid_argument("the number of entries does not match the sizes");
  }
  values.values = std::move(flat);
  values.values.resize(values.starts.back());
}

std::vector<Index> Tensors::shape(int node) const {
  std::vector<Index> lengths;
  lengths.reserve(edges.length(node) + 1);
  lengths.push_back(sizes[node]);
  for (const int edge : edges[node]) lengths.push_back(edge == node ? above[edge] : below[edge]);
  return lengths;
}

int Tensors::axis(int node, int edge) const {
  return 1 + static_cast<int>(std::ranges::find(edges[node], edge) - edges[node].begin());
}

Tensors project(const Tensors& tensors, const EdgeMaps& below, const EdgeMaps& above) {
  const auto widths = [&](const EdgeMaps& maps, const std::vector<int>& heights) {
    std::vector<int> columns(tensors.size(), 1);
    for (const int edge : std::span(tensors.tree.order).subspan(1)) {
      if (maps.at(edge).rows() != heights[edge]) throw std::invalid_argument("a map does not fit");
      columns[edge] = static_cast<int>(maps[edge].cols());
    }
    return columns;
  };
  Tensors result(tensors.tree, tensors.sizes, widths(below, tensors.below),
                 widths(above, tensors.above));
  parallel_for(tensors.size(), 50.0 * tensors.values.values.size(), [&](Index node, int) {
    Tensor tensor = tensors.at(node);
    int axis = 0;
    for (const int edge : tensors.edges[node]) {
      tensor = tensor.mapped(++axis, edge == node ? above[edge] : below[edge]);
    }
    std::ranges::copy(tensor.values, result.values[node].begin());
  });
  return result;
}

std::pair<Ragged<double>, Ragged<double>> parent_tables(const Tensors& tensors) {
  auto upward = Ragged<double>::zeros(tensors.size(),
                                      [&](Index k) { return tensors.sizes[k] * tensors.above[k]; });
  auto downward = upward;
  for (int node = 0; node < tensors.size(); ++node) {
    Tensor tensor = tensors.at(node);
    for (const int child : tensors.tree.children[node]) {
      tensor = tensor.mapped(tensors.axis(node, child), Matrix::Ones(tensors.below[child], 1));
    }
    const ConstMatrixView table(tensor.values.data(), tensors.sizes[node], tensors.above[node]);
    MatrixView(upward[node].data(), table.rows(), table.cols()) = table;
    MatrixView(downward[node].data(), table.cols(), table.rows()) = table.transpose();
  }
  return {std::move(upward), std::move(downward)};
}

Tensors slice(const Tensors& tensors, int first, const std::vector<int>& below_count,
              const std::vector<int>& above_count) {
  const auto selections = [&](const std::vector<int>& lengths, const std::vector<int>& counts) {
    EdgeMaps maps(tensors.size());
    for (const int edge : std::span(tensors.tree.order).subspan(1)) {
      if (first < 0 || counts.at(edge) < 1 || first + counts[edge] > lengths[edge]) {
        throw std::out_of_range("a slice is out of range");
      }
      maps[edge] = Matrix::Identity(lengths[edge], lengths[edge]).middleCols(first, counts[edge]);
    }
    return maps;
  };
  return project(tensors, selections(tensors.below, below_count),
                 selections(tensors.above, above_count));
}

}  // namespace treesketch
