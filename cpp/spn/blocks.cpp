#include "spn/blocks.hpp"

#include <algorithm>

namespace treesketch::spn {
namespace {

// A node that is yet to be written.
struct Pending {
  Kind kind;
  Index block;  // of a sum, its first part
  Index item;   // a leaf's position within the block, or a sum's number of parts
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
        write_sum(node);
      } else if (node.kind == Kind::product) {
        write_product(node.block);
      } else {
        write_leaf(blocks_[node.block].leaves, node.item);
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
    if (std::ssize(leaves) + std::ssize(block.mixture_sizes) > 1)
      return {Kind::product, index, 0, link};
    if (leaves.empty()) return {Kind::sum, block.first_part, block.mixture_sizes[0], link};
    return {leaves[0], index, 0, link};
  }

  Index open_link() {
    network_.links.values.push_back(0);
    return std::ssize(network_.links.values) - 1;
  }

  void write_sum(const Pending& sum) {
    std::vector<std::pair<Index, double>> parts;  // blocks, and their weights
    const auto unfold = [&](const Pending& node, double weight) {
      double mass = 0;
      for (Index part = node.block; part < node.block + node.item; ++part)
        mass += blocks_[part].mass;
      for (Index part = node.block + node.item - 1; part >= node.block; --part) {
        parts.emplace_back(part, weight * blocks_[part].mass / mass);
      }
      return mass;
    };
    draft_.masses.push_back(unfold(sum, 1));
    while (!parts.empty()) {
      const auto [part, weight] = parts.back();
      parts.pop_back();
      if (const Pending node = node_of(part, -1); node.kind == Kind::sum) {
        unfold(node, weight);
      } else {
        pending_.push_back(node_of(part, open_link()));
        network_.parameters.values.push_back(weight);
        draft_.priors.push_back(weight);
      }
    }
  }

  void write_product(Index index) {
    const Block& block = blocks_[index];
    for (Index leaf = 0; leaf < block.leaves.network.size(); ++leaf) {
      pending_.push_back({block.leaves.network.kinds[leaf], index, leaf, open_link()});
    }
    Index first_part = block.first_part;
    for (const Index size : block.mixture_sizes) {
      pending_.push_back({Kind::sum, first_part, size, open_link()});
      first_part += size;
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
