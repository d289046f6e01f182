// Work on leave-one-out distributions of any family. A row of `distributions` holds, side by side,
// the distribution of each of `columns` given the row's other cells.
#pragma once

#include <span>

#include "table/codes.hpp"

namespace treesketch {

// The length of such a row. Throws unless the columns exist.
Index total_categories(const Codes& codes, std::span<const int> columns);

// For each column and row, -log of the chance of a category no likelier than the cell's own. `out`
// has one row for each column, with NaN for a missing cell and for a distribution without mass.
void surprises(const Codes& codes, std::span<const int> columns, const double* distributions,
               double* out);

// Adds a mixture member's distributions to `total`, each weighted by the member's probability of
// the other cells: its share of the whole row, over its chance of the cell that is left out. A row
// in which such a chance is too small to divide by gets NaN.
void add_member(const Codes& codes, std::span<const int> columns, const double* distributions,
                const double* shares, double* total);

// Scales each distribution to sum to 1.
void normalise(const Codes& codes, std::span<const int> columns, double* distributions);

}  // namespace treesketch
