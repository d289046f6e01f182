// A column as one number for each row, for columns that have too many categories for a bit each.
#pragma once

#include <span>
#include <vector>

#include "common/index.hpp"

namespace treesketch::spn {

inline constexpr int kMissing = -1;

// Rows grouped by a key. Only keys that occur get a part, so costs follow the rows.
struct Partition {
  std::vector<int> part_of;  // per row, or kMissing
  std::vector<Index> sizes;  // per part

  Partition() = default;
  // Keys are below `range`, or kMissing.
  Partition(std::vector<int> keys, Index range);

  int parts() const { return static_cast<int>(sizes.size()); }
  // The rows grouped by both keys. A row that lacks either is missing.
  Partition crossed_with(const Partition& other) const;
  // The rows that have both keys, in the order of this partition's parts.
  std::vector<int> rows_by_part(const Partition& other) const;
};

}  // namespace treesketch::spn
