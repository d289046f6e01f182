// Conditioning a latent tree on an event, which gives another latent tree of the same shape.
#pragma once

#include "latent/shape.hpp"

namespace treesketch {

// Rewrites `tables` so that each row's probability is multiplied by one weight for each of its
// cells, and renormalised. `weights` lists every category of every column, in column order.
// Returns the logarithm of the normaliser.
double restrict_tables(const LatentShape& shape, std::span<const double> weights, double* tables);

}  // namespace treesketch
