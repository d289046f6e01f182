// The kernel that walks a network depth first, a vector of rows at a time.
#pragma once

#include "table/codes.hpp"

namespace treesketch {

// Tables that are looked up by category may be read this many entries past their end.
inline constexpr int kLookupSlack = 64;

// One end of an edge, as an axis of a core.
struct Bond {
  int rank;
  Index message;  // where the message that arrives along it is kept
};

struct SweepNode {
  int column, parent, size;
  int degree;         // counting the root's bond of rank 1 to nothing
  const Bond* bonds;  // in the order of the core's axes
  int up_axis;        // which of them leads to the parent
  int axis_at_parent;
  Index up, down;  // where the edge's two messages are kept
  Index belief;    // where the guard's message about this column is kept
  // [bonds..., value], with one more value for the sum of the others.
  const double* core;
  // [value, parent's bond], with all below summed out.
  const double* summed_by_value;
  // t(value | parent's value) as [value, parent's value], or null without a guard.
  const double* guard;
};

// Entering a node fixes its value. Leaving it sends its subtree's message to the parent.
struct SweepStep {
  int column;
  bool leaves;
};

struct SweepPlan {
  const SweepNode* nodes;  // by column
  const int* order;
  int columns;
  const SweepStep* steps;
  Index step_count;
  const double* summed;  // each message up when nothing is observed, placed as the kept ones are
  Index messages, beliefs, widest;  // the room needed, in vectors of rows
};

enum class Question { evaluate, score, draw, posteriors };

struct SweepTask {
  Question question;
  CodesView codes = {};
  // Whether observed cells are contracted in before the walk; if not, all ahead is summed out.
  bool looks_ahead = false;
  double floor = 0;
  // posteriors: whether each column is given only the row's other cells.
  bool ignores_own_cell = false;
  // evaluate: (sign, log) a row. score: a row's log-probability, then the number of
  // cells where the floor acted. posteriors: `width` numbers a row.
  double* out = nullptr;
  Index width = 0;
  // posteriors: each column's place in a row of `out`, or -1. draw: if not null, holes get their
  // modes, and later columns are not conditioned on those of the columns at -1.
  const Index* offsets = nullptr;
  CodesView drawn = {};
  std::uint64_t seed = 0;
};

// Rows [first, last), where `first` is a multiple of 64.
template <Level>
void sweep(const SweepPlan& plan, const SweepTask& task, Index first, Index last,
           Buffer<double>& scratch);

}  // namespace treesketch
