#include <algorithm>
#include <bit>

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
        weights_(slice.counts().size()) {}

  // Moves each row to its likelier cluster until few move. Returns the log likelihood that the
  // clusters gain over one product, cost of naming the cluster aside; zero if one is left empty.
  double refine(RowMask& marks) {
    RowMask previous(marks.size());
    bool settled = false;
    for (int sweep = 0;; ++sweep) {
      count(marks);
      if (rows_inside_ == 0 || rows_outside_ == 0) return 0;
      if (settled || sweep == kMaxSweeps) return gain();
      previous.swap(marks);
      const float bias = fit_log_odds();
      TREESKETCH_KERNEL(mark_positive)(slice_.matrix(), weights_.data(), bias, marks.data());
      marks.back() &= live_.back();
      Index moved = 0;
      for (std::size_t word = 0; word < marks.size(); ++word) {
        moved += std::popcount(marks[word] ^ previous[word]);
      }
      settled = moved <= slice_.rows() / 200;
    }
  }

 private:
  void count(const RowMask& marks) {
    slice_.count_within(marks, inside_);
    for (std::size_t i = 0; i < inside_.size(); ++i) outside_[i] = slice_.counts()[i] - inside_[i];
    rows_inside_ = 0;
    for (const Word word : marks) rows_inside_ += std::popcount(word);
    rows_outside_ = slice_.rows() - rows_inside_;
  }

  // The log odds of a row being inside are the result plus the weights of its indicators. They
  // leave out the clusters' sizes, with which the larger one tends to swallow the smaller.
  float fit_log_odds() {
    const auto log_ratio = [&](Index inside, Index outside) {
      return logs_.smoothed(inside) - logs_.smoothed(outside);
    };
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
    return log_likelihood(inside_.data(), rows_inside_) +
           log_likelihood(outside_.data(), rows_outside_) -
           log_likelihood(slice_.counts().data(), slice_.rows());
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
};

// The rows of an indicator, drawn with odds that favour those that split the rows evenly.
RowMask rows_of_random_indicator(const Slice& slice, double unit) {
  const auto evenness = [&](int i) {
    return lesser(slice.counts()[i], slice.rows() - slice.counts()[i]);
  };
  std::vector<int> indicators;
  std::vector<Index> ends = {0};
  for (const Slice::Column& column : slice.columns()) {
    for (int i = column.indicators.begin; i < column.indicators.end; ++i) {
      indicators.push_back(i);
      ends.push_back(ends.back() + evenness(i));
    }
  }
  const auto target = static_cast<Index>(unit * static_cast<double>(ends.back()));
  return slice.rows_of(
      indicators[std::upper_bound(ends.begin() + 1, ends.end() - 1, target) - ends.begin() - 1]);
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
  RowMask from_column = rows_of_random_indicator(slice, random_unit(seed, 0));
  RowMask from_chance = random_rows(slice, seed);
  const double column_gain = clusters.refine(from_column);
  const double chance_gain = clusters.refine(from_chance);
  if (std::max(column_gain, chance_gain) <= 0) return {};
  return column_gain >= chance_gain ? from_column : from_chance;
}

}  // namespace treesketch::spn
