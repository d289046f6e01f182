#include "counting/counts.hpp"

#include <algorithm>
#include <stdexcept>

#include "common/parallel.hpp"

namespace treesketch {
namespace {

constexpr Index kMostFeatures = Index{1} << 30;
// Bit strings find some counts as differences, which loses tiny weights. An enumerated distribution
// needs those, and is never larger than this.
constexpr Index kExactRows = Index{1} << 14;
constexpr int kExactColumns = 32;
constexpr Index kFewTables = 8;
constexpr Index kBlockRows = Index{1} << 17;

void count(const CountingJob& job, Index first, Index last, double* table) {
  const bool exact = job.weights != nullptr && job.codes.rows() <= kExactRows &&
                     job.codes.columns() <= kExactColumns;
  const bool by_bits = !exact && bit_string_cost(job) < histogram_cost(job);
  (by_bits ? count_by_bit_strings : count_by_histogram)(job, first, last, table);
}

}  // namespace

bool CountingJob::has_missing(Index group) const {
  return std::ranges::any_of(groups[group], [&](int column) { return codes.has_missing(column); });
}

void copy_upper_triangle(double* matrix, Index size) {
  constexpr Index kBlock = 8;  // one cache line of each row that is read
  for (Index first = 0; first < size; first += kBlock) {
    const Index last = lesser(first + kBlock, size);
    for (Index j = 0; j < last; ++j) {
      for (Index i = greater(first, j + 1); i < last; ++i)
        matrix[i * size + j] = matrix[j * size + i];
    }
  }
}

Index feature_count(const std::vector<int>& sizes, std::span<const int> group) {
  Index features = 1;
  for (const int column : group) {
    features *= sizes.at(column);
    if (features > kMostFeatures) throw std::length_error("a group has too many joint values");
  }
  return features;
}

Index feature_count(const std::vector<int>& sizes, const Groups& groups, Index first, Index last) {
  if (first < 0 || last <= first || last > groups.size()) {
    throw std::out_of_range("a range of groups is empty or out of range");
  }
  Index features = 0;
  for (Index group = first; group < last; ++group) features += feature_count(sizes, groups[group]);
  return features;
}

Ragged<double> cross_counts(const Codes& codes, const double* weights, const Groups& groups,
                            std::span<const TableAxes> requests) {
  auto tables = Ragged<double>::zeros(std::ssize(requests), [&](Index i) {
    const TableAxes& axes = requests[i];
    return feature_count(codes.sizes(), groups, axes.left, axes.left_end) *
           feature_count(codes.sizes(), groups, axes.right, axes.right_end);
  });
  const auto job = [&](Index i) { return CountingJob{codes, weights, groups, requests[i]}; };
  const double cells = static_cast<double>(tables.values.size());
  const double work = counting_work(cells, codes.rows());
  if (tables.size() >= kFewTables || codes.rows() <= kBlockRows || cells > kBlockRows) {
    parallel_for(tables.size(), work,
                 [&](Index i, int) { count(job(i), 0, codes.rows(), tables[i].data()); });
    return tables;
  }
  for (Index i = 0; i < tables.size(); ++i) {
    parallel_sum(ceil_div(codes.rows(), kBlockRows), work, tables[i].data(), tables.length(i),
                 [&](Index block, int, double* partial) {
                   count(job(i), block * kBlockRows, lesser((block + 1) * kBlockRows, codes.rows()),
                         partial);
                 });
  }
  return tables;
}

}  // namespace treesketch
