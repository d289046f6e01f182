#include "common/random.hpp"
#include "latent/sweeps.hpp"
#include "simd/products.hpp"

namespace treesketch {
namespace {

constexpr Index kTeamsFrom = 256;  // entries in a block of a table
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

  TREESKETCH_INLINE Code cell(int row) const { return cells_[row]; }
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

// Calls visit<Rows>(rows) for teams of rows that have the same cells in both columns, and so can
// share each load of a large table.
template <class Visit>
TREESKETCH_INLINE void for_each_team(const LatentNode& node, const Column& own,
                                     const Column& parent, int count, Visit visit) {
  if (Index{node.states} * node.parent_states < kTeamsFrom) {
    for (int row = 0; row < count; ++row) visit.template operator()<1>(&row);
    return;
  }
  for (Word left = ~Word{0} >> (64 - count); left != 0;) {
    const int leader = __builtin_ctzll(left);
    int alike[65] = {}, found = 0;
    for (int row = leader; row < count; ++row) {
      alike[found] = row;
      found += ((own.cell(row) ^ own.cell(leader)) | (parent.cell(row) ^ parent.cell(leader))) == 0;
    }
    for (int i = 0; i < found; ++i) left ^= Word{1} << alike[i];
    int i = 0;
    for (; i + kTeam <= found; i += kTeam) visit.template operator()<kTeam>(alike + i);
    for (; i < found; ++i) visit.template operator()<1>(alike + i);
  }
}

// out[r] = in[r] * matrix[rows, columns], written in whole vectors.
template <int Rows>
TREESKETCH_INLINE void multiply(double* const* in, const double* matrix, Index stride, Allowed rows,
                                Allowed columns, double* const* out) {
  simd::multiply<false>(
      Rows, rows.count, columns.count, [=](Index r) { return in[r]; },
      simd::Strided(matrix + rows.first * stride + columns.first, stride),
      [=](Index r) { return out[r]; });
}

// Room for a team's messages, and for one more vector for each.
struct Spare {
  explicit Spare(const SweepBatch& batch) {
    for (int r = 0; r < kTeam; ++r) {
      messages[r] = batch.spare + r * (batch.tree.widest + kOverread);
      priors[r] = batch.spare + (kTeam + r) * (batch.tree.widest + kOverread);
    }
  }

  double* messages[kTeam];
  double* priors[kTeam];
};

template <int Rows>
TREESKETCH_INLINE void form_messages(const SweepBatch& batch, const LatentNode& node,
                                     const Column& own, const Column& parent, const int* rows,
                                     double* const* messages) {
  double* beliefs[Rows];
  for (int r = 0; r < Rows; ++r) beliefs[r] = own[rows[r]].belief;
  multiply<Rows>(beliefs, batch.transposed + node.table, node.height(), own[*rows], parent[*rows],
                 messages);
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
  while (largest > 0 && largest <= kTiny) {
    largest /= kTiny;
    taken += kLogTiny;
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
  const Spare spare(batch);
  for (int i = batch.tree.count - 1; i >= 0; --i) {
    const LatentNode node = batch.tree.nodes[i];
    const Column own = own_column(batch, node), parent = parent_column(batch, node, totals);
    for_each_team(node, own, parent, rows, [&]<int Rows>(const int* team) {
      form_messages<Rows>(batch, node, own, parent, team, spare.messages);
      for (int r = 0; r < Rows; ++r) {
        const Allowed above = parent[team[r]];
        if (!absorb(above, spare.messages[r])) log_probs[team[r]] += rescale(above);
      }
    });
  }
  for (int row = 0; row < rows; ++row) log_probs[row] += __builtin_log(totals[row]);
}

template <>
void sweep_down<simd::kLevel>(const SweepBatch& batch, const std::uint8_t* wanted,
                              const double* log_probs) {
  double possible[64] = {};
  for (int row = 0; row < batch.count; ++row) possible[row] = log_probs[row] > -__builtin_inf();
  const Spare spare(batch);
  for (int i = 0; i < batch.tree.count; ++i) {
    const LatentNode node = batch.tree.nodes[i];
    if (wanted[node.column] == 0) continue;
    const Column own = own_column(batch, node), parent = parent_column(batch, node, possible);
    for_each_team(node, own, parent, batch.count, [&]<int Rows>(const int* team) {
      const Allowed below = own[*team], above = parent[*team];
      if (below.count == 1) {
        for (int r = 0; r < Rows; ++r) *own[team[r]].belief = possible[team[r]];
        return;
      }
      // The parent's posterior, with this node's own message divided out.
      form_messages<Rows>(batch, node, own, parent, team, spare.messages);
      for (int r = 0; r < Rows; ++r) {
        const double* posterior = parent[team[r]].belief;
        double* __restrict ratio = spare.messages[r];
        for (Index s = 0; s < above.count; ++s) {
          ratio[s] = posterior[s] / simd::max(ratio[s], __DBL_MIN__);
        }
      }
      multiply<Rows>(spare.messages, batch.tables + node.table, node.width(), above, below,
                     spare.priors);
      for (int r = 0; r < Rows; ++r) absorb(own[team[r]], spare.priors[r]);
    });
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
        const double* distribution = batch.tables + node.table + above * node.width() + below.first;
        double total = 0;
        for (Index s = 0; s < below.count; ++s)
          cumulative[s] = total += distribution[s] * below.belief[s];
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
