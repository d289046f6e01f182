#include "spn/partition.hpp"

#include <numeric>

namespace treesketch::spn {

Partition::Partition(std::vector<int> keys, Index range) : part_of(std::move(keys)) {
  std::vector<int> part_of_key(range, kMissing);
  for (int& key : part_of) {
    if (key == kMissing) continue;
    if (part_of_key[key] == kMissing) {
      part_of_key[key] = parts();
      sizes.push_back(0);
    }
    key = part_of_key[key];
    ++sizes[key];
  }
}

Partition Partition::crossed_with(const Partition& other) const {
  Partition crossed;
  crossed.part_of.assign(part_of.size(), kMissing);
  // Per part of the other: the last of this partition's parts that met it, and their crossing.
  std::vector<int> met(other.parts(), kMissing), crossing(other.parts());
  for (const int row : rows_by_part(other)) {
    const int key = other.part_of[row];
    if (met[key] != part_of[row]) {
      met[key] = part_of[row];
      crossing[key] = crossed.parts();
      crossed.sizes.push_back(0);
    }
    ++crossed.sizes[crossed.part_of[row] = crossing[key]];
  }
  return crossed;
}

std::vector<int> Partition::rows_by_part(const Partition& other) const {
  const auto rows = static_cast<int>(part_of.size());
  const auto known = [&](int row) {
    return part_of[row] != kMissing && other.part_of[row] != kMissing;
  };
  std::vector<int> next(parts() + 1);
  for (int row = 0; row < rows; ++row) {
    if (known(row)) ++next[part_of[row] + 1];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<int> ordered(next.back());
  for (int row = 0; row < rows; ++row) {
    if (known(row)) ordered[next[part_of[row]]++] = row;
  }
  return ordered;
}

}  // namespace treesketch::spn
