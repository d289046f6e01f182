#include "tree_model/holes.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <stdexcept>

#include "common/parallel.hpp"

namespace treesketch {
namespace {

constexpr Index kBlockRows = 64;
// Each task sums into a copy of all tables, so tasks are few and long.
constexpr Index kMostTasks = 16, kLeastBlocksPerTask = 64;
// Two neighbouring holes read a whole table, so one block of rows can take seconds.
constexpr Index kLargeTable = 1 << 16;
constexpr double kRescaleBelow = 1e-100;

// Belief propagation over the holes of one row at a time.
class HoleCounter {
 public:
  HoleCounter(const Codes& codes, const Tree& tree, const Ragged<double>& tables)
      : codes_(codes),
        tree_(tree),
        sizes_(codes.sizes()),
        tables_(tables),
        cells_(tree.size() * kBlockRows),
        is_informed_(tree.size()),
        beliefs_(Ragged<double>::zeros(tree.size(), [&](Index k) { return sizes_[k]; })),
        messages_(Ragged<double>::zeros(tree.size(),
                                        [&](Index k) { return tables.length(k) / sizes_[k]; })) {}

  void add_block(Index block, const double* weights, double* counts) {
    const Index first = block * kBlockRows, rows = lesser(kBlockRows, codes_.rows() - first);
    for (auto& holes : holes_) holes.clear();
    for (const int k : tree_.order) {
      codes_.unpack(k, first, rows, &cells_[k * kBlockRows]);
      if (!codes_.has_missing(k)) continue;
      for (Word rest = codes_.view().missing(k)[block]; rest != 0; rest &= rest - 1) {
        holes_[std::countr_zero(rest)].push_back(k);
      }
    }
    for (row_ = 0; row_ < rows; ++row_) {
      std::for_each(holes_[row_].rbegin(), holes_[row_].rend(), [&](int k) { send_up(k); });
      const double weight = weights == nullptr ? 1 : weights[first + row_];
      for (const int k : holes_[row_]) {
        if (is_informed_[k] != 0) send_down(k, weight, counts);
      }
    }
  }

 private:
  int cell(int k) const { return k < 0 ? 0 : cells_[k * kBlockRows + row_]; }
  bool is_hole(int k) const { return k >= 0 && cell(k) == sizes_[k]; }

  // The likelihood of what is observed below hole k, for each of its values and of its parent's.
  void send_up(int k) {
    const auto belief = beliefs_[k];
    bool is_informed = false;
    for (const int child : tree_.children[k]) {
      const bool is_seen = !is_hole(child);
      if (!is_seen && is_informed_[child] == 0) continue;
      const double* factor = is_seen ? &tables_[child][cell(child)] : messages_[child].data();
      const Index stride = is_seen ? sizes_[child] : 1;
      double largest = 0;
      for (int x = 0; x < sizes_[k]; ++x) {
        belief[x] = (is_informed ? belief[x] : 1) * factor[x * stride];
        largest = std::max(largest, belief[x]);
      }
      if (largest > 0 && largest < kRescaleBelow) {
        for (double& value : belief) value /= largest;
      }
      is_informed = true;
    }
    is_informed_[k] = static_cast<char>(is_informed);
    if (!is_informed || !is_hole(tree_.parents[k])) return;
    const double* table = tables_[k].data();
    for (double& message : messages_[k]) {
      message = std::transform_reduce(belief.begin(), belief.end(), table, 0.0);
      table += sizes_[k];
    }
  }

  // Counts hole k with its parent and its observed children, and turns its belief into its
  // posterior times the row's weight.
  void send_down(int k, double weight, double* counts) {
    const int parent = tree_.parents[k], size = sizes_[k];
    const auto belief = beliefs_[k];
    posterior_.assign(size, 0);
    const auto add_row = [&](Index parent_value, double mass, double likelihood) {
      if (likelihood <= 0) return;
      const Index at = tables_.starts[k] + parent_value * size;
      const double scale = mass / likelihood;
      for (int x = 0; x < size; ++x) {
        const double share = scale * tables_.values[at + x] * belief[x];
        counts[at + x] += share;
        posterior_[x] += share;
      }
    };
    if (is_hole(parent)) {
      if (tables_.length(k) > kLargeTable) poll_interrupt();
      for (int y = 0; y < sizes_[parent]; ++y) add_row(y, beliefs_[parent][y], messages_[k][y]);
    } else {
      const double* given = &tables_[k][Index{cell(parent)} * size];
      add_row(cell(parent), weight,
              std::transform_reduce(belief.begin(), belief.end(), given, 0.0));
    }
    std::ranges::copy(posterior_, belief.begin());
    for (const int child : tree_.children[k]) {
      if (is_hole(child)) continue;
      double* column = counts + tables_.starts[child] + cell(child);
      for (Index x = 0; x < size; ++x) column[x * sizes_[child]] += belief[x];
    }
  }

  const Codes& codes_;
  const Tree& tree_;
  const std::vector<int>& sizes_;
  const Ragged<double>& tables_;
  std::vector<Code> cells_;
  std::array<std::vector<int>, kBlockRows> holes_;  // of each row, parents first
  Index row_ = 0;
  std::vector<char> is_informed_;  // whether any cell below a hole is observed
  Ragged<double> beliefs_, messages_;
  std::vector<double> posterior_;
};

}  // namespace

std::vector<double> expected_hole_counts(const Codes& codes, const double* weights,
                                         const Tree& tree, const Ragged<double>& tables) {
  const auto& sizes = codes.sizes();
  bool fits = codes.columns() == tree.size() && tables.size() == tree.size();
  for (int k = 0; fits && k < tree.size(); ++k) {
    fits = tables.length(k) == Index{k == tree.root() ? 1 : sizes[tree.parents[k]]} * sizes[k];
  }
  if (!fits) throw std::invalid_argument("the tables do not fit the rows");

  std::vector<double> counts(tables.values.size());
  if (!codes.any_missing()) return counts;
  const Index blocks = ceil_div(codes.rows(), kBlockRows);
  const Index each = greater(kLeastBlocksPerTask, ceil_div(blocks, kMostTasks));
  parallel_sum(ceil_div(blocks, each), 10.0 * codes.rows() * tree.size(), counts.data(),
               std::ssize(counts), [&](Index task, int, double* partial) {
                 HoleCounter counter(codes, tree, tables);
                 for (Index b = task * each; b < lesser((task + 1) * each, blocks); ++b) {
                   poll_interrupt();
                   counter.add_block(b, weights, partial);
                 }
               });
  return counts;
}

}  // namespace treesketch
