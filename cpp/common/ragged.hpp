#pragma once

#include <span>
#include <vector>

#include "common/index.hpp"

namespace treesketch {

// A list of lists in two flat arrays.
template <class T>
struct Ragged {
  std::vector<Index> starts = {0};
  std::vector<T> values;

  Index size() const { return static_cast<Index>(starts.size()) - 1; }
  Index length(Index i) const { return starts[i + 1] - starts[i]; }
  std::span<T> operator[](Index i) { return {values.data() + starts[i], std::size_t(length(i))}; }
  std::span<const T> operator[](Index i) const {
    return {values.data() + starts[i], std::size_t(length(i))};
  }

  template <class Range>
  void append(const Range& list) {
    values.insert(values.end(), list.begin(), list.end());
    starts.push_back(static_cast<Index>(values.size()));
  }

  // Zeroed lists, the i-th of length length_of(i).
  template <class Length>
  static Ragged zeros(Index count, Length length_of) {
    Ragged lists;
    for (Index i = 0; i < count; ++i) lists.starts.push_back(lists.starts.back() + length_of(i));
    lists.values.resize(lists.starts.back());
    return lists;
  }
};

}  // namespace treesketch
