#include "latent/blocks.hpp"

namespace treesketch {

std::vector<Index> block_starts(const LatentShape& shape) {
  std::vector<Index> starts = {0};
  for (const LatentNode& node : shape.nodes) {
    starts.push_back(starts.back() + block_size(node) * node.parent_size * node.size);
  }
  return starts;
}

}  // namespace treesketch
