// The arithmetic of EM, in float32.
//
// Here a node's table is a block for each (parent's value, value), with a row for each hidden state
// and the parent's hidden states along the vector lanes. Counts and priors are laid out alike.
#pragma once

#include "latent/circuit.hpp"

namespace treesketch {

// No entry of a table is below this, which lets four messages be multiplied before rescaling.
inline constexpr float kSmallestEntry = 1e-9F;

TREESKETCH_INLINE Index block_size(const LatentNode& node) {
  return Index{node.states} * pitch(node.parent_states);
}
TREESKETCH_INLINE Index blocked_size(const LatentNode& node) {
  return block_size(node) * node.parent_size * node.size;
}

struct BlockedTables {
  LatentNodes tree;
  const Index* starts;  // for each node, in the tree's order
  const float* entries;
};

// Fills the workspace with beliefs and messages, and returns the rows' weighted log-likelihood.
template <Level>
double send_up(const BlockedTables& tables, const CircuitView& circuit, float* workspace);

// After send_up: replaces each message by the log-likelihood's derivative with respect to it.
// `scratch` holds the circuit's largest node and then a square of the largest pitch.
template <Level>
void send_down(const BlockedTables& tables, const CircuitView& circuit, float* workspace,
               float* scratch);

// After send_down: adds the derivatives with respect to one node's table. Times the table, they
// are its expected counts.
template <Level>
void add_gradient(const LatentNode& node, const NodePlan& plan, const CircuitView& circuit,
                  const float* workspace, float* gradient);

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

}  // namespace treesketch
