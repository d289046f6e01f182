#include "counting/counts.hpp"

#include <stdexcept>

#include "common/parallel.hpp"

namespace treesketch {
namespace {

constexpr Index kMostFeatures = Index{1} << 30;
// Up to here weights are summed cell by cell, so that an enumerated distribution keeps its tiniest
// masses.
constexpr Index kExactRows = Index{1} << 14;
constexpr Index kFewCrossings = 8;
constexpr Index kBlockRows = Index{1} << 17;

void count(const CountingJob& job, Index first, Index last, double* table) {
  const bool by_bits = (job.weights == nullptr || job.codes.rows() > kExactRows) &&
                       popcount_cost(job) < histogram_cost(job);
  (by_bits ? count_by_popcount : count_by_histogram)(job, first, last, table);
}

}  // namespace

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
                            std::span<const Crossing> crossings) {
  auto tables = Ragged<double>::zeros(std::ssize(crossings), [&](Index i) {
    const Crossing& crossing = crossings[i];
    return feature_count(codes.sizes(), groups, crossing.left, crossing.left_end) *
           feature_count(codes.sizes(), groups, crossing.right, crossing.right_end);
  });
  const auto job = [&](Index i) { return CountingJob{codes, weights, groups, crossings[i]}; };
  const double cells = static_cast<double>(tables.values.size());
  const double work = cells * (4 + codes.rows() / 128.0);
  if (tables.size() >= kFewCrossings || codes.rows() <= kBlockRows || cells > kBlockRows) {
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
