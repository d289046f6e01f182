#include <algorithm>
#include <limits>
#include <numeric>

#include "common/parallel.hpp"
#include "spn/splits.hpp"

namespace treesketch::spn {
namespace {

using Column = Slice::Column;

// G-tests of one column against any other, on the rows that observe both.
class Tester {
 public:
  Tester(const Slice& slice, const CountLogs& logs, double evidence)
      : slice_(slice), logs_(logs), evidence_(evidence), binary_limit_(limit(1)) {}

  // Counts each category of the column against every indicator from `first` on.
  void focus(const Column& column, int first) {
    const BitMatrix matrix = slice_.matrix();
    const Index from = first / kIndicatorPadding * kIndicatorPadding;
    width_ = matrix.width;
    joint_.resize((column.indicators.size() + 2) * width_);
    std::copy(slice_.counts().begin() + from, slice_.counts().end(), joint_.begin() + from);
    totals_ = {slice_.rows()};
    for (int i = column.indicators.begin; i < column.indicators.end + column.has_missing; ++i) {
      if (slice_.counts()[i] == 0) continue;
      Index* counts = &joint_[totals_.size() * width_];
      TREESKETCH_KERNEL(count_within)(matrix, from, matrix.bits + i, width_, counts);
      for (Index j = from; j < width_; ++j) joint_[j] -= counts[j];
      totals_[0] -= slice_.counts()[i];
      if (i < column.indicators.end) totals_.push_back(slice_.counts()[i]);
    }
    binary_ = totals_.size() == 2 && totals_[0] + totals_[1] == slice_.rows();
    if (binary_) focus_term_ = f(slice_.rows()) - f(totals_[0]) - f(totals_[1]);
  }

  // G/2 beyond what independence could give, in nats: positive if the columns are dependent.
  double excess(const Column& other) {
    return binary_ && other.indicators.size() == 1 && !other.has_missing
               ? binary_information(other.indicators.begin) - binary_limit_
               : general_excess(other);
  }

 private:
  double f(Index count) const { return logs_.n_log_n(count); }

  // For G/2. It is Laurent and Massart's bound on the tail of a chi-squared distribution.
  double limit(double freedom) const {
    return freedom / 2 + std::sqrt(freedom * evidence_) + evidence_;
  }

  double binary_information(int indicator) const {
    const Index low = joint_[indicator];
    const Index high = joint_[width_ + indicator];
    return focus_term_ + f(low) + f(totals_[0] - low) + f(high) + f(totals_[1] - high) -
           f(low + high) - f(slice_.rows() - low - high);
  }

  double general_excess(const Column& other) {
    const int span = other.indicators.size();
    margins_.assign(span + 1, 0);
    double information = 0;
    Index total = 0;
    int heights = 0;
    for (std::size_t category = 0; category < totals_.size(); ++category) {
      const Index* counts = &joint_[category * width_];
      const Index observed = Slice::observed_count(other, counts, totals_[category]);
      Index implied = observed;
      for (int j = 0; j < span; ++j) {
        const Index count = counts[other.indicators.begin + j];
        information += f(count);
        margins_[j] += count;
        implied -= count;
      }
      margins_[span] += implied;
      information += f(implied) - f(observed);
      total += observed;
      heights += observed > 0;
    }
    int widths = 0;
    for (const Index margin : margins_) {
      information -= f(margin);
      widths += margin > 0;
    }
    if (heights < 2 || widths < 2) return -binary_limit_;
    return information + f(total) - limit((heights - 1) * (widths - 1));
  }

  const Slice& slice_;
  const CountLogs& logs_;
  double evidence_;
  double binary_limit_;
  Index width_ = 0;
  std::vector<Index> joint_;   // a row per category of the focused column, the implied one first
  std::vector<Index> totals_;  // of those categories
  std::vector<Index> margins_;
  bool binary_ = false;
  double focus_term_ = 0;
};

}  // namespace

// A breadth-first search, which tests a pair only while its two columns are not yet connected.
Ragged<int> dependent_groups(const Slice& slice, const CountLogs& logs, double evidence) {
  const std::vector<Column>& columns = slice.columns();
  Ragged<int> groups;
  std::vector<int> waiting;
  for (int position = static_cast<int>(columns.size()) - 1; position >= 0; --position) {
    if (slice.is_constant(columns[position])) {
      groups.append(std::span(&position, 1));
    } else {
      waiting.push_back(position);
    }
  }
  Tester tester(slice, logs, evidence);
  std::vector<int> group;
  while (!waiting.empty()) {
    group = {waiting.back()};
    waiting.pop_back();
    for (std::size_t next = 0; next < group.size() && !waiting.empty(); ++next) {
      tester.focus(columns[group[next]], columns[waiting.back()].indicators.begin);
      std::erase_if(waiting, [&](int position) {
        const bool joins = tester.excess(columns[position]) > 0;
        if (joins) group.push_back(position);
        return joins;
      });
      if (next % 64 == 63 || groups.size() % 64 == 63) poll_interrupt();
    }
    std::ranges::sort(group);
    groups.append(group);
  }
  return groups;
}

// Prim's algorithm, which adds each column after its parent.
int central_column(const Slice& slice, const CountLogs& logs) {
  const std::vector<Column>& columns = slice.columns();
  const int count = static_cast<int>(columns.size());
  Tester tester(slice, logs, 0);
  std::vector<double> strengths(count, std::numeric_limits<double>::lowest());
  std::vector<int> parents(count), waiting(count - 1), order = {0};
  std::iota(waiting.begin(), waiting.end(), 1);
  while (!waiting.empty()) {
    tester.focus(columns[order.back()], columns[waiting.front()].indicators.begin);
    for (const int position : waiting) {
      if (const double strength = tester.excess(columns[position]);
          strength > strengths[position]) {
        strengths[position] = strength;
        parents[position] = order.back();
      }
    }
    const auto next = std::ranges::max_element(waiting, {}, [&](int c) { return strengths[c]; });
    order.push_back(*next);
    waiting.erase(next);
    if (order.size() % 64 == 0) poll_interrupt();
  }
  // The centre is the lowest column with over half of the tree at or below it.
  std::vector<int> below(count, 1);
  for (; 2 * below[order.back()] <= count; order.pop_back()) {
    below[parents[order.back()]] += below[order.back()];
  }
  return order.back();
}

}  // namespace treesketch::spn
