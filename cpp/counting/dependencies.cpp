#include "counting/dependencies.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <unordered_map>

#include "common/matrix.hpp"
#include "common/parallel.hpp"
#include "counting/counts.hpp"

namespace treesketch {
namespace {

constexpr Index kPanelColumns = 64;
constexpr std::size_t kPairsPerColumn = 64;
// Larger columns have too many joint values to be worth adding to an edge's features.
constexpr int kMostCategories = 64;
// A pseudo-count, which keeps every conditional positive.
constexpr double kUnseen = 1e-3;

// The tree model's conditional along each edge, in both directions.
struct Transitions {
  Transitions(const Tree& tree, const std::vector<int>& sizes, const Ragged<double>& tables)
      : down(tree.size()), up(tree.size()) {
    for (const int k : std::span(tree.order).subspan(1)) {
      const int height = sizes[tree.parents[k]];
      if (tables.size() != tree.size() || tables.length(k) != Index{height} * sizes[k]) {
        throw std::invalid_argument("an edge's table does not fit");
      }
      const Matrix joint = ConstMatrixView(tables[k].data(), height, sizes[k]).array() + kUnseen;
      down[k] = joint.array().colwise() / joint.rowwise().sum().array();
      up[k] = joint.transpose().array().colwise() / joint.colwise().sum().transpose().array();
    }
  }
  std::vector<Matrix> down, up;
};

// The columns nearest to a panel, the panel first, with their links to one another.
struct Vicinity {
  Vicinity(const Tree& tree, const Transitions& transitions, std::span<const int> panel,
           int reach) {
    std::unordered_map<int, int> place;
    const auto meet = [&](int column) {
      if (column >= 0 && place.try_emplace(column, columns.size()).second)
        columns.push_back(column);
    };
    for (const int column : panel) meet(column);
    for (std::size_t i = 0; i < columns.size() && columns.size() < reach + panel.size(); ++i) {
      meet(tree.parents[columns[i]]);
      for (const int child : tree.children[columns[i]]) meet(child);
    }
    links.resize(columns.size());
    for (int i = 0; i < std::ssize(columns); ++i) {
      const auto parent = place.find(tree.parents[columns[i]]);
      if (parent == place.end()) continue;
      links[i].push_back({parent->second, &transitions.up[columns[i]]});
      links[parent->second].push_back({i, &transitions.down[columns[i]]});
    }
  }
  struct Link {
    int to;
    const Matrix* transition;
  };
  std::vector<int> columns;
  std::vector<std::vector<Link>> links;
};

// G of a table against its row sums times `expected`, or 0 if it is surely below `least`.
double g_statistic(const double* table, const double* expected, Index stride, int height, int width,
                   double least) {
  const auto sum_cells = [&](auto term) {
    double total = 0;
    for (int i = 0; i < height; ++i) {
      double margin = 0;
      for (int j = 0; j < width; ++j) margin += table[i * stride + j];
      for (int j = 0; j < width; ++j) {
        const double seen = table[i * stride + j];
        if (seen > 0) total += 2 * seen * term(seen / (margin * expected[i * stride + j]));
      }
    }
    return total;
  };
  if (sum_cells([](double ratio) { return ratio - 1; }) < least) return 0;
  return sum_cells([](double ratio) { return std::log(ratio); });
}

// Walks outward from one column. `counts` is its tables with the whole vicinity, side by side.
std::vector<MissedPair> test_column(const Vicinity& vicinity, int source,
                                    const std::vector<int>& sizes,
                                    const std::vector<Index>& offsets, const double* counts,
                                    double surprise) {
  const int height = sizes[vicinity.columns[source]];
  const Index stride = offsets.back();
  Matrix expected(height, stride);
  expected.middleCols(offsets[source], height).setIdentity();
  std::vector<MissedPair> pairs;
  std::vector<std::pair<int, int>> pending = {{source, -1}};
  while (!pending.empty()) {
    const auto [at, from] = pending.back();
    pending.pop_back();
    for (const auto& [to, transition] : vicinity.links[at]) {
      if (to == from) continue;
      pending.emplace_back(to, at);
      const auto width = static_cast<int>(transition->cols());
      expected.middleCols(offsets[to], width).noalias() =
          expected.middleCols(offsets[at], transition->rows()).lazyProduct(*transition);
      if (at == source || width > kMostCategories) continue;
      // A chi-squared variable passes this with probability below exp(-surprise).
      const double freedom = (height - 1) * (width - 1);
      const double least = freedom + 2 * std::sqrt(freedom * surprise) + 2 * surprise;
      const double g = g_statistic(counts + offsets[to], &expected(0, offsets[to]), stride, height,
                                   width, least);
      const auto [a, b] = std::minmax(vicinity.columns[source], vicinity.columns[to]);
      if (g > least && freedom > 0) pairs.push_back({a, b, g - freedom});
    }
  }
  if (pairs.size() > kPairsPerColumn) {
    std::ranges::nth_element(pairs, pairs.begin() + kPairsPerColumn, std::greater(),
                             &MissedPair::excess);
    pairs.resize(kPairsPerColumn);
    pairs.shrink_to_fit();
  }
  return pairs;
}

}  // namespace

std::vector<MissedPair> missed_pairs(const Codes& codes, const double* weights, const Tree& tree,
                                     const Ragged<double>& edge_tables, int reach) {
  if (codes.columns() != tree.size()) throw std::invalid_argument("the tree does not fit the rows");
  const auto& sizes = codes.sizes();
  const Transitions transitions(tree, sizes, edge_tables);
  std::vector<int> sources;
  std::ranges::copy_if(tree.order, std::back_inserter(sources),
                       [&](int k) { return sizes[k] <= kMostCategories; });
  const double tests = 0.5 * tree.size() * std::min(tree.size(), reach);
  const Index step =
      greater(1, lesser(kPanelColumns, 8 * kPanelColumns / *std::ranges::max_element(sizes)));
  std::vector<std::vector<MissedPair>> found(sources.size());
  parallel_for(
      ceil_div(std::ssize(sources), step), tests * (100 + codes.rows() / 100.0), [&](Index i, int) {
        const auto panel =
            std::span(sources).subspan(i * step, lesser(step, std::ssize(sources) - i * step));
        const Vicinity vicinity(tree, transitions, panel, reach);
        Groups groups;
        std::vector<Index> offsets = {0};
        for (const int& column : vicinity.columns) {
          groups.append(std::span(&column, 1));
          offsets.push_back(offsets.back() + sizes[column]);
        }
        const TableAxes axes{0, std::ssize(panel), 0, groups.size()};
        const auto counts = cross_counts(codes, weights, groups, {&axes, 1});
        for (int source = 0; source < std::ssize(panel); ++source) {
          found[i * step + source] =
              test_column(vicinity, source, sizes, offsets,
                          &counts.values[offsets[source] * offsets.back()], std::log(tests + 20));
        }
      });

  std::vector<MissedPair> pairs;
  for (const auto& some : found) pairs.insert(pairs.end(), some.begin(), some.end());
  const auto same_ends = [](const MissedPair& p, const MissedPair& q) {
    return p.a == q.a && p.b == q.b;
  };
  std::ranges::sort(pairs, {},
                    [](const MissedPair& pair) { return std::tuple(pair.a, pair.b, pair.excess); });
  pairs.erase(std::unique(pairs.begin(), pairs.end(), same_ends), pairs.end());
  std::ranges::sort(
      pairs, {}, [](const MissedPair& pair) { return std::tuple(-pair.excess, pair.a, pair.b); });
  return pairs;
}

std::pair<Ragged<int>, Ragged<int>> carried_columns(const Tree& tree,
                                                    std::span<const int> pair_ends, int most) {
  std::vector<std::vector<int>> below(tree.size()), above(tree.size());
  std::vector<int> depths(tree.size());
  for (const int k : std::span(tree.order).subspan(1)) {
    depths[k] = depths[tree.parents[k]] + 1;
    below[k] = {k};
    above[k] = {tree.parents[k]};
  }
  const auto carry = [&](std::vector<int>& side, int column) {
    if (std::ssize(side) < most && std::ranges::find(side, column) == side.end())
      side.push_back(column);
  };
  for (std::size_t i = 0; i + 1 < pair_ends.size(); i += 2) {
    // Climb from the deeper end until the two meet.
    int ends[2] = {pair_ends[i], pair_ends[i + 1]};
    while (ends[0] != ends[1]) {
      const int deeper = depths.at(ends[1]) > depths.at(ends[0]);
      carry(below[ends[deeper]], pair_ends[i + deeper]);
      carry(above[ends[deeper]], pair_ends[i + 1 - deeper]);
      ends[deeper] = tree.parents[ends[deeper]];
    }
  }
  std::pair<Ragged<int>, Ragged<int>> carried;
  for (int k = 0; k < tree.size(); ++k) {
    carried.first.append(below[k]);
    carried.second.append(above[k]);
  }
  return carried;
}

}  // namespace treesketch
