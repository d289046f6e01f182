// Splits of the rows by the value of a single column.
#include <algorithm>

#include "spn/splits.hpp"

namespace treesketch::spn {
namespace {

constexpr int kMaxSeparatorCategories = 8;
// With fewer rows for each category, the tests would find independence anywhere.
constexpr Index kRowsPerCategory = 32;
// A separator must shrink the largest group of columns to this share.
constexpr double kMaxRemainingShare = 0.75;

double largest_group(const Slice& slice, const CountLogs& logs) {
  const Ragged<int> groups = dependent_groups(slice, logs, strict_evidence(slice));
  Index largest = 0;
  for (Index g = 0; g < groups.size(); ++g) largest = greater(largest, groups.length(g));
  return static_cast<double>(largest);
}

}  // namespace

std::vector<Slice> split_on_separator(const Slice& slice, const CountLogs& logs) {
  const auto width = static_cast<double>(slice.columns().size());
  if (width < 3 || largest_group(slice, logs) < width) return {};
  const Slice::Column& column = slice.columns()[central_column(slice, logs)];
  const int categories = column.indicators.size() + 1;
  if (column.size == kReal || column.has_missing || categories > kMaxSeparatorCategories ||
      slice.rows() < kRowsPerCategory * categories) {
    return {};
  }
  std::vector<Slice> parts;
  RowMask rest = slice.all_rows();
  for (int i = column.indicators.begin; i < column.indicators.end; ++i) {
    const RowMask rows = slice.rows_of(i);
    std::ranges::transform(rest, rows, rest.begin(), std::bit_xor());
    parts.push_back(slice.with_rows(rows));
  }
  parts.push_back(slice.with_rows(rest));
  std::erase_if(parts, [](const Slice& part) { return part.rows() == 0; });
  const auto separated = [&](const Slice& part) {
    return largest_group(part, logs) <= kMaxRemainingShare * width;
  };
  if (!std::ranges::all_of(parts, separated)) parts.clear();
  return parts;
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
