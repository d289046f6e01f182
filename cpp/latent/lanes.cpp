#include "latent/lanes.hpp"

#include "common/parallel.hpp"

namespace treesketch {
namespace {

constexpr Index kMostEntriesPerNode = 512;
constexpr Index kFewestRows = 16;

}  // namespace

bool Lanes::suits(const LatentShape& shape, Index rows) {
  return rows >= kFewestRows && shape.entries <= kMostEntriesPerNode * shape.tree.size();
}

template <class Visit>
void Lanes::for_each_batch(const Codes& codes, bool with_beliefs, Visit visit) const {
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

void Lanes::log_prob(const Codes& codes, double* out) const {
  for_each_batch(codes, false,
                 [&](const LaneBatch& batch, int) { TREESKETCH_KERNEL(score_lanes)(batch, out); });
}

void Lanes::posteriors(const Codes& codes, std::span<const int> columns, double* out) const {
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

Codes Lanes::complete(const Codes& codes, std::uint64_t seed) const {
  Codes completed(codes.sizes(), codes.rows());
  std::vector<Buffer<Code>> cells(thread_count());
  for_each_batch(codes, true, [&](const LaneBatch& batch, int worker) {
    const auto draw = TREESKETCH_KERNEL(draw_lanes);
    draw(batch, seed, cells[worker].reserve(Index{64} * codes.columns()), completed.view());
  });
  return completed;
}

}  // namespace treesketch
