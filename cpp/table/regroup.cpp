#include "table/regroup.hpp"

#include <algorithm>
#include <stdexcept>

#include "common/parallel.hpp"

namespace treesketch {

Codes regroup(const Codes& codes, std::vector<int> sizes, const Ragged<int>& groups,
              const double* log_shares, double* row_sums) {
  constexpr Index kChunkRows = 4096;
  Codes merged(std::move(sizes), codes.rows());
  if (merged.columns() != codes.columns() || std::ssize(groups.starts) != codes.columns() + 1) {
    throw std::invalid_argument("the number of columns is wrong");
  }
  for (int column = 0; column < codes.columns(); ++column) {
    const int size = merged.sizes()[column];
    const auto group = groups[column];
    if ((group.empty() ? size : std::ssize(group)) != codes.sizes()[column] ||
        std::ranges::any_of(group, [&](int code) { return code < 0 || code >= size; })) {
      throw std::invalid_argument("the groups do not fit the sizes");
    }
  }
  const double work = 2.0 * codes.rows() * codes.columns();
  parallel_for(ceil_div(codes.rows(), kChunkRows), work, [&](Index task, int) {
    const Index first = task * kChunkRows;
    const Index count = lesser(kChunkRows, codes.rows() - first);
    Code chunk[kChunkRows];
    for (int column = 0; column < codes.columns(); ++column) {
      codes.unpack(column, first, count, chunk);
      const auto group = groups[column];
      const double* logs = log_shares + groups.starts[column];
      for (Index i = 0; i < (group.empty() ? 0 : count); ++i) {
        const bool is_known = chunk[i] < group.size();
        if (is_known) row_sums[first + i] += logs[chunk[i]];
        chunk[i] = static_cast<Code>(is_known ? group[chunk[i]] : merged.sizes()[column]);
      }
      merged.pack(column, first, count, chunk);
    }
  });
  return merged;
}

}  // namespace treesketch
