#pragma once

#include "spn/network.hpp"

namespace treesketch::spn {

struct LearnOptions {
  Index min_rows;                       // in a slice that is to be clustered
  std::vector<double> variance_floors;  // per variable
  std::vector<std::uint8_t> ordered;    // per variable: whether neighbouring categories are alike
  std::uint64_t seed;
};

// A tree-shaped network, with what is needed to smooth it.
struct Draft {
  Network network;             // with the frequencies and moments of the rows that each node got
  std::vector<double> masses;  // per node, the number of those rows
  std::vector<double> priors;  // like the parameters: what they should be smoothed towards
};

// LearnSPN (Gens and Domingos, 2013), for a table whose variables have these sizes.
Draft learn_structure(const Table& table, std::span<const int> sizes, const LearnOptions& options);

}  // namespace treesketch::spn
