#include "cases.hpp"

#include <algorithm>

#include "common/random.hpp"

namespace treesketch::bench {

Tree regular_tree(int columns, int children) {
  std::vector<int> parents(columns, -1);
  for (int k = 1; k < columns; ++k) parents[k] = (k - 1) / children;
  return Tree(parents);
}

Codes random_codes(int columns, int size, Index rows, double missing_share) {
  Codes codes(std::vector(columns, size), rows);
  std::vector<Code> cells(rows);
  for (int column = 0; column < columns; ++column) {
    for (Index row = 0; row < rows; ++row) {
      const double draw = random_unit(1, column * rows + row) / (1 - missing_share);
      cells[row] = static_cast<Code>(std::min(draw, 1.0) * size);
    }
    codes.pack(column, 0, rows, cells.data());
  }
  return codes;
}

std::vector<int> row_of(const Codes& codes, Index row) {
  std::vector<int> cells;
  for (int column = 0; column < codes.columns(); ++column) {
    Code word[64];
    codes.unpack(column, row - row % 64, 64, word);
    cells.push_back(word[row % 64]);
  }
  return cells;
}

double frequency(const Codes& codes, int column, int value) {
  std::vector<Code> cells(codes.rows());
  codes.unpack(column, 0, codes.rows(), cells.data());
  return static_cast<double>(std::ranges::count(cells, value)) / codes.rows();
}

Tensors random_cores(const Tree& tree, int size, int rank) {
  std::vector ranks(tree.size(), rank);
  ranks[tree.root()] = 1;
  Tensors cores(tree, std::vector(tree.size(), size), ranks, ranks);
  std::uint64_t draws = 0;
  for (int k = 0; k < tree.size(); ++k) {
    const double summed_over = std::pow(rank, tree.children.length(k));
    for (double& entry : cores.values[k]) entry = 2 * random_unit(2, draws++) / summed_over;
  }
  return cores;
}

double contract(const Tensors& cores, const std::vector<int>& row) {
  std::vector<Matrix> sent(cores.size());
  for (int k = cores.size() - 1; k >= 0; --k) {
    Matrix cell = Matrix::Constant(cores.sizes[k], 1, row[k] == cores.sizes[k]);
    if (row[k] < cores.sizes[k]) cell(row[k], 0) = 1;
    Tensor rest = cores.at(k).mapped(0, cell);
    for (const int w : cores.tree.children[k]) rest = rest.mapped(cores.axis(k, w), sent[w]);
    sent[k] = ConstMatrixView(rest.values.data(), cores.below[k], 1);
  }
  return sent[0](0, 0);
}

HiddenChain::HiddenChain(int columns, int states)
    : shape(regular_tree(columns, 1).parents, std::vector(columns, 2),
            std::vector(columns, states)),
      tables(shape.entries) {
  for (Index i = 0; i < shape.entries; ++i) tables[i] = 0.1 + random_unit(3, i);
  MatrixView distributions(tables.data(), shape.entries / (2 * states), 2 * states);
  for (auto distribution : distributions.rowwise()) distribution /= distribution.sum();
}

double HiddenChain::probability(const std::vector<int>& row) const {
  Matrix belief = Matrix::Ones(1, 1);
  for (const LatentNode& node : shape.nodes) {
    belief = belief * ConstMatrixView(&tables[node.table], node.height(), node.width());
    const int cell = row[node.column];
    if (cell < 2) belief.middleCols((1 - cell) * node.states, node.states).setZero();
  }
  return belief.sum();
}

}  // namespace treesketch::bench
