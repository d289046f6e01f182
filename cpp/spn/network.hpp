// A sum-product network as Python lays it out (spn/network.py), and the rows that it is run on.
#pragma once

#include <bit>

#include "common/ragged.hpp"
#include "table/codes.hpp"

namespace treesketch::spn {

enum class Kind : std::uint8_t { categorical, gaussian, sum, product };

// Stands for the number of categories of a variable that is a real number.
inline constexpr int kReal = 0;

// The root is node 0, and children come after their parents.
struct Network {
  std::vector<Kind> kinds;
  Ragged<int> links;          // children, or a leaf's variables
  Ragged<double> parameters;  // probabilities, weights, or a mean and then a covariance

  int size() const { return static_cast<int>(kinds.size()); }
};

// For every node, the chance that a draw passes through it.
std::vector<double> path_weights(const Network& network);

// Changes the sums' weights as if each leaf had been multiplied by exp(log_masses[leaf]) and the
// whole normalised again. Returns the log of the normaliser.
double absorb_leaf_masses(Network& network, std::vector<double> log_masses);

// Every variable has a column in `codes`. A real one has a single category there, and its values
// in the next row of `reals`.
struct Table {
  const Codes& codes;
  const double* reals;  // one column after another; NaN is missing
  int real_columns;

  Index rows() const { return codes.rows(); }
  const double* real(int column) const { return reals + column * rows(); }
};

// Visits the position of each set bit.
template <class Visit>
void for_each_row(Word rows, Visit visit) {
  for (; rows != 0; rows &= rows - 1) visit(std::countr_zero(rows));
}

// Each variable's column: in the codes if it is categorical, and among the reals if not.
inline std::vector<int> columns_by_type(std::span<const int> sizes) {
  std::vector<int> columns;
  int reals = 0;
  for (const int size : sizes) {
    columns.push_back(size == kReal ? reals++ : static_cast<int>(columns.size()));
  }
  return columns;
}

}  // namespace treesketch::spn
