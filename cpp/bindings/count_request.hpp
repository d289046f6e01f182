#pragma once

#include "bindings/arrays.hpp"
#include "counting/counts.hpp"

namespace treesketch {

inline std::vector<TableAxes> as_table_axes(const Array<Index>& array) {
  const auto ends = array.unchecked<2>();
  require(ends.shape(1) == 4, "a table request has four numbers");
  std::vector<TableAxes> requests(ends.shape(0));
  for (Index i = 0; i < ends.shape(0); ++i) {
    requests[i] = {ends(i, 0), ends(i, 1), ends(i, 2), ends(i, 3)};
  }
  return requests;
}

}  // namespace treesketch
