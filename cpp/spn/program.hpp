// A network compiled into steps, and the kernels that run them on a batch of 64 rows.
//
// Rows lie along vector lanes, so every quantity is 64 doubles, or one word with a bit per row.
// Categorical leaves get no step of their own: each is folded into the products that use it.
// Steps that provably cannot underflow work on plain probabilities, and only the rest on logs.
//
// The downward pass needs each child's share of each sum. Those of a large network do not fit in
// the cache, so the steps are cut into segments, and a segment is run upwards again, keeping its
// shares, just before it is run downwards.
#pragma once

#include "table/codes.hpp"

namespace treesketch::spn {

inline constexpr int kBatchRows = 64;
// Columns with more categories than this are looked up by code rather than matched by mask.
inline constexpr int kMaxMaskedSize = 12;

struct Range {
  int begin = 0;
  int end = 0;

  TREESKETCH_INLINE int size() const { return end - begin; }
};

// A factor of the rows in a mask, on its step's scale.
struct Term {
  double factor;
  int mask;
  int parameter;  // where the rows' statistics go
};

// A categorical leaf within a product.
struct Factor {
  int column;
  int size;
  int first_parameter;
};

// A categorical leaf, and where to find the flow of the product that holds it.
struct Source {
  int flow_slot;
  int first_parameter;
};

// The leaves that one column has in one segment.
struct LeafRun {
  int column;
  int size;
  Range sources;
};

struct Segment {
  Range steps;
  Range leaf_runs;
};

// How a step reads its children and writes its value.
enum class Scale : std::uint8_t { linear, linear_to_log, log };

// A masked leaf's probability is that of its likeliest category, which a complete row gets as part
// of `constant`, times a correction for each other category.
struct Step {
  enum class Kind : std::uint8_t { sum, product, gaussian } kind;
  Scale scale;
  int node;
  int slot;       // in Batch::values; it is used again once the step's parents have read it
  int flow_slot;  // in Batch::flows
  int first_parameter;
  int first_share;    // of a sum, in Batch::flows
  Range links;        // child steps, or a Gaussian's real columns
  Range factors;      // the masked ones, then those that are looked up
  Range likeliest;    // one term per masked factor, on the rows that observe it
  Range corrections;  // terms
  Index whitener;     // the inverse of a Gaussian's Cholesky factor
  double constant;
};

struct Program {
  const Step* steps;  // Gaussians, then children before parents; last the root, as a log
  int step_count;
  int gaussian_count;
  const int* links;
  const int* link_slots;       // beside `links`
  const int* link_flow_slots;  // beside `links`
  const double* weights;       // beside `links`, on the sum's scale
  const Term* terms;
  const Factor* factors;
  const LeafRun* leaf_runs;
  const Source* sources;
  const double* parameters;
  const double* log_parameters;  // of the looked-up factors of log steps
  const double* whiteners;
  const int* first_category;             // per column of the codes, counting through all columns
  const std::uint8_t* first_is_implied;  // per column: its first posterior is 1 minus the others
};

struct Batch {
  int rows;
  bool any_missing;
  Word* masks;    // per column of the codes its observed rows, then the rows of each category
  Code* codes;    // per column of the codes
  double* reals;  // per real column, with zero for a missing cell
  Word* missing_reals;
  double* values;  // per slot
  // A step's flow is the chance, given the row, that the row passed through it. The first slots
  // hold the shares of one segment's sums, until the children's flows are written over them. Null
  // if there is no downward pass.
  double* flows;
  Word* reached;  // per step: the rows whose flow counts
};

// Fills in the codes of the joint variables, which follow the table's own columns. Joint variable i
// is made of parts[starts[i]] up to parts[starts[i + 1]].
template <Level>
void join_codes(const Index* starts, const int* parts, Index count, const CodesView& table,
                const Batch& batch);

// Fills in the values of the Gaussian steps, with zero for a row that misses any coordinate.
template <Level>
void evaluate_gaussians(const Program& program, const Batch& batch);

// Fills in the values of some sums and products.
template <Level>
void ascend(const Program& program, const Batch& batch, Range steps, bool keep_shares);

// The next two pass on the flows of one segment. In the end only Gaussians still have theirs.

// Adds each step's flow, split by category or child, to `statistics`, which is laid out like the
// parameters, and the flow of complete rows to `masses`, by step. Gaussians add their moments
// about the current mean. A likeliest category receives the flow of every observed row, and only
// from batches that have missing cells: CompiledSpn::statistics settles both.
template <Level>
void add_statistics(const Program& program, const Batch& batch, Range steps, double* statistics,
                    double* masses);

// Which leaves' distributions are mixed, and by what weights.
enum class Mixed : std::uint8_t {
  none,
  holes,     // those of columns with missing cells, by their flows
  left_out,  // all, by their flows divided by their values
};

// Adds weight times probability to distributions[category][row]. The program and batch are copies,
// which no store can alias, so that their pointers stay in registers.
template <Level>
void add_leaf_distributions(Program program, Batch batch, Segment segment, Mixed mixed,
                            double* distributions);

}  // namespace treesketch::spn
