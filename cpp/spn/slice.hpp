// Some rows and columns of the data, as the structure learner holds them.
#pragma once

#include "spn/network.hpp"
#include "spn/partition.hpp"
#include "spn/program.hpp"
#include "spn/slice_kernels.hpp"

namespace treesketch::spn {

using RowMask = std::vector<Word>;

inline bool is_marked(const RowMask& mask, Index row) { return mask[row / 64] >> row % 64 & 1; }

template <class Predicate>
RowMask rows_where(Index rows, Predicate holds) {
  RowMask mask(ceil_div(rows, 64));
  for (Index row = 0; row < rows; ++row) mask[row / 64] |= Word{holds(row)} << row % 64;
  return mask;
}

struct Moments {
  Index count = 0;
  double mean = 0;
  double variance = 0;

  explicit Moments(std::span<const double> cells);  // Skips NaN.
};

// Tests and clustering read most columns as indicators, one bit per row each. One category has no
// indicator: it is what is left over.
class Slice {
 public:
  enum class Encoding : std::uint8_t {
    indicators,  // one for each category
    bins,        // of an ordered column, cut afresh in every slice so that detail grows with depth
    partition,   // no indicators, since there are too many categories
  };

  struct Column {
    int variable = 0;
    int size = 0;  // its categories, or kReal
    Encoding encoding = Encoding::indicators;
    Range indicators;           // of the categories from 1 on, less any known not to occur
    bool has_missing = false;   // If so, the indicator at indicators.end marks the missing cells.
    std::vector<double> cells;  // numbers or codes, with NaN if missing; empty for `indicators`
    Partition partition;

    bool is_wide() const { return encoding == Encoding::partition; }
  };

  Slice() = default;
  // `ordered` tells, per variable, whether neighbouring categories are alike.
  Slice(const Table& table, std::span<const int> sizes, std::span<const std::uint8_t> ordered);

  Slice with_columns(std::span<const int> positions) const;
  Slice with_rows(const RowMask& mask) const;

  Index rows() const { return rows_; }
  const std::vector<Column>& columns() const { return columns_; }
  BitMatrix matrix() const;
  RowMask all_rows() const;
  RowMask complement(const RowMask& mask) const;
  RowMask rows_of(int indicator) const;
  // The rows by their category or bin.
  Partition partition_by(const Column& column) const;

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
  void read_categories(const Codes& codes, const Column& column);
  void encode_cells_and_count();

  Index rows_ = 0;
  std::vector<Column> columns_;
  std::vector<int> categories_;
  std::vector<Index> counts_;
  Buffer<Word> bits_;
};

}  // namespace treesketch::spn
