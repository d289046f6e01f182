// The M-step, in float32. Tables, counts and priors are all laid out in blocks.
#pragma once

#include "common/dispatch.hpp"
#include "latent/blocks.hpp"

namespace treesketch {

// No entry of a table is below this, which lets four messages be multiplied before rescaling.
inline constexpr float kSmallestEntry = 1e-9F;

struct StepSizes {
  float scale;    // from a batch's counts to the whole data's
  float running;  // the batch's share in the counts that the next batch is scored with
  float average;  // and in the slower ones that make the model
};

// Moves both sets of counts towards the batch's, and clears the gradient.
template <Level>
void blend_counts(Index size, StepSizes step, const float* table, float* gradient, float* running,
                  float* average);

// The M-step. `base` is the tree model's P(value | parent's value), and `prior` is the starting
// table divided by it. Each hidden state's rate of a value, relative to `base`, has a gamma prior
// of shape `strength`: so rare values, which are the easiest to overfit, are shrunk the most.
template <Level>
void estimate_table(const LatentNode& node, const float* counts, const float* prior,
                    const float* base, float strength, float* table);

// The M-step with far fewer free parameters. One distribution is estimated from all of the parent's
// values together, with the first one's `prior` and `base`. Each value of the parent then scales it
// by one factor for each category, and has that as a prior of `tie` counts for each category.
// `scratch` holds 2 * size + 1 blocks and `size` numbers.
template <Level>
void estimate_tied_table(const LatentNode& node, const float* counts, const float* prior,
                         const float* base, float strength, float tie, float* scratch,
                         float* table);

}  // namespace treesketch
