// Splits of the rows by a column that leaves the others in independent groups.
#include <algorithm>
#include <numeric>

#include "common/parallel.hpp"
#include "common/random.hpp"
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

// P(child's part | parent's part), from the rows that have both, as a matrix by parent.
std::vector<double> conditional_table(const Partition& parent, const Partition& child) {
  const Index width = child.parts();
  std::vector<double> table(parent.parts() * width, 0.5 / static_cast<double>(greater(width, 1)));
  std::vector<double> totals(parent.parts(), 0.5);
  for (std::size_t row = 0; row < parent.part_of.size(); ++row) {
    if (parent.part_of[row] == kMissing || child.part_of[row] == kMissing) continue;
    ++table[parent.part_of[row] * width + child.part_of[row]];
    ++totals[parent.part_of[row]];
  }
  for (Index i = 0; i < std::ssize(table); ++i) table[i] /= totals[i / width];
  return table;
}

// Draws missing cells of a tree's root from their posterior under that tree. Where the root really
// separates the other columns, they stay independent given the drawn values.
class RootImputer {
 public:
  RootImputer(const Slice& slice, const ColumnTree& tree)
      : tree_(tree), partitions_(tree.order.size()), tables_(tree.order.size()) {
    const Partition constant(std::vector<int>(slice.rows()), 1);
    for (const int c : tree.order) {
      const Slice::Column& column = slice.columns()[c];
      partitions_[c] = column.is_wide() ? constant : slice.partition_by(column);
      tables_[c] =
          conditional_table(c == root() ? constant : partitions_[tree.parents[c]], partitions_[c]);
    }
    beliefs_ = Ragged<double>::zeros(std::ssize(partitions_),
                                     [&](Index c) { return partitions_[c].parts(); });
  }

  // The root's part in this row.
  int part_in(Index row, double unit) {
    if (partitions_[root()].part_of[row] != kMissing) return partitions_[root()].part_of[row];
    // An observed cell shields its parent from all that lies below it.
    open_ = {root()};
    std::ranges::fill(beliefs_.values, 1);
    is_open_.assign(partitions_.size(), false);
    is_open_[root()] = true;
    for (const int c : tree_.order) {
      if (c == root() || !is_open_[tree_.parents[c]]) continue;
      is_open_[c] = partitions_[c].part_of[row] == kMissing;
      open_.push_back(c);
    }
    for (; open_.size() > 1; open_.pop_back()) pass_up(open_.back(), row);
    const std::span<double> belief = beliefs_[root()];
    std::ranges::transform(belief, tables_[root()], belief.begin(), std::multiplies());
    std::partial_sum(belief.begin(), belief.end(), belief.begin());
    return static_cast<int>(
        std::upper_bound(belief.begin(), belief.end() - 1, unit * belief.back()) - belief.begin());
  }

 private:
  int root() const { return tree_.order[0]; }

  void pass_up(int c, Index row) {
    const std::span<double> own = beliefs_[c];
    const std::span<double> above = beliefs_[tree_.parents[c]];
    const int part = partitions_[c].part_of[row];
    for (std::size_t a = 0; a < above.size(); ++a) {
      const double* chances = &tables_[c][a * own.size()];
      above[a] *= part != kMissing ? chances[part]
                                   : std::inner_product(own.begin(), own.end(), chances, 0.0);
    }
    const double peak = std::ranges::max(above);
    for (double& belief : above) belief /= peak;
  }

  const ColumnTree& tree_;
  std::vector<Partition> partitions_;
  std::vector<std::vector<double>> tables_;
  Ragged<double> beliefs_;
  std::vector<int> open_;
  std::vector<bool> is_open_;
};

std::vector<Slice> split_by(const Slice& slice, const Partition& partition) {
  std::vector<Slice> parts;
  parts.reserve(partition.parts());
  for (int part = 0; part < partition.parts(); ++part) {
    parts.push_back(slice.with_rows(
        rows_where(slice.rows(), [&](Index row) { return partition.part_of[row] == part; })));
  }
  return parts;
}

}  // namespace

std::vector<Slice> split_on_separator(const Slice& slice, const CountLogs& logs,
                                      std::uint64_t seed) {
  const auto width = static_cast<double>(slice.columns().size());
  if (width < 3 || largest_group(slice, logs) < width) return {};
  const ColumnTree tree = centred_tree(slice, logs);
  const Slice::Column& column = slice.columns()[tree.order[0]];
  const int categories = column.indicators.size() + 1;
  if (column.encoding != Slice::Encoding::indicators || categories > kMaxSeparatorCategories ||
      Slice::observed_count(column, slice.counts().data(), slice.rows()) <
          kRowsPerCategory * categories) {
    return {};
  }
  Partition partition = slice.partition_by(column);
  std::vector<Slice> parts = split_by(slice, partition);
  const auto separated = [&](const Slice& part) {
    return largest_group(part, logs) <= kMaxRemainingShare * width;
  };
  if (!std::ranges::all_of(parts, separated)) return {};
  if (!column.has_missing) return parts;
  RootImputer imputer(slice, tree);
  for (Index row = 0; row < slice.rows(); ++row) {
    partition.part_of[row] = imputer.part_in(row, random_unit(~seed, static_cast<Word>(row)));
    if (row % 1024 == 0) poll_interrupt();
  }
  // The test again, since that on fewer rows may have lacked the power.
  parts = split_by(slice, partition);
  if (!std::ranges::all_of(parts, separated)) parts.clear();
  return parts;
}

}  // namespace treesketch::spn
