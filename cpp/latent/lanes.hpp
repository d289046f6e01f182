// Scoring with one row in each vector lane: no branch depends on which cells are missing.
#pragma once

#include "latent/shape.hpp"
#include "table/codes.hpp"

namespace treesketch {

// Writes out[row] for the rows of one word. `scratch` holds (slots + 1) * widest * 64 numbers.
template <Level>
void score_word(LatentNodes tree, const double* tables, const CodesView& codes, Index word,
                double* scratch, double* out);

}  // namespace treesketch
