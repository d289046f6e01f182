#pragma once

#include "counting/counts.hpp"

namespace treesketch {

// Fills in both triangles of the d x d matrix of mutual information from `tables`, the counts of
// `tiles`, whose groups are the single columns. `mass` is the rows' total weight.
void fill_information(const std::vector<int>& sizes, std::span<const TableAxes> tiles,
                      const double* tables, double mass, float* information);

// The same from rows in memory. Each thread counts a tile and reads it while it is in the cache.
void count_information(const Codes& codes, const double* weights, std::span<const TableAxes> tiles,
                       double mass, float* information);

// The mutual information, in nats, of each table. Table i has heights[i] rows.
std::vector<double> table_information(const Ragged<double>& tables, std::span<const int> heights);

}  // namespace treesketch
