// Some rows and columns of the data, as the structure learner holds them.
#pragma once

#include "spn/network.hpp"
#include "spn/program.hpp"
#include "spn/slice_kernels.hpp"

namespace treesketch::spn {

using RowMask = std::vector<Word>;

struct Moments {
  Index count = 0;
  double mean = 0;
  double variance = 0;

  explicit Moments(std::span<const double> cells);  // Skips NaN.
};

// A column is a set of indicators, one bit per row each. One category has none: it is what is left
// over. A real column is cut into bins afresh in every slice, so that detail grows with depth.
class Slice {
 public:
  struct Column {
    int variable;
    int size;                   // its categories, or kReal
    int implied;                // the category without an indicator
    Range indicators;           // the other categories, apart from any that were seen not to occur
    bool has_missing;           // If so, the indicator at indicators.end marks the missing cells.
    std::vector<double> cells;  // of a real column
  };

  Slice() = default;
  Slice(const Table& table, std::span<const int> sizes);

  Slice with_columns(std::span<const int> positions) const;
  Slice with_rows(const RowMask& mask) const;

  Index rows() const { return rows_; }
  const std::vector<Column>& columns() const { return columns_; }
  BitMatrix matrix() const;
  RowMask all_rows() const;
  RowMask complement(const RowMask& mask) const;
  RowMask rows_of(int indicator) const;

  int category(int indicator) const { return categories_[indicator]; }
  // Per indicator, the rows that have it.
  const std::vector<Index>& counts() const { return counts_; }
  void count_within(const RowMask& mask, std::vector<Index>& counts) const;
  bool is_constant(const Column& column) const;

  // Out of `rows` rows in which the indicators have these counts.
  static Index observed_count(const Column& column, const Index* counts, Index rows) {
    return column.has_missing ? rows - counts[column.indicators.end] : rows;
  }
  static Index implied_count(const Column& column, const Index* counts, Index rows) {
    Index left = observed_count(column, counts, rows);
    for (int i = column.indicators.begin; i < column.indicators.end; ++i) left -= counts[i];
    return left;
  }

 private:
  void allocate();
  void read_categories(const Codes& codes, int source, const Column& column);
  void bin_reals_and_count();

  Index rows_ = 0;
  std::vector<Column> columns_;
  std::vector<int> categories_;
  std::vector<Index> counts_;
  Buffer<Word> bits_;
};

}  // namespace treesketch::spn
