#pragma once

#include "bindings/arrays.hpp"
#include "counting/counts.hpp"

namespace treesketch {

inline std::vector<Crossing> as_crossings(const Array<Index>& array) {
  const auto ends = array.unchecked<2>();
  require(ends.shape(1) == 4, "a crossing has four numbers");
  std::vector<Crossing> crossings(ends.shape(0));
  for (Index i = 0; i < ends.shape(0); ++i) {
    crossings[i] = {ends(i, 0), ends(i, 1), ends(i, 2), ends(i, 3)};
  }
  return crossings;
}

}  // namespace treesketch
