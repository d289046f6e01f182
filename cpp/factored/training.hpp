// What the kernels of EM on factored tables see. Everything is float32.
//
// A step has three stages: sweeps over blocks of rows, counts and new factors for each node, and
// new draws of the missing cells. The sweep down keeps only a few states of each posterior, drawn
// so that the expected counts are right. That leaves one dense product a node where exact EM has
// three.
#pragma once

#include "common/dispatch.hpp"
#include "factored/shape.hpp"
#include "table/codes.hpp"

namespace treesketch {

inline constexpr Index kRowsPerBlock = 128;
// A state is always kept if its posterior is at least 1 / kKeptStates, and else by chance.
inline constexpr int kKeptStates = 8;
inline constexpr int kMostKeptStates = 2 * kKeptStates;
inline constexpr Index kUniforms = 1 << 14;
// Smoothing kernels are built for this many categories at a time.
inline constexpr Index kKernelTile = 32;
inline constexpr Index kMostOrderedCategories = 512;

// A pitch at which the rows of a large matrix do not crowd a few cache sets.
TREESKETCH_INLINE constexpr Index spread_pitch(Index count) {
  return padded(count) + (padded(count) % 128 == 0 ? 16 : 0);
}

// The floats that hold a row of this pitch as pairs of bfloat16.
TREESKETCH_INLINE constexpr Index paired_length(Index pitch) { return padded(pitch / 2); }

// A node's factors, or the counts behind them. The link and the reciprocal normaliser have one more
// row, for a parent whose value is missing; there the link is 1.
struct Factors {
  float* transition;  // parent_states x padded(states)
  float* emission;    // size x padded(states)
  float* link;        // (link_values + 1) x padded(size)
  float* reciprocal;  // (link_values + 1) x padded(states); as counts, of (x_parent, h)
};

// A strength is a prior count. A width is a kernel's radius, on the scale of the ranks.
enum Setting {
  kTransitionStrength,
  kEmissionStrength,
  kEmissionWidth,
  kLinkStrength,
  kLinkWidth,
  kSettings
};

struct Smoothing {
  float of[kSettings];
};

struct TrainingNode : FactoredNode {
  int group;  // whose hidden state it uses
  const float* margin;
  // Each category's place along the order, between 0 and 1. Null for unordered labels.
  const float* ranks;
  const float* parent_ranks;
  const int* children;
  int child_count;
  Factors factors, counts;
  float* transposed;  // the transition, as messages.hpp lays it out
  bool uses_pairs;    // of bfloat16, there
  Smoothing smoothing;
};

// A hidden variable: a node with a transition, and the nodes that share its state.
struct StateGroup {
  int node;
  int parent;  // a group, or -1
  const int* columns;
  int column_count;
  const int* children;  // groups
  int child_count;
  Index belief, message;  // where its numbers start, among those of one row
};

struct TrainingTree {
  const TrainingNode* nodes;
  int node_count;
  const StateGroup* groups;  // each before its children
  int group_count;
  Index message_size;     // of one row, in all groups
  const float* ones;      // kMaxFactoredStates of them
  const float* uniforms;  // kUniforms + kMaxFactoredStates random numbers in (0, 1)
};

// The kept states of one group in one row.
struct KeptStates {
  int count;
  std::uint16_t states[kMostKeptStates];
  float shares[kMostKeptStates];
  // For each kept state of the parent, its share over this group's message to it.
  float ratios[kMostKeptStates];
};

// Rows on their way through a step.
struct RowBlock {
  Index count;
  Code* cells;  // cells[node * kRowsPerBlock + row]
  const float* weights;
  // For each column whose value is linked to, a bit for each cell that is missing in the data.
  const Word* holes;  // holes[node * kRowsPerBlock / 64 + row / 64]; null if there are none
  float* beliefs;     // for each group and row, the likelihood of the cells below it
  KeptStates* kept;   // kept[group * kRowsPerBlock + row]
  std::uint64_t key;  // of its random numbers

  TREESKETCH_INLINE Code& cell(int node, Index row) const {
    return cells[node * kRowsPerBlock + row];
  }
  // The row of a node's link, which is the last one if the parent is missing or there is no link.
  TREESKETCH_INLINE Index link_row(const FactoredNode& node, Index row) const {
    return node.link_values == 0 ? 0 : cell(node.parent, row);
  }
  TREESKETCH_INLINE float* belief(const StateGroup& group, Index pitch, Index row) const {
    return beliefs + group.belief * kRowsPerBlock + row * pitch;
  }
};

// Returns the block's weighted log-likelihood. With `descend` it also fills in the kept states.
// `messages` has room for all groups' messages, and then for one group's beliefs.
template <Level>
double sweep_block(const TrainingTree& tree, const RowBlock& block, float* messages, bool descend);

// After sweep_block: one Gibbs step on the block's holes. `path` has room for a state a group.
template <Level>
void redraw_holes(const TrainingTree& tree, const RowBlock& block, int* path);

// Floats of scratch space for the functions below.
TREESKETCH_INLINE Index scratch_size(const FactoredNode& node) {
  const Index values = padded(greater(node.size, node.link_values + 1));
  const Index table =
      greater(values * padded(node.states), node.link_values > 0 ? values * padded(node.size) : 0);
  return padded(node.parent_states) * padded(node.states) + 10 * table +
         2 * lesser(values, kMostOrderedCategories) * (values + kKernelTile);
}

// Makes `transposed` agree with the node's transition.
template <Level>
void prepare_messages(const TrainingNode& node, float* scratch);

// Multiplies the node's counts by `decay`, adds those of the blocks, and makes new factors.
template <Level>
void update_node(const TrainingTree& tree, int node, const RowBlock* blocks, Index block_count,
                 float decay, float* scratch);

// For each setting, what the blocks' log-likelihood gains if it alone takes its `proposed` value.
template <Level>
void try_smoothing(const TrainingTree& tree, int node, const RowBlock* blocks, Index block_count,
                   const Smoothing& proposed, float* scratch, double* gains);

}  // namespace treesketch
