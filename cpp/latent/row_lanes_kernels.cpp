#include "common/random.hpp"
#include "latent/row_lanes.hpp"
#include "simd/elementary.hpp"
#include "simd/lanes.hpp"
#include "table/planes.hpp"

namespace treesketch {
namespace {

using simd::Doubles;
using simd::Words;

constexpr int kLanes = simd::kLanes<double>;
constexpr int kVectors = simd::kRegisters / 4;
constexpr int kRows = kVectors * kLanes;

// One number for each of kRows rows.
using Strip = simd::Pack<Doubles, kVectors>;

// 1 where a > b, and 0 elsewhere.
TREESKETCH_INLINE Strip exceeds(const Strip& a, const Strip& b) {
  return Strip::of([&](int v) { return a[v] > b[v] ? simd::splat(1.0) : Doubles{}; });
}

// The strip with zeros in the rows whose bit is not set.
TREESKETCH_INLINE Strip kept(Word rows, const Strip& strip) {
  return Strip::of([&](int v) { return simd::keep_where(rows >> v * kLanes, strip[v]); });
}

// The sum over i < count of weights[i * stride] * strips[i].
TREESKETCH_INLINE Strip combine(const double* weights, Index stride, const Strip* strips,
                                Index count) {
  Strip sum = Strip::filled(weights[0]) * strips[0];
  for (Index i = 1; i < count; ++i) sum = sum + Strip::filled(weights[i * stride]) * strips[i];
  return sum;
}

// The sweeps over kRows rows of a batch.
class Sweep {
 public:
  Sweep(const LaneBatch& batch, Index row)
      : batch_(batch), row_(row), spare_(reinterpret_cast<Strip*>(batch.slots)) {}

  int rows() const { return static_cast<int>(lesser(kRows, batch_.codes.rows - row_)); }
  Strip* slot(int number) const { return spare_ + (number + 1) * batch_.tree.widest; }
  Strip* beliefs(const LatentNode& node) const {
    return batch_.beliefs ? reinterpret_cast<Strip*>(batch_.beliefs) + node.first_state : spare_;
  }

  // Leaves the likelihood in the first slot, divided by the returned powers of two.
  Strip up() const {
    Words exponents[kVectors] = {};
    for (int i = batch_.tree.count - 1; i >= 0; --i) {
      observe(batch_.tree.nodes[i]);
      send(batch_.tree.nodes[i], exponents);
    }
    return Strip::of(
        [&](int v) { return __builtin_convertvector(simd::Vector<Index>(exponents[v]), Doubles); });
  }

  // From the posterior of the parent's states, in its slot, to the node's own.
  void infer(const LatentNode node) const {
    const double* table = batch_.tables + node.table;
    const Strip* above = slot(node.parent_slot());
    for (Index i = 0; i < node.height(); ++i) {
      const Strip message = max(combine(table + i * node.width(), 1, beliefs(node), node.width()),
                                Strip::filled(__DBL_MIN__));
      spare_[i] = Strip::of([&](int v) { return above[i][v] / message[v]; });
    }
    for (Index j = 0; j < node.width(); ++j) {
      slot(node.slot)[j] =
          beliefs(node)[j] * combine(table + j, node.width(), spare_, node.height());
    }
  }

  // Draws the node's state and returns its value. A slot holds a settled state as indicators.
  Strip draw(const LatentNode node, std::uint64_t key) const {
    Strip total = Strip::filled(0);
    for (Index j = 0; j < node.width(); ++j) spare_[j] = total = total + weight(node, j);
    const Strip target =
        total * Strip::of([&](int v) {
          const Words bits = random_bits(key, simd::iota<Word>() + (row_ + v * kLanes));
          return __builtin_convertvector(simd::Vector<Index>(bits >> 11), Doubles) * 0x1p-53;
        });
    Strip passed = Strip::filled(0), drawn = Strip::filled(0);
    for (int value = 0, j = 0; value < node.size; ++value) {
      for (int hidden = 0; hidden < node.states; ++hidden, ++j) {
        const Strip reached = exceeds(spare_[j], target);
        const Strip is_drawn = reached + passed * Strip::filled(-1);
        slot(node.slot)[j] = is_drawn;
        drawn = drawn + is_drawn * Strip::filled(value);
        passed = reached;
      }
    }
    return drawn;
  }

  // As draw, for the most probable value of a node without hidden states.
  Strip choose(const LatentNode node) const {
    Strip largest = Strip::filled(0), best = Strip::filled(0);
    for (int value = 0; value < node.size; ++value) {
      const Strip own = weight(node, value);
      best = max(best, exceeds(own, largest) * value);
      largest = max(largest, own);
    }
    for (int value = 0; value < node.size; ++value) {
      slot(node.slot)[value] = Strip::of([&](int v) {
        return best[v] == static_cast<double>(value) ? simd::splat(1.0) : Doubles{};
      });
    }
    return best;
  }

 private:
  // The probability of a state given the parent's settled one and the cells below, up to a factor.
  TREESKETCH_INLINE Strip weight(const LatentNode& node, Index state) const {
    const double* column = batch_.tables + node.table + state;
    return combine(column, node.width(), slot(node.parent_slot()), node.height()) *
           beliefs(node)[state];
  }

  // The rows whose cell is `value` or missing.
  TREESKETCH_INLINE Word rows_allowing(int column, int value) const {
    const CodesView& codes = batch_.codes;
    Word rows = ~Word{0};
    for (int bit = 0; bit < codes.bits(column); ++bit) {
      rows &= codes.plane(column, bit)[batch_.word] ^ (static_cast<Word>(value >> bit & 1) - 1);
    }
    if (codes.has_missing[column] != 0) rows |= codes.missing(column)[batch_.word];
    return rows >> (row_ & 63);
  }

