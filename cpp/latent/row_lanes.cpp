#include "latent/row_lanes.hpp"

#include "common/parallel.hpp"

namespace treesketch {
namespace {

// Beyond this, multiplying by whole tables costs more than the general engine's branches.
constexpr Index kMostEntriesPerNode = 512;
// Fewer rows would leave most lanes empty.
constexpr Index kFewestRows = 16;

}  // namespace

bool RowLanes::suits(const LatentShape& shape, const Codes& codes) {
  return codes.rows() >= kFewestRows && shape.entries <= kMostEntriesPerNode * shape.tree.size();
}

bool RowLanes::suits_fill(const LatentShape& shape, const Codes& codes,
                          std::span<const int> columns) {
  int uncovered = 0;
  for (int column = 0; column < codes.columns(); ++column) uncovered += codes.has_missing(column);
  for (const int column : columns) uncovered -= codes.has_missing(column);
  return uncovered == 0 && !shape.has_hidden_states && suits(shape, codes);
}

template <class Visit>
void RowLanes::for_each_batch(const Codes& codes, bool with_beliefs, Visit visit) const {
  const Index slots = 64 * (shape_.slots + 1) * shape_.widest;
  const Index beliefs = with_beliefs ? 64 * shape_.states : 0;
  std::vector<Buffer<double>> scratch(thread_count());
  const double work = 0.25 * shape_.entries * codes.rows();
  parallel_for(ceil_div(codes.rows(), 64), work, [&](Index word, int worker) {
    double* numbers = scratch[worker].reserve(slots + beliefs);
    visit(LaneBatch{shape_.view(), tables_, codes.view(), word, numbers,
                    with_beliefs ? numbers + slots : nullptr},
          worker);
  });
}

void RowLanes::log_prob(const Codes& codes, double* out) const {
  for_each_batch(codes, false,
                 [&](const LaneBatch& batch, int) { TREESKETCH_KERNEL(score_lanes)(batch, out); });
}

void RowLanes::posteriors(const Codes& codes, std::span<const int> columns, double* out) const {
  std::vector<Index> places(codes.columns(), -1);
  Index width = 0;
  for (const int column : columns) {
    places[column] = width;
    width += shape_.sizes[column];
  }
  for_each_batch(codes, true, [&](const LaneBatch& batch, int) {
    TREESKETCH_KERNEL(infer_lanes)(batch, places.data(), width, out);
  });
}

template <class Write>
Codes RowLanes::rewritten(const Codes& codes, Write write) const {
  Codes result(codes.sizes(), codes.rows());
  std::vector<Buffer<Code>> cells(thread_count());
  for_each_batch(codes, true, [&](const LaneBatch& batch, int worker) {
    write(batch, cells[worker].reserve(Index{64} * codes.columns()), result.view());
  });
  return result;
}

Codes RowLanes::complete(const Codes& codes, std::uint64_t seed) const {
  return rewritten(codes, [&](const LaneBatch& batch, Code* cells, const CodesView& out) {
    TREESKETCH_KERNEL(draw_lanes)(batch, seed, cells, out);
  });
}

Codes RowLanes::fill(const Codes& codes) const {
  return rewritten(codes, TREESKETCH_KERNEL(fill_lanes));
}

}  // namespace treesketch
