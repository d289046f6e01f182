// Exact belief propagation on factored tables, in float64, for a batch of rows.
//
// A belief or message is one vector over hidden states for each row. Where a missing cell is read
// by a link, it is one such vector for each value of that cell. Where nothing below is observed, it
// is constant and is not stored.
#pragma once

#include "common/dispatch.hpp"
#include "factored/shape.hpp"
#include "table/codes.hpp"

namespace treesketch {

inline constexpr int kBatchRows = 64;

struct QueryNode : FactoredNode {
  const double* transition;  // parent_states x padded(states)
  const double* transposed;  // states x padded(parent_states)
  const double* emission;    // size x padded(states)
  const double* emitted;     // its transpose, states x padded(size)
  // One row for each value of the parent, or a single one without a link.
  const double* link;        // x padded(size); it holds any weights on the node's values
  const double* reciprocal;  // x padded(states): one over the normaliser
  bool is_weighted;
  const int* children;
  int child_count;
  // A sweep that keeps nothing needs a node's vectors only while its lighter children are visited,
  // so a few slots serve the whole tree.
  int slot;
};

// The vectors of each row of a batch, one after another.
struct RowVectors {
  TREESKETCH_INLINE int count(int row) const { return starts[row + 1] - starts[row]; }
  TREESKETCH_INLINE double* at(int row, Index value = 0) const {
    return data.data() + (starts[row] + value) * pitch;
  }
  // The vector for one value of the cell, or null if it is constant.
  TREESKETCH_INLINE const double* given(int row, Index value) const {
    return count(row) == 0 ? nullptr : at(row, count(row) == 1 ? 0 : value);
  }

  Buffer<double> data;
  Index pitch = 0;
  int starts[kBatchRows + 1] = {};
};

struct NodeVectors {
  RowVectors belief;     // the likelihood of the cells below the node
  RowVectors summed;     // of those and its own cell, given its state and its parent's value
  RowVectors message;    // the same given its parent's state, if that is another
  RowVectors posterior;  // of its state, and of its value if that is missing
};

struct QueryBatch {
  const QueryNode* nodes;
  const int* order;  // each node before its children, and the heaviest child last
  int node_count;
  int count;    // of rows
  Code* cells;  // cells[node * kBatchRows + row]
  // One for each node, or for each slot where only the probability is wanted.
  NodeVectors* vectors;
  NodeVectors* spare;  // three
  double* log_probs;
};

// Fills in `log_probs`. With `keep`, the vectors stay for one of the functions below.
template <Level>
void ascend_factored(const QueryBatch& batch, bool keep);

struct AskedNodes {
  // Where each node's distribution starts in a row of the result; negative if it is not asked for.
  const Index* places;
  const std::uint8_t* is_visited;  // the nodes asked for, and their ancestors
  Index width;
};

// Each asked node's distribution given the row's cells, or given those of the other nodes.
template <Level>
void infer_factored(const QueryBatch& batch, const AskedNodes& asked, bool leaves_one_out,
                    double* out);

// Gives the asked nodes' missing cells their modes, each given the cells known or filled before it.
template <Level>
void fill_factored(const QueryBatch& batch, const AskedNodes& asked);

// Draws the missing cells of `count` rows, which are rows `first` on of the whole table. If the
// batch has a single row, they all have its evidence. `states` is as large as `cells`.
template <Level>
void draw_factored(const QueryBatch& batch, std::uint64_t seed, Index first, int count, Code* cells,
                   Code* states);

}  // namespace treesketch
