// One thread's work on a block of rows with real-valued features.
#pragma once

#include <span>
#include <vector>

#include "common/tensors.hpp"
#include "sketch/features.hpp"
#include "table/codes.hpp"

namespace treesketch {

inline Index padded(Index width) { return round_up(width, kRowPadding); }

// The length of a tensor whose last axis is padded, and its entries without the padding.
Index padded_length(const std::vector<Index>& shape);
void strip_padding(const double* from, Index width, std::span<double> to);
// Gives each row of a matrix its padding.
void append_padded(const Matrix& matrix, std::vector<double>& to);
// A copy on a cache-line boundary.
Buffer<double> aligned(const std::vector<double>& numbers);

class Block {
 public:
  Block(const Codes& codes, const double* weights, Index capacity);

  // `first` is a multiple of 64.
  void move_to(Index first, Index last);
  // Orders the rows by their value in a column, for the calls that follow. Missing is one more.
  void group_by(int column);
  // The same for every `step`-th row alone, which is all that add_gram reads.
  void group_some_by(int column, int step);
  // The same by the joint value of two columns.
  void group_by_both(int first_column, int second_column);

  // out = (⊗ arriving) * matrices[value], the matrices lying one after another, padded.
  void pass(std::span<const Features> arriving, const double* matrices, Features out);
  // total[value] += Σ weight * ⊗ arriving, with the last axis padded. Rows whose value is not
  // below `values` are left out.
  void accumulate(std::span<const Features> arriving, int values, double* total);
  // total += Σ weight * features' * features, over every `step`-th row.
  void add_gram(Features features, int step, double* total);

 private:
  void sort_rows(int values, int step);
  Features kronecker(std::span<const Features> factors);
  Features weighted(Features features);

  const Codes& codes_;
  const double* weights_;
  Index capacity_, first_ = 0, count_ = 0;
  std::vector<Code> values_, second_values_;
  std::vector<int> starts_, rows_, spaced_;
  Buffer<double> ones_, products_[2], weighted_;
};

}  // namespace treesketch
