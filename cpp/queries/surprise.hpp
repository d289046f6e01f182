#pragma once

#include <span>

#include "table/codes.hpp"

namespace treesketch {

// For each of `columns` and each row, -log of the chance of a category no likelier than the cell's
// own. A row of `distributions` holds the columns' distributions side by side. `out` has one row
// for each column, with NaN for a missing cell and for a distribution without mass.
void surprises(const Codes& codes, std::span<const int> columns, const double* distributions,
               double* out);

}  // namespace treesketch
