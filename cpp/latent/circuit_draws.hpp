// Drawing missing cells from a circuit that has been swept up.
#pragma once

#include "latent/circuit_rows.hpp"

namespace treesketch {

// Where a row stands at a node, on the way down.
struct RowAtNode {
  int pattern;
  int state;
};

// One thread's scratch space.
struct DrawScratch {
  Buffer<Word> has_hole_below;
  Buffer<RowAtNode> slots;
  Buffer<double> unpadded;
};

// Writes the whole rows to `out`.
template <Level>
void draw_circuit(const SweptCircuit& rows, std::uint64_t seed, DrawScratch& scratch,
                  const CodesView& out);

}  // namespace treesketch
