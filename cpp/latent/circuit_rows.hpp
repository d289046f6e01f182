// A circuit after its sweep up, and the way from a row to its pattern at each node.
#pragma once

#include "latent/passes.hpp"

namespace treesketch {

struct SweptCircuit {
  TREESKETCH_INLINE const LatentNode& node(int at) const { return blocks.tree.nodes[at]; }
  // The position of a node's parent among the plans, where the root's parent comes last.
  TREESKETCH_INLINE int parent_of(int at) const {
    return at == 0 ? blocks.tree.count : position[node(at).parent];
  }
  TREESKETCH_INLINE Pattern pattern(int at, Index number) const {
    return circuit.patterns[circuit.plans[at].first_pattern + number];
  }
  // Where the node's message to one of its parent's patterns lies.
  TREESKETCH_INLINE Offset message(int at, Index parent_pattern) const {
    const NodePlan& parent = circuit.plans[parent_of(at)];
    return circuit.factors[parent.first_factor + parent_pattern * parent.children +
                           sibling_rank[node(at).column]];
  }
  TREESKETCH_INLINE Index message_length(int at, const LinkGroup& group) const {
    const Index values = group.parent_cell == node(at).parent_size ? node(at).parent_size : 1;
    return values * pitch(node(at).parent_states);
  }
  TREESKETCH_INLINE const LinkGroup& group(int at, Index number) const {
    return circuit.groups[circuit.plans[at].first_group + number];
  }

  // The next two need number_vectors(at). A node's links are numbered from 0, group by group.
  TREESKETCH_INLINE Index link_of(Offset message) const { return numbering[message / kPitchStep]; }
  TREESKETCH_INLINE int sender(int at, Index link) const {
    return numbering[circuit.sources[group(at, 0).first_link + link] / kPitchStep];
  }

  // Notes the number of each of a node's patterns and links, by the place of its vector.
  TREESKETCH_INLINE void number_vectors(int at) const {
    const NodePlan& plan = circuit.plans[at];
    for (Offset p = 0; p < plan.patterns; ++p) {
      numbering[pattern(at, p).belief / kPitchStep] = static_cast<Code>(p);
    }
    Code link = 0;
    for (Offset g = 0; g < plan.groups; ++g) {
      const LinkGroup& links = group(at, g);
      for (Index i = 0; i < links.links; ++i) {
        numbering[(links.messages + i * message_length(at, links)) / kPitchStep] = link++;
      }
    }
  }

  BlockedTables<double> blocks;
  const double* tables;     // the same entries, in the plain layout
  const int* position;      // of each column among the nodes
  const int* sibling_rank;  // of each column among its parent's children
  CircuitView circuit;
  WorkspaceView<double> workspace;
  Code* numbering;  // scratch space, with one entry for each kPitchStep numbers of the workspace
  CodesView codes;
  Index first, count;  // the circuit's rows among those of `codes`
  const Code* pattern_of_row;
};

}  // namespace treesketch