  // Calls visit(state, mask) for a column's states. The mask has the rows that allow the state.
  template <class Visit>
  TREESKETCH_INLINE void for_each_state(int column, int size, int states, Visit visit) const {
    for (int value = 0, state = 0; value < size; ++value) {
      const Word rows = column < 0 ? ~Word{0} : rows_allowing(column, value);
      for (int hidden = 0; hidden < states; ++hidden, ++state) visit(state, rows);
    }
  }

  // The node's belief: the product of its children's messages, in the states that its cell allows.
  TREESKETCH_INLINE void observe(const LatentNode node) const {
    Strip* belief = beliefs(node);
    if (node.is_leaf) {
      for_each_state(node.column, node.size, node.states,
                     [&](int state, Word rows) { belief[state] = kept(rows, Strip::filled(1)); });
    } else {
      for (Index state = 0; state < node.width(); ++state) belief[state] = slot(node.slot)[state];
    }
  }

  // Multiplies the node's message into its parent's slot, and moves the scale into `exponents`.
  // The first message drops the states that the parent's cell rules out, or they could set a scale
  // at which the others underflow.
  TREESKETCH_INLINE void send(const LatentNode node, Words* exponents) const {
    const double* table = batch_.tables + node.table;
    const Strip* belief = beliefs(node);
    Strip* above = slot(node.parent_slot());
    Strip largest = Strip::filled(0);
    const int masking = node.is_last_child ? node.parent : -1;
    for_each_state(masking, node.parent_size, node.parent_states, [&](int state, Word rows) {
      const Strip message = combine(table + state * node.width(), 1, belief, node.width());
      above[state] = node.is_last_child ? kept(rows, message) : message * above[state];
      largest = max(largest, above[state]);
    });
    const Strip scale = Strip::of([&](int v) {
      const Words biased = Words(largest[v]) >> 52;
      exponents[v] += biased - 1023;
      return Doubles((2046 - biased) << 52);
    });
    for (Index i = 0; i < node.height(); ++i) above[i] = above[i] * scale;
  }

  const LaneBatch batch_;
  const Index row_;
  Strip* const spare_;
};

template <class Visit>
TREESKETCH_INLINE void for_each_strip(const LaneBatch& batch, Visit visit) {
  const Index first = batch.word * 64;
  for (Index row = first; row < lesser(first + 64, batch.codes.rows); row += kRows) {
    visit(Sweep(batch, row), row);
  }
}

// Settles every node from the root down, by settle(sweep, node), and packs the values into `out`.
template <class Settle>
TREESKETCH_INLINE void settle_all(const LaneBatch& batch, Code* cells, const CodesView& out,
                                  Settle settle) {
  for_each_strip(batch, [&](const Sweep& sweep, Index row) {
    sweep.up();
    *sweep.slot(0) = Strip::filled(1);
    for (int i = 0; i < batch.tree.count; ++i) {
      const LatentNode node = batch.tree.nodes[i];
      const Strip values = settle(sweep, node);
      Code* to = cells + Index{node.column} * 64 + (row & 63);
      for (int r = 0; r < kRows; ++r) to[r] = static_cast<Code>(static_cast<int>(values.lane(r)));
    }
  });
  for (int column = 0; column < out.columns; ++column) {
    pack_codes<simd::kLevel>(out, column, batch.word * 64, 64, cells + Index{column} * 64);
  }
}

}  // namespace

template <>
void score_lanes<simd::kLevel>(const LaneBatch& batch, double* out) {
  for_each_strip(batch, [&](const Sweep& sweep, Index row) {
    const Strip exponents = sweep.up();
    for (int r = 0; r < sweep.rows(); ++r) {
      out[row + r] = __builtin_log(sweep.slot(0)->lane(r)) + simd::kLn2 * exponents.lane(r);
    }
  });
}

template <>
void infer_lanes<simd::kLevel>(const LaneBatch& batch, const Index* places, Index width,
                               double* out) {
  for_each_strip(batch, [&](const Sweep& sweep, Index row) {
    sweep.up();
    *sweep.slot(0) = exceeds(*sweep.slot(0), Strip::filled(0));
    for (int i = 0; i < batch.tree.count; ++i) {
      const LatentNode node = batch.tree.nodes[i];
      sweep.infer(node);
      if (places[node.column] < 0) continue;
      const Strip* state = sweep.slot(node.slot);
      for (int value = 0; value < node.size; ++value) {
        Strip distribution = *state++;
        for (int hidden = 1; hidden < node.states; ++hidden) distribution = distribution + *state++;
        double* to = out + row * width + places[node.column] + value;
        for (int r = 0, rows = sweep.rows(); r < rows; ++r) to[r * width] = distribution.lane(r);
      }
    }
  });
}

template <>
void draw_lanes<simd::kLevel>(const LaneBatch& batch, std::uint64_t seed, Code* cells,
                              const CodesView& out) {
  settle_all(batch, cells, out, [&](const Sweep& sweep, const LatentNode& node) {
    return sweep.draw(node, random_bits<Word>(seed, node.column));
  });
}

template <>
void fill_lanes<simd::kLevel>(const LaneBatch& batch, Code* cells, const CodesView& out) {
  settle_all(batch, cells, out,
             [](const Sweep& sweep, const LatentNode& node) { return sweep.choose(node); });
}

}  // namespace treesketch
