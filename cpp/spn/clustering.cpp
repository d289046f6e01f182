#include <algorithm>
#include <bit>

#include "common/parallel.hpp"
#include "common/random.hpp"
#include "spn/splits.hpp"

namespace treesketch::spn {
namespace {

// Clusters that are far from settled do as well, once EM has run, and they vary more between trees.
constexpr int kMaxSweeps = 4;

// Two clusters of rows, each modelled as a product over the columns.
class Clusters {
 public:
  Clusters(const Slice& slice, const CountLogs& logs)
      : slice_(slice),
        logs_(logs),
        live_(slice.all_rows()),
        outside_(slice.counts().size()),
        weights_(slice.counts().size()) {
    for (const Slice::Column& column : slice.columns()) {
      if (column.is_wide()) wide_.push_back({&column, {}});
    }
  }

  // Moves each row to its likelier cluster until few move. Returns the log likelihood that the
  // clusters gain over one product, not counting their weights; zero if one is left empty.
  double refine(RowMask& marks) {
    RowMask previous(marks.size());
    bool settled = false;
    for (int sweep = 0;; ++sweep) {
      count(marks);
      if (rows_inside_ == 0 || rows_outside_ == 0) return 0;
      if (settled || sweep == kMaxSweeps) return gain();
      previous.swap(marks);
      const float bias = fit_log_odds();
      const std::vector<float> offsets = wide_log_odds();
      TREESKETCH_KERNEL(mark_positive)(slice_.matrix(), weights_.data(), bias,
                                       wide_.empty() ? nullptr : offsets.data(), marks.data());
      poll_interrupt();
      marks.back() &= live_.back();
      Index moved = 0;
      for (std::size_t word = 0; word < marks.size(); ++word) {
        moved += std::popcount(marks[word] ^ previous[word]);
      }
      settled = moved <= slice_.rows() / 200;
    }
  }

 private:
  // A column without indicators, and how many rows of each of its parts are inside.
  struct WideColumn {
    const Slice::Column* column;
    std::vector<Index> inside;
  };

  float log_ratio(Index inside, Index outside) const {
    return logs_.smoothed(inside) - logs_.smoothed(outside);
  }

  void count(const RowMask& marks) {
    slice_.count_within(marks, inside_);
    for (std::size_t i = 0; i < inside_.size(); ++i) outside_[i] = slice_.counts()[i] - inside_[i];
    rows_inside_ = 0;
    for (const Word word : marks) rows_inside_ += std::popcount(word);
    rows_outside_ = slice_.rows() - rows_inside_;
    for (auto& [column, inside] : wide_) {
      inside.assign(column->partition.parts(), 0);
      for (Index row = 0; row < slice_.rows(); ++row) {
        const int part = column->partition.part_of[row];
        if (part != kMissing) inside[part] += Index{is_marked(marks, row)};
      }
    }
  }

  // Per row, what the columns without indicators add to its log odds.
  std::vector<float> wide_log_odds() const {
    std::vector<float> offsets(wide_.empty() ? 0 : round_up(slice_.rows(), 64));
    for (const auto& [column, inside] : wide_) {
      const float base = log_ratio(Slice::observed_count(*column, inside_.data(), rows_inside_),
                                   Slice::observed_count(*column, outside_.data(), rows_outside_));
      const Partition& partition = column->partition;
      for (Index row = 0; row < slice_.rows(); ++row) {
        const int part = partition.part_of[row];
        if (part == kMissing) continue;
        offsets[row] += log_ratio(inside[part], partition.sizes[part] - inside[part]) - base;
      }
    }
    return offsets;
  }

  // The log odds of a row being inside are the result plus the weights of its indicators. They
  // leave out the clusters' sizes, with which the larger one tends to swallow the smaller.
  float fit_log_odds() {
    float bias = 0;
    for (const Slice::Column& column : slice_.columns()) {
      const float implied = log_ratio(Slice::implied_count(column, inside_.data(), rows_inside_),
                                      Slice::implied_count(column, outside_.data(), rows_outside_));
      const float base =
          implied - log_ratio(Slice::observed_count(column, inside_.data(), rows_inside_),
                              Slice::observed_count(column, outside_.data(), rows_outside_));
      bias += base;
      for (int i = column.indicators.begin; i < column.indicators.end; ++i) {
        weights_[i] = log_ratio(inside_[i], outside_[i]) - implied;
      }
      if (column.has_missing) weights_[column.indicators.end] = -base;
    }
    return bias;
  }

