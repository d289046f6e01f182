#include "common/random.hpp"
#include "latent/beliefs.hpp"
#include "latent/sweeps.hpp"
#include "simd/products.hpp"

namespace treesketch {
namespace {

// Below this many entries in a block of a table, finding the rows that share it costs more than it
// saves.
constexpr Index kSharedFrom = 256;

// The states [first, first + count) that a row's cell allows, and one number for each.
struct Allowed {
  Index first;
  Index count;
  double* numbers;
};

// One vector for each row of a batch, over the states of one node that the row's cell allows.
struct Vectors {
  TREESKETCH_INLINE Allowed operator[](int row) const {
    const Index cell = cells[row];
    const bool missing = cell == size;
    const Index first = missing ? 0 : cell * states;
    return {first, missing ? size * states : states, data + row * stride + (wide ? first : 0)};
  }

  // The same memory, which must be wide, read as if every cell were missing.
  TREESKETCH_INLINE Vectors for_any_value() const {
    static constexpr Code kZeros[kBatchRows] = {};
    return {kZeros, 1, size * states, data, stride, true};
  }

  const Code* cells;
  Index size, states;
  double* data;
  Index stride;
  bool wide;
};

// A node, or its parent, in a batch.
class Variable {
 public:
  TREESKETCH_INLINE static Variable of(const SweepBatch& batch, const LatentNode& node) {
    return {batch, node.column, node.size, node.states};
  }
  TREESKETCH_INLINE static Variable above(const SweepBatch& batch, const LatentNode& node) {
    const int column = node.parent < 0 ? batch.tree.count : node.parent;
    return {batch, column, node.parent_size, node.parent_states};
  }

  TREESKETCH_INLINE Vectors at(Index place) const { return at(place, places.wide); }
  TREESKETCH_INLINE Vectors belief() const { return at(places.belief); }
  TREESKETCH_INLINE Vectors any_value() const { return at(places.any_value, true).for_any_value(); }
  // Scratch space, which products may overrun by a vector.
  TREESKETCH_INLINE Vectors spare() const {
    return {cells, size_, states_, batch_.spare, batch_.tree.widest + kOverread, true};
  }

  const NodePlaces places;
  Code* const cells;
  const Word reached;

 private:
  TREESKETCH_INLINE Variable(const SweepBatch& batch, Index column, Index size, Index states)
      : places(batch.places[column]),
        cells(batch.cells + column * kBatchRows),
        reached(batch.reached[column]),
        batch_(batch),
        size_(size),
        states_(states) {}

  TREESKETCH_INLINE Vectors at(Index place, bool wide) const {
    const Index stride = wide ? size_ * states_ : states_;
    return {cells, size_, states_, batch_.numbers + place * batch_.count, stride, wide};
  }

