// The general engine: belief propagation for any sizes, states and missing cells. It multiplies
// only by the blocks of a table that a row's cells allow, and rows that need the same block share
// one matrix product.
#pragma once

#include "latent/shape.hpp"
#include "table/codes.hpp"

namespace treesketch {

// Kernels read and write whole vectors, so this many numbers must follow the last table.
inline constexpr Index kOverread = 8;
inline constexpr int kBatchRows = 64;

// Which vectors a query keeps for a node, and where they start among one row's numbers. A vector
// that is not kept has the place -1.
struct NodePlaces {
  // Whether vectors over the node's states have room for every value, as a missing cell needs.
  bool wide = false;
  // Whether the sweep down visits the node.
  bool visited = false;
  // Over the node's states. After the sweep up, the likelihood of the cells below the node. On the
  // way down, the probability of each state jointly with the cells passed so far.
  Index belief = -1;
  // As `belief` after the sweep up, but for every value of the node, whatever its cell holds.
  Index any_value = -1;
  // As `belief` after the sweep up, but with the fills below the node counted as known.
  Index refilled = -1;
  // Over the parent's states: the node's message, and the product of its later siblings' messages.
  Index message = -1;
  Index later = -1;
  // Where the column's distribution starts in a row of the answer.
  Index answer = -1;
};

// Up to kBatchRows rows on their way through the tree. Arrays by column have one more entry, for
// the root's parent, which has one state and is always observed.
struct SweepBatch {
  LatentNodes tree;
  const int* position;  // of each column in tree.nodes
  const double* tables;
  const double* transposed;
  const NodePlaces* places;
  Index first;  // the number of the first row
  int count;
  Code* cells;      // cells[column * kBatchRows + row]
  Word* reached;    // for each column, the rows that ask about a cell in its subtree
  double* numbers;  // the rows' vectors for the place p lie side by side from numbers[p * count]
  double* spare;    // tree.widest + kOverread numbers for each row
};

template <Level>
void sweep_up(const SweepBatch& batch, double* log_probs);
// Each of the following continues from sweep_up.
// Writes the distribution of each column that has an `answer`: in every row if it has `any_value`,
// and otherwise where its cell is missing. A row of `out` has `width` numbers.
template <Level>
void infer_down(const SweepBatch& batch, Index width, double* out);
// Sets the missing cells of each column that has an `answer` to their modes, given the known cells
// and the fills before them.
template <Level>
void fill_down(const SweepBatch& batch);
// As fill_down, but draws the cells. `slots` holds tree.slots * kBatchRows states.
template <Level>
void draw_down(const SweepBatch& batch, std::uint64_t seed, Index* slots);

// The queries are those of LatentEngine.
class Sweeps {
 public:
  Sweeps(const LatentShape& shape, const double* tables);

  void log_prob(const Codes& codes, double* out) const;
  void posteriors(const Codes& codes, std::span<const int> columns, double* out) const;
  void leave_one_out(const Codes& codes, std::span<const int> columns, double* out) const;
  Codes complete(const Codes& codes, std::uint64_t seed) const;
  Codes fill(const Codes& codes, std::span<const int> columns) const;

 private:
  class Plan;

  // Sweeps every batch up and calls visit(batch, log_probs, worker). If there is a `changed`, it
  // gets the cells as the visits leave them.
  template <class Visit>
  void for_each_batch(const Codes& codes, const Plan& plan, Codes* changed, Visit visit) const;

  const LatentShape& shape_;
  const double* tables_;
  Buffer<double> transposed_;
};

}  // namespace treesketch
