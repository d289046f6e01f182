// Splits of the rows by the values of real columns.
#include <algorithm>

#include "spn/splits.hpp"

namespace treesketch::spn {
namespace {

// An outlier lies this many times the width of the central 98% beyond it: 11 deviations from the
// mean of a normal column.
constexpr double kOutlierWidths = 2;
constexpr double kOutlierShare = 0.01;
// Fewer cells say too little about the width of their column.
constexpr Index kFewestCells = 32;

}  // namespace

RowMask outlying_rows(const Slice& slice) {
  RowMask outlying = rows_where(slice.rows(), [](Index) { return false; });
  for (const Slice::Column& column : slice.columns()) {
    if (column.size != kReal) continue;
    std::vector<double> known = column.cells;
    std::erase_if(known, [](double cell) { return std::isnan(cell); });
    if (std::ssize(known) < kFewestCells) continue;
    const auto tail = 1 + static_cast<Index>(kOutlierShare * static_cast<double>(known.size()));
    const auto at_rank = [&](Index rank) {
      std::ranges::nth_element(known, known.begin() + rank);
      return known[rank];
    };
    const double low = at_rank(tail);
    const double high = at_rank(std::ssize(known) - 1 - tail);
    const double margin = kOutlierWidths * (high - low);
    const RowMask own = rows_where(slice.rows(), [&](Index row) {
      return column.cells[row] < low - margin || column.cells[row] > high + margin;
    });
    std::ranges::transform(outlying, own, outlying.begin(), std::bit_or());
  }
  const bool none = std::ranges::all_of(outlying, [](Word word) { return word == 0; });
  return none || outlying == slice.all_rows() ? RowMask{} : outlying;
}

RowMask split_real_column(const Slice& slice, double variance_floor, Index min_rows) {
  const auto log_likelihood = [&](const Slice& part) {
    const Moments moments(part.columns()[0].cells);
    const auto count = static_cast<double>(greater(moments.count, 1));
    return count * std::log(count / std::sqrt(moments.variance + variance_floor));
  };
  // The Bayesian information criterion, for a further weight, mean and variance.
  double best_score = log_likelihood(slice) + 1.5 * std::log(static_cast<double>(slice.rows()));
  const Range bins = slice.columns()[0].indicators;
  RowMask best;
  RowMask above(slice.all_rows().size());
  for (int i = bins.end - 1; i >= bins.begin; --i) {
    std::ranges::transform(above, slice.rows_of(i), above.begin(), std::bit_or());
    const Slice high = slice.with_rows(above);
    const Slice low = slice.with_rows(slice.complement(above));
    const double score = log_likelihood(high) + log_likelihood(low);
    if (score > best_score && lesser(high.rows(), low.rows()) >= min_rows) {
      best_score = score;
      best = above;
    }
  }
  return best;
}

}  // namespace treesketch::spn
