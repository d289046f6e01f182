// Merging the categories of some columns.
#pragma once

#include "common/ragged.hpp"
#include "table/codes.hpp"

namespace treesketch {

// `groups` lists, for each column, the new code of each old one; an empty list keeps the column.
// `log_shares` has one entry for each entry of `groups`, and those of each row's cells are added
// to `row_sums`. Missing cells stay missing.
Codes regroup(const Codes& codes, std::vector<int> sizes, const Ragged<int>& groups,
              const double* log_shares, double* row_sums);

}  // namespace treesketch
