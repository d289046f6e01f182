#include <algorithm>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>

#include "common/parallel.hpp"
#include "common/random.hpp"
#include "spn/splits.hpp"

namespace treesketch::spn {
namespace {

using Column = Slice::Column;

// Dependence that no pair of columns shows is looked for on at most this many rows.
constexpr Index kInteractionRows = 4096;

// Like Tester::excess, for a table of counts that may be mostly empty. The chi-squared distribution
// does not hold there, so G is compared with that of the same cells shuffled.
double sparse_excess(const Partition& first, const Partition& second, const CountLogs& logs,
                     double evidence) {
  if (first.parts() < 2 || second.parts() < 2) return -evidence;
  const std::vector<int> rows = first.rows_by_part(second);
  const Index size = std::ssize(rows);
  std::vector<int> keys(size), counts(second.parts());
  std::vector<Index> ends;
  for (Index i = 0; i < size; ++i) {
    keys[i] = second.part_of[rows[i]];
    if (i + 1 == size || first.part_of[rows[i]] != first.part_of[rows[i + 1]])
      ends.push_back(i + 1);
  }
  double repeated_cells = 0;
  const auto sum_n_log_n = [&] {
    double total = repeated_cells = 0;
    Index begin = 0;
    for (const Index end : ends) {
      for (Index i = begin; i < end; ++i) ++counts[keys[i]];
      for (; begin < end; ++begin) {
        const int count = std::exchange(counts[keys[begin]], 0);
        total += logs.n_log_n(count);
        repeated_cells += count > 1;
      }
    }
    return total;
  };
  const double observed = sum_n_log_n();
  for (Index i = size - 1; i > 0; --i) {
    std::swap(keys[i], keys[(random_bits(size, static_cast<Word>(i)) >> 32) * (i + 1) >> 32]);
  }
  const double shuffled = sum_n_log_n();
  // Of either sum: a half for each degree of freedom, or two for each cell that is hit twice.
  const double freedom = (first.parts() - 1.0) * (second.parts() - 1.0);
  const double variance = std::min(freedom / 2, 2 * repeated_cells + 1);
  poll_interrupt();
  return observed - shuffled - 2 * std::sqrt(variance * evidence) - evidence;
}

// G-tests of one column against any other, on the rows that observe both.
class Tester {
 public:
  Tester(const Slice& slice, const CountLogs& logs, double evidence)
      : slice_(slice), logs_(logs), evidence_(evidence), binary_limit_(limit(1)) {}

  // Counts each category of the column against every indicator from `first` on.
  void focus(const Column& column, int first) {
    focused_ = &column;
    binary_ = false;
    if (column.is_wide()) return;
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
    if (binary_ && other.indicators.size() == 1 && !other.has_missing) {
      return binary_information(other.indicators.begin) - binary_limit_;
    }
    if (!focused_->is_wide() && !other.is_wide()) return general_excess(other);
    return sparse_excess(partition_by(*focused_), partition_by(other), logs_, evidence_);
  }

 private:
  double f(Index count) const { return logs_.n_log_n(count); }

  const Partition& partition_by(const Column& column) {
    if (column.is_wide()) return column.partition;
    partitions_.resize(slice_.columns().size());
    std::optional<Partition>& cached = partitions_[&column - slice_.columns().data()];
    return cached ? *cached : cached.emplace(slice_.partition_by(column));
  }

  // The largest G/2 that chance explains, by Laurent and Massart's bound on a chi-squared tail.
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
  const Column* focused_ = nullptr;
  std::vector<std::optional<Partition>> partitions_;
  Index width_ = 0;
  std::vector<Index> joint_;   // a row per category of the focused column, the implied one first
  std::vector<Index> totals_;  // of those categories
  std::vector<Index> margins_;
  bool binary_ = false;
  double focus_term_ = 0;
};

}  // namespace

// A breadth-first search, which tests a pair only while its two columns are not yet connected.
Ragged<int> dependent_groups(const Slice& slice, const CountLogs& logs, double evidence,
                             bool skip_wide) {
  const std::vector<Column>& columns = slice.columns();
  Ragged<int> groups;
  std::vector<int> waiting;
  for (int position = static_cast<int>(columns.size()) - 1; position >= 0; --position) {
    if (slice.is_constant(columns[position]) || (skip_wide && columns[position].is_wide())) {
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

// Tests the joint value of each group against that of all the others.
std::vector<int> interacting_groups(const Slice& whole, const Ragged<int>& groups,
                                    const CountLogs& logs) {
  const Index stride = ceil_div(whole.rows(), kInteractionRows);
  const Slice slice = whole.with_rows(rows_where(whole.rows(), [&](Index row) {
    return random_bits(0, static_cast<Word>(row)) % stride == 0;
  }));
  const Partition constant(std::vector<int>(slice.rows()), 1);
  std::vector<Partition> own(groups.size(), constant), after(groups.size() + 1, constant);
  for (Index g = groups.size() - 1; g >= 0; --g) {
    for (const int position : groups[g]) {
      own[g] = own[g].crossed_with(slice.partition_by(slice.columns()[position]));
    }
    after[g] = after[g + 1].crossed_with(own[g]);
  }
  std::vector<int> interacting;
  Partition before = constant;
  for (int g = 0; g < groups.size(); ++g) {
    const Partition others = before.crossed_with(after[g + 1]);
    if (sparse_excess(own[g], others, logs, 2 * strict_evidence(slice)) > 0) {
      interacting.push_back(g);
    }
    before = before.crossed_with(own[g]);
  }
  return interacting;
}

// Prim's algorithm, which adds each column after its parent.
ColumnTree centred_tree(const Slice& slice, const CountLogs& logs) {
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
  // Turn round the edges between the centre and the old root.
  const int centre = order.back();
  for (int child = centre, column = parents[centre], next = 0; child != 0; column = next) {
    next = std::exchange(parents[column], child);
    child = column;
  }
  parents[centre] = centre;
  std::vector<std::vector<int>> children(count);
  for (int column = 0; column < count; ++column) {
    if (column != centre) children[parents[column]].push_back(column);
  }
  order = {centre};
  for (int i = 0; i < count; ++i) {
    order.insert(order.end(), children[order[i]].begin(), children[order[i]].end());
  }
  return {std::move(order), std::move(parents)};
}

}  // namespace treesketch::spn
