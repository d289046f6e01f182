#include "spn/blocks.hpp"

#include <algorithm>

namespace treesketch::spn {
namespace {

// A node that is yet to be written.
struct Pending {
  Kind kind;
  Index block;  // of a sum, its first half
  Index leaf;   // within the block
  Index link;   // where its parent awaits its number, or -1
};

class Assembler {
 public:
  explicit Assembler(const std::vector<Block>& blocks) : blocks_(blocks) {}

  // Depth first, so that the leaves are numbered from the left.
  Draft run() {
    pending_.push_back(node_of(0, -1));
    while (!pending_.empty()) {
      const Pending node = pending_.back();
      pending_.pop_back();
      if (node.link >= 0) network_.links.values[node.link] = network_.size();
      network_.kinds.push_back(node.kind);
      const Index waiting = std::ssize(pending_);
      if (node.kind == Kind::sum) {
        write_sum(node.block);
      } else if (node.kind == Kind::product) {
        write_product(node.block);
      } else {
        write_leaf(blocks_[node.block].leaves, node.leaf);
      }
      std::reverse(pending_.begin() + waiting, pending_.end());
      network_.links.starts.push_back(std::ssize(network_.links.values));
      network_.parameters.starts.push_back(std::ssize(network_.parameters.values));
    }
    return std::move(draft_);
  }

 private:
  Pending node_of(Index index, Index link) const {
    const Block& block = blocks_[index];
    const std::vector<Kind>& leaves = block.leaves.network.kinds;
    if (std::ssize(leaves) + block.mixtures > 1) return {Kind::product, index, 0, link};
    if (block.mixtures == 1) return {Kind::sum, block.first_half, 0, link};
    return {leaves[0], index, 0, link};
  }

  Index open_link() {
    network_.links.values.push_back(0);
    return std::ssize(network_.links.values) - 1;
  }

  void write_sum(Index first_half) {
    const double mass = blocks_[first_half].mass + blocks_[first_half + 1].mass;
    std::vector<Index> halves = {first_half + 1, first_half};
    while (!halves.empty()) {
      const Index half = halves.back();
      halves.pop_back();
      if (const Pending node = node_of(half, -1); node.kind == Kind::sum) {
        halves.insert(halves.end(), {node.block + 1, node.block});
      } else {
        pending_.push_back(node_of(half, open_link()));
        network_.parameters.values.push_back(blocks_[half].mass / mass);
        draft_.priors.push_back(blocks_[half].mass / mass);
      }
    }
    draft_.masses.push_back(mass);
  }

  void write_product(Index index) {
    const Block& block = blocks_[index];
    for (Index leaf = 0; leaf < block.leaves.network.size(); ++leaf) {
      pending_.push_back({block.leaves.network.kinds[leaf], index, leaf, open_link()});
    }
    for (Index mixture = 0; mixture < block.mixtures; ++mixture) {
      pending_.push_back({Kind::sum, block.first_half + 2 * mixture, 0, open_link()});
    }
    draft_.masses.push_back(block.mass);
  }

  void write_leaf(const Draft& leaves, Index leaf) {
    for (const int variable : leaves.network.links[leaf]) network_.links.values.push_back(variable);
    const Ragged<double>& parameters = leaves.network.parameters;
    for (Index p = parameters.starts[leaf]; p < parameters.starts[leaf + 1]; ++p) {
      network_.parameters.values.push_back(parameters.values[p]);
      draft_.priors.push_back(leaves.priors[p]);
    }
    draft_.masses.push_back(leaves.masses[leaf]);
  }

  const std::vector<Block>& blocks_;
  std::vector<Pending> pending_;
  Draft draft_;
  Network& network_ = draft_.network;
};

}  // namespace

Draft assemble(const std::vector<Block>& blocks) { return Assembler(blocks).run(); }

}  // namespace treesketch::spn
