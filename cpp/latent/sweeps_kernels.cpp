#include "common/random.hpp"
#include "common/simd.hpp"
#include "latent/sweeps.hpp"

namespace treesketch {
namespace {

using simd::Doubles;

constexpr int kLanes = simd::kLanes<double>;
constexpr double kTiny = 0x1p-100;
constexpr double kLogTiny = -69.3147180559945309417;

// The states that a row's cell allows, and their beliefs.
struct Allowed {
  Index first;
  Index count;
  double* belief;
};

// One column's part of a batch.
class Column {
 public:
  Column(const SweepBatch& batch, int column, int size, int states)
      : cells_(batch.cells + Index{column} * 64),
        beliefs_(batch.beliefs + batch.starts[column] * batch.count),
        stride_(batch.starts[column + 1] - batch.starts[column]),
        size_(size),
        states_(states) {}
  // The root's parent: one state, always observed, whose beliefs are `totals`.
  explicit Column(double* totals) : cells_(kZeros), beliefs_(totals) {}

  TREESKETCH_INLINE Allowed operator[](int row) const {
    const Index cell = cells_[row];
    const bool missing = cell == size_;
    return {missing ? 0 : cell * states_, missing ? size_ * states_ : states_,
            beliefs_ + row * stride_};
  }

 private:
  static constexpr Code kZeros[64] = {};

  const Code* cells_;
  double* beliefs_;
  Index stride_ = 1;
  Index size_ = 1;
  Index states_ = 1;
};

Column own_column(const SweepBatch& batch, const LatentNode& node) {
  return {batch, node.column, node.size, node.states};
}

Column parent_column(const SweepBatch& batch, const LatentNode& node, double* totals) {
  if (node.parent < 0) return Column(totals);
  return {batch, node.parent, node.parent_size, node.parent_states};
}

template <int Vectors>
TREESKETCH_INLINE void combine(const double* weights, Index count, const double* rows, Index stride,
                               double* out) {
  Doubles sums[Vectors] = {};
  for (Index i = 0; i < count; ++i) {
    for (int v = 0; v < Vectors; ++v) {
      sums[v] += weights[i] * simd::load(rows + i * stride + v * kLanes);
    }
  }
  for (int v = 0; v < Vectors; ++v) simd::store(out + v * kLanes, sums[v]);
}

// out = weights * matrix[rows, columns], written in whole vectors.
TREESKETCH_INLINE void multiply(const double* weights, const double* matrix, Index stride,
                                Allowed rows, Allowed columns, double* out) {
  const double* corner = matrix + rows.first * stride + columns.first;
  Index j = 0;
  for (; j + 3 * kLanes < columns.count; j += 4 * kLanes) {
    combine<4>(weights, rows.count, corner + j, stride, out + j);
  }
  for (; j + kLanes < columns.count; j += 2 * kLanes) {
    combine<2>(weights, rows.count, corner + j, stride, out + j);
  }
  if (j < columns.count) combine<1>(weights, rows.count, corner + j, stride, out + j);
}

// Multiplies a message into a belief, and returns whether any entry is still above kTiny.
TREESKETCH_INLINE bool absorb(Allowed target, const double* __restrict message) {
  Index large = 0;
  for (Index i = 0; i < target.count; ++i) {
    target.belief[i] *= message[i];
    large += target.belief[i] > kTiny;
  }
  return large > 0;
}

// Returns the logarithm of the factor that was taken out.
double rescale(Allowed target) {
  double largest = 0;
  for (Index i = 0; i < target.count; ++i) largest = simd::max(largest, target.belief[i]);
  double taken = 0;
  for (; largest > 0 && largest <= kTiny; largest /= kTiny, taken += kLogTiny) {
    for (Index i = 0; i < target.count; ++i) target.belief[i] /= kTiny;
  }
  return taken;
}

}  // namespace

template <>
void sweep_up<simd::kLevel>(const SweepBatch& batch, double* log_probs) {
  const int rows = batch.count;
  double totals[64];
  for (int row = 0; row < rows; ++row) totals[row] = 1, log_probs[row] = 0;
  const Index beliefs = batch.starts[batch.tree.count] * rows;
  for (Index i = 0; i < beliefs; ++i) batch.beliefs[i] = 1;
  double* message = batch.spare;
  for (int i = batch.tree.count - 1; i >= 0; --i) {
    const LatentNode node = batch.tree.nodes[i];
    const Column own = own_column(batch, node), parent = parent_column(batch, node, totals);
    const double* transposed = batch.transposed + node.table;
    for (int row = 0; row < rows; ++row) {
      const Allowed below = own[row], above = parent[row];
      bool large;
      if (below.count * above.count == 1) {
        *above.belief *= *below.belief * transposed[below.first * node.height() + above.first];
        large = *above.belief > kTiny;
      } else {
        multiply(below.belief, transposed, node.height(), below, above, message);
        large = absorb(above, message);
      }
      if (!large) log_probs[row] += rescale(above);
    }
  }
  for (int row = 0; row < rows; ++row) log_probs[row] += __builtin_log(totals[row]);
}

template <>
void sweep_down<simd::kLevel>(const SweepBatch& batch, const std::uint8_t* wanted,
                              const double* log_probs) {
  double possible[64];
  for (int row = 0; row < batch.count; ++row) possible[row] = log_probs[row] > -__builtin_inf();
  double* __restrict ratio = batch.spare;
  double* __restrict prior = batch.spare + batch.tree.widest + kOverread;
  for (int i = 0; i < batch.tree.count; ++i) {
    const LatentNode node = batch.tree.nodes[i];
    if (wanted[node.column] == 0) continue;
    const Column own = own_column(batch, node), parent = parent_column(batch, node, possible);
    for (int row = 0; row < batch.count; ++row) {
      const Allowed below = own[row], above = parent[row];
      if (below.count == 1) {
        *below.belief = possible[row];
        continue;
      }
      // The parent's posterior, with this node's own message divided out.
      multiply(below.belief, batch.transposed + node.table, node.height(), below, above, ratio);
      for (Index s = 0; s < above.count; ++s) {
        ratio[s] = above.belief[s] / simd::max(ratio[s], __DBL_MIN__);
      }
      multiply(ratio, batch.tables + node.table, node.width(), above, below, prior);
      for (Index s = 0; s < below.count; ++s) below.belief[s] *= prior[s];
    }
  }
}

template <>
void draw_down<simd::kLevel>(const SweepBatch& batch, std::uint64_t seed, Index* slots) {
  double* cumulative = batch.spare;
  for (int row = 0; row < batch.count; ++row) slots[row] = 0;  // the state of the root's parent
  for (int i = 0; i < batch.tree.count; ++i) {
    const LatentNode node = batch.tree.nodes[i];
    const Column own = own_column(batch, node);
    const std::uint64_t key = random_bits<Word>(seed, node.column);
    for (int row = 0; row < batch.count; ++row) {
      const Allowed below = own[row];
      Index state = below.first;
      if (below.count > 1) {
        const Index above = slots[node.parent_slot() * 64 + row];
        const double* law = batch.tables + node.table + above * node.width() + below.first;
        double total = 0;
        for (Index s = 0; s < below.count; ++s) cumulative[s] = total += law[s] * below.belief[s];
        const double target = total * random_unit(key, batch.first + row);
        for (Index s = 0; s + 1 < below.count; ++s) state += cumulative[s] <= target;
      }
      slots[node.slot * 64 + row] = state;
      batch.cells[node.column * 64 + row] =
          static_cast<Code>(static_cast<int>(state) / node.states);
    }
  }
}

}  // namespace treesketch
