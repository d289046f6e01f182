#pragma once

#include "latent/shape.hpp"

namespace treesketch {

// The value of each column in the most probable joint state of all nodes. Without hidden states,
// that is the most probable row.
std::vector<int> max_product(const LatentShape& shape, std::span<const double> tables);

}  // namespace treesketch