  const SweepBatch& batch_;
  Index size_, states_;
};

TREESKETCH_INLINE Word all_rows(const SweepBatch& batch) {
  return ~Word{0} >> (kBatchRows - batch.count);
}

TREESKETCH_INLINE Word rows_holding(const Code* cells, int count, Index code) {
  Word rows = 0;
  for (int row = 0; row < count; ++row) rows |= Word{cells[row] == code} << row;
  return rows;
}

// The part of a matrix that leads from some of `in`'s states to some of `out`'s.
TREESKETCH_INLINE auto block_of(const double* matrix, Allowed from, Allowed to,
                                const Vectors& out) {
  const Index stride = out.size * out.states;
  return simd::Strided(matrix + from.first * stride + to.first, stride);
}

// Does the work of `multiply`, with one matrix product for all rows that have the same two cells.
void multiply_in_groups(Word rows, const Vectors in, const double* matrix, const Vectors out,
                        Lookahead ahead) {
  const int count = kBatchRows - __builtin_clzll(rows | 1);
  while (rows != 0) {
    const int leader = __builtin_ctzll(rows);
    Word alike = rows & rows_holding(in.cells, count, in.cells[leader]) &
                 rows_holding(out.cells, count, out.cells[leader]);
    rows ^= alike;
    const Allowed from = in[leader], to = out[leader];
    const double* sources[kBatchRows];
    double* targets[kBatchRows];
    Index found = 0;
    for (; alike != 0; alike &= alike - 1, ++found) {
      const Index past_leader = __builtin_ctzll(alike) - leader;
      sources[found] = from.numbers + past_leader * in.stride;
      targets[found] = to.numbers + past_leader * out.stride;
    }
    simd::multiply<false>(
        found, from.count, to.count, [&](Index i) { return sources[i]; },
        block_of(matrix, from, to, out), [&](Index i) { return targets[i]; }, ahead);
  }
}

// For each of `rows`, out[row] = in[row] * matrix in the allowed states. The matrix is the node's
// among `tables`, and has a row for each state of `in`. The node at `next` is fetched meanwhile.
TREESKETCH_INLINE void multiply(const SweepBatch& batch, Word rows, const Vectors& in,
                                const Vectors& out, const double* tables, const LatentNode& node,
                                int next) {
  const double* matrix = tables + node.table;
  if (in.states * out.states >= kSharedFrom) {
    Lookahead ahead;
    if (next >= 0 && next < batch.tree.count) {
      const LatentNode& upcoming = batch.tree.nodes[next];
      const double* table = tables + upcoming.table;
      ahead.add(table, table + upcoming.height() * upcoming.width());
    }
    return multiply_in_groups(rows, in, matrix, out, ahead);
  }
  for (; rows != 0; rows &= rows - 1) {
    const Allowed from = in[__builtin_ctzll(rows)], to = out[__builtin_ctzll(rows)];
    simd::multiply<false>(1, from.count, to.count, simd::Strided(from.numbers, 0),
                          block_of(matrix, from, to, out), simd::Strided(to.numbers, 0));
  }
}

void absorb_each(Word rows, const Vectors target, const Vectors factors, bool is_first = false) {
  for (; rows != 0; rows &= rows - 1) {
    const Allowed own = target[__builtin_ctzll(rows)];
    absorb(own.numbers, factors[__builtin_ctzll(rows)].numbers, own.count, is_first);
  }
}

void copy_each(Word rows, const Vectors target, const Vectors source) {
  absorb_each(rows, target, source, true);
}

void set_to_ones(int count, const Vectors target) {
  for (Index i = 0; i < count * target.stride; ++i) target.data[i] = 1;
}

// The rows that want the node's own distribution, or its cell filled.
TREESKETCH_INLINE Word rows_asking(const SweepBatch& batch, const LatentNode& node) {
  const Variable own = Variable::of(batch, node);
  if (own.places.any_value >= 0) return all_rows(batch);
  return own.places.answer >= 0 ? rows_holding(own.cells, batch.count, node.size) : 0;
}

void find_reached_rows(const SweepBatch& batch) {
  for (int column = 0; column <= batch.tree.count; ++column) batch.reached[column] = 0;
  for (int i = batch.tree.count - 1; i >= 0; --i) {
    const LatentNode& node = batch.tree.nodes[i];
    if (!batch.places[node.column].visited) continue;
    batch.reached[node.column] |= rows_asking(batch, node);
    if (node.parent >= 0) batch.reached[node.parent] |= batch.reached[node.column];
  }
}

// Sends the node's message to its parent, and keeps what the sweep down will need.
void send_up(const SweepBatch& batch, int position, double* log_probs) {
  const LatentNode& node = batch.tree.nodes[position];
  const Variable own = Variable::of(batch, node), parent = Variable::above(batch, node);
  const int count = batch.count;
  if (node.is_leaf) {
    set_to_ones(count, own.belief());
    if (own.places.any_value >= 0) set_to_ones(count, own.any_value());
  }
  const bool any_value = parent.places.any_value >= 0;
  const Vectors message = parent.spare(), belief = parent.belief();
  multiply(batch, all_rows(batch), own.belief(), any_value ? message.for_any_value() : message,
           batch.transposed, node, position - 1);
  if (any_value)
    absorb_each(all_rows(batch), parent.any_value(), message.for_any_value(), node.is_last_child);
  if (own.places.later >= 0) copy_each(own.reached, parent.at(own.places.later), belief);
  if (own.places.message >= 0) copy_each(parent.reached, parent.at(own.places.message), message);
  for (int row = 0; row < count; ++row) {
    const Allowed above = belief[row];
    log_probs[row] += absorb(above.numbers, message[row].numbers, above.count, node.is_last_child);
  }
}

// Leaves in the node's spare vectors the probability of each of its states, jointly with all cells
// outside its subtree.
void send_down(const SweepBatch& batch, int position) {
  const LatentNode& node = batch.tree.nodes[position];
  const Variable own = Variable::of(batch, node), parent = Variable::above(batch, node);
  const bool any_value = own.places.any_value >= 0;
  Vectors outside = parent.belief();
  if (node.parent < 0) {
    set_to_ones(batch.count, outside);
  } else if (!node.is_last_child) {
    outside = parent.at(own.places.later);
    absorb_each(own.reached, outside, parent.belief());
  }
  multiply(batch, own.reached, outside, any_value ? own.spare().for_any_value() : own.spare(),
           batch.tables, node, position + 1);
}

// The node's distribution, from what is outside its subtree and what is below it.
void write_distribution(const LatentNode& node, const double* outside, const double* below,
                        double* distribution) {
  double total = 0;
  for (Index value = 0, state = 0; value < node.size; ++value, state += node.states) {
    total += distribution[value] = dot(outside + state, below + state, node.states);
  }
  for (int value = 0; total > 0 && value < node.size; ++value) distribution[value] /= total;
}

// The mode of the distribution that write_distribution gives.
Code best_value(const LatentNode& node, const double* outside, const double* below) {
  Index best = 0;
  double largest = 0;
  for (Index value = 0, state = 0; value < node.size; ++value, state += node.states) {
    const double probability = dot(outside + state, below + state, node.states);
    if (probability > largest) largest = probability, best = value;
  }
  return static_cast<Code>(best);
}

void fill_node(const SweepBatch& batch, int position) {
  const LatentNode& node = batch.tree.nodes[position];
  const Variable own = Variable::of(batch, node);
  const Vectors outside = own.spare(), belief = own.belief();
  send_down(batch, position);
  for (Word rows = rows_asking(batch, node); rows != 0; rows &= rows - 1) {
    const int row = __builtin_ctzll(rows);
    own.cells[row] = best_value(node, outside[row].numbers, belief[row].numbers);
  }
  if (!node.is_leaf) copy_each(own.reached, belief, outside);
  if (own.places.refilled >= 0) set_to_ones(batch.count, own.at(own.places.refilled));
}

// Once a subtree is filled, tells the parent what it now holds.
void finish_subtree(const SweepBatch& batch, const LatentNode& node) {
  const Variable own = Variable::of(batch, node), parent = Variable::above(batch, node);
  if (own.places.message < 0) return;
  const Vectors message = parent.at(own.places.message);
  if (own.places.refilled >= 0) {
    const Vectors resent = parent.spare();
    multiply(batch, own.reached, own.at(own.places.refilled), resent, batch.transposed, node, -1);
    copy_each(own.reached, message, resent);
  }
  if (!node.is_last_child) absorb_each(parent.reached, parent.belief(), message);
  if (parent.places.refilled >= 0) {
    absorb_each(parent.reached, parent.at(parent.places.refilled), message);
  }
}

}  // namespace

template <>
void sweep_up<simd::kLevel>(const SweepBatch& batch, double* log_probs) {
  find_reached_rows(batch);
  for (int row = 0; row < batch.count; ++row) log_probs[row] = 0;
  for (int i = batch.tree.count - 1; i >= 0; --i) send_up(batch, i, log_probs);
  const Vectors totals = Variable::above(batch, batch.tree.nodes[0]).belief();
  for (int row = 0; row < batch.count; ++row) log_probs[row] += __builtin_log(*totals[row].numbers);
}

template <>
void infer_down<simd::kLevel>(const SweepBatch& batch, Index width, double* out) {
  for (int i = 0; i < batch.tree.count; ++i) {
    const LatentNode& node = batch.tree.nodes[i];
    const Variable own = Variable::of(batch, node), parent = Variable::above(batch, node);
    if (own.reached != 0) {
      const Vectors outside = own.spare().for_any_value();
      const Vectors below = own.places.any_value >= 0 ? own.any_value() : own.belief();
      send_down(batch, i);
      for (Word rows = rows_asking(batch, node); rows != 0; rows &= rows - 1) {
        const int row = __builtin_ctzll(rows);
        write_distribution(node, outside[row].numbers, below[row].numbers,
                           out + row * width + own.places.answer);
      }
      if (!node.is_leaf) copy_each(own.reached, own.belief(), own.spare());
    }
    if (own.places.message >= 0) {
      absorb_each(parent.reached, parent.belief(), parent.at(own.places.message));
    }
  }
}

template <>
void fill_down<simd::kLevel>(const SweepBatch& batch) {
  const LatentNode* nodes = batch.tree.nodes;
  for (int i = 0; i < batch.tree.count; ++i) {
    // The subtrees that end here lie on the way from the previous node up to this one's parent.
    for (int j = i - 1; j > 0 && nodes[j].column != nodes[i].parent;
         j = batch.position[nodes[j].parent]) {
      finish_subtree(batch, nodes[j]);
    }
    if (batch.reached[nodes[i].column] != 0) fill_node(batch, i);
  }
}

template <>
void draw_down<simd::kLevel>(const SweepBatch& batch, std::uint64_t seed, Index* slots) {
  for (int row = 0; row < batch.count; ++row) slots[row] = 0;  // the state of the root's parent
  for (int i = 0; i < batch.tree.count; ++i) {
    const LatentNode node = batch.tree.nodes[i];
    const Variable own = Variable::of(batch, node);
    const Vectors belief = own.belief();
    const std::uint64_t key = random_bits<Word>(seed, node.column);
    const Index* above = slots + Index{node.parent_slot()} * kBatchRows;
    Index* states = slots + Index{node.slot} * kBatchRows;
    for (Word rows = own.reached; rows != 0; rows &= rows - 1) {
      const int row = __builtin_ctzll(rows);
      const Allowed below = belief[row];
      Index state = below.first;
      if (below.count > 1) {
        const double* prior = batch.tables + node.table + above[row] * node.width() + below.first;
        state += pick(prior, below.numbers, below.count, random_unit(key, batch.first + row));
      }
      states[row] = state;
      own.cells[row] = static_cast<Code>(static_cast<int>(state) / node.states);
    }
  }
}

}  // namespace treesketch