  double gain() const {
    double total = log_likelihood(inside_.data(), rows_inside_) +
                   log_likelihood(outside_.data(), rows_outside_) -
                   log_likelihood(slice_.counts().data(), slice_.rows());
    const auto split_gain = [&](Index inside, Index all) {
      return logs_.n_log_n(inside) + logs_.n_log_n(all - inside) - logs_.n_log_n(all);
    };
    for (const auto& [column, inside] : wide_) {
      total -= split_gain(Slice::observed_count(*column, inside_.data(), rows_inside_),
                          Slice::observed_count(*column, slice_.counts().data(), slice_.rows()));
      for (int part = 0; part < column->partition.parts(); ++part) {
        total += split_gain(inside[part], column->partition.sizes[part]);
      }
    }
    return total;
  }

  double log_likelihood(const Index* counts, Index rows) const {
    double total = 0;
    for (const Slice::Column& column : slice_.columns()) {
      total += logs_.n_log_n(Slice::implied_count(column, counts, rows)) -
               logs_.n_log_n(Slice::observed_count(column, counts, rows));
      for (int i = column.indicators.begin; i < column.indicators.end; ++i) {
        total += logs_.n_log_n(counts[i]);
      }
    }
    return total;
  }

  const Slice& slice_;
  const CountLogs& logs_;
  RowMask live_;
  std::vector<Index> inside_, outside_;
  Index rows_inside_ = 0, rows_outside_ = 0;
  std::vector<float> weights_;
  std::vector<WideColumn> wide_;
};

// The rows of a random half of the parts, which holds the first part and not the second.
RowMask rows_of_random_parts(const Partition& partition, std::uint64_t seed) {
  return rows_where(std::ssize(partition.part_of), [&](Index row) {
    const int part = partition.part_of[row];
    return part < 2 ? part == 0 : random_bits(~seed, static_cast<Word>(part)) % 2 == 0;
  });
}

// The rows of one indicator, or of half of a wide column's categories. Even splits are likelier.
RowMask rows_by_random_column(const Slice& slice, std::uint64_t seed) {
  std::vector<std::pair<const Slice::Column*, int>> choices;
  std::vector<Index> ends = {0};
  for (const Slice::Column& column : slice.columns()) {
    for (int i = column.indicators.begin; i < column.indicators.end + column.is_wide(); ++i) {
      const Index rows = column.is_wide() ? slice.rows() / 2 : slice.counts()[i];
      choices.emplace_back(&column, i);
      ends.push_back(ends.back() + lesser(rows, slice.rows() - rows));
    }
  }
  const auto target = static_cast<Index>(random_unit(seed, 0) * static_cast<double>(ends.back()));
  const auto [column, indicator] =
      choices[std::upper_bound(ends.begin() + 1, ends.end() - 1, target) - ends.begin() - 1];
  return column->is_wide() ? rows_of_random_parts(column->partition, seed)
                           : slice.rows_of(indicator);
}

RowMask random_rows(const Slice& slice, std::uint64_t seed) {
  RowMask marks = slice.all_rows();
  for (std::uint64_t word = 0; word < marks.size(); ++word)
    marks[word] &= random_bits(seed, word + 1);
  return marks;
}

}  // namespace

// A start from one column finds near-copies of it; a random one finds what many columns share.
RowMask cluster_rows(const Slice& slice, const CountLogs& logs, std::uint64_t seed) {
  Clusters clusters(slice, logs);
  RowMask from_column = rows_by_random_column(slice, seed);
  RowMask from_chance = random_rows(slice, seed);
  const double column_gain = clusters.refine(from_column);
  const double chance_gain = clusters.refine(from_chance);
  if (std::max(column_gain, chance_gain) <= 0) return {};
  return column_gain >= chance_gain ? from_column : from_chance;
}

}  // namespace treesketch::spn
