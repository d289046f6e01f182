// The fast path for many rows under many hidden states. It sweeps up EM's circuits, in float64, so
// rows that agree on a subtree share that subtree's message.
#pragma once

#include "latent/circuit.hpp"

namespace treesketch {

inline constexpr Index kCircuitWords = kMaxCircuitRows / 64;

// Where a row stands at a node, on the way down.
struct RowAtNode {
  int pattern;
  int state;
};

// The rows of one circuit, after its sweep up.
struct CircuitDraw {
  LatentNodes tree;
  const int* position;      // of each column in tree.nodes
  const int* sibling_rank;  // of each column among its parent's children
  const double* tables;
  CircuitView circuit;
  const double* workspace;
  const Code* pattern_of_row;
  CodesView known;
  Index first, count;  // which of its rows
  // Scratch space.
  Word* has_hole_below;  // kCircuitWords for each column
  Code* pattern_at;      // for each vector of the workspace
  RowAtNode* slots;      // kMaxCircuitRows for each slot of the tree
  double* spare;         // tree.widest numbers
};

// Draws the missing cells, and writes the whole rows to `out`.
template <Level>
void draw_circuit(const CircuitDraw& draw, std::uint64_t seed, const CodesView& out);

// The queries are those of LatentEngine.
class CircuitQueries {
 public:
  static bool suits(const LatentShape& shape, const Codes& codes);
  // Posteriors take one sweep for each value, which pays only for one binary column.
  static bool suits_posteriors(const LatentShape& shape, const Codes& codes,
                               std::span<const int> columns);

  CircuitQueries(const LatentShape& shape, const double* tables);

  void log_prob(const Codes& codes, double* out) const;
  void posteriors(const Codes& codes, int column, double* out) const;
  Codes complete(const Codes& codes, std::uint64_t seed) const;

 private:
  // Sweeps up each run of rows, and calls visit(its first row, its circuit, the workspace, each
  // pattern's log-probability, worker).
  template <class Visit>
  void for_each_run(const Codes& codes, Visit visit) const;

  const LatentShape& shape_;
  const double* tables_;
  std::vector<Index> starts_;
  Buffer<double> blocks_;
  std::vector<int> sibling_rank_;
};

}  // namespace treesketch
