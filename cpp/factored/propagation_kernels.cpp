#include "common/random.hpp"
#include "factored/draws.hpp"
#include "factored/propagation.hpp"
#include "simd/products.hpp"

namespace treesketch {
namespace {

using simd::Doubles;
using simd::load;
using simd::store;
using simd::Strided;

constexpr int kLanes = simd::kLanes<double>;
// A belief is rescaled only when its largest entry is this far from 1.
constexpr double kDrift = 1e50;
// Below this a total has no finite reciprocal to spare, and counts as zero.
constexpr double kLeastTotal = 0x1p-1000;

// A stand-in for a constant vector.
struct Ones {
  constexpr Ones() {
    for (double& entry : entries) entry = 1;
  }
  alignas(64) double entries[kMaxFactoredStates] = {};
};
constexpr Ones kOnes;

TREESKETCH_INLINE const double* or_ones(const double* vector) {
  return vector == nullptr ? kOnes.entries : vector;
}

// Makes room for count_of(row) vectors in each row.
template <class Count>
TREESKETCH_INLINE void lay_out(RowVectors& vectors, int rows, Index pitch, Count count_of) {
  vectors.pitch = pitch;
  for (int row = 0; row < rows; ++row)
    vectors.starts[row + 1] = vectors.starts[row] + count_of(row);
  vectors.data.reserve(vectors.starts[rows] * pitch);
}

TREESKETCH_INLINE void exchange(RowVectors& a, RowVectors& b, int rows) {
  const auto swap = []<class T>(T& x, T& y) __attribute__((always_inline)) {
    T held = static_cast<T&&>(x);
    x = static_cast<T&&>(y);
    y = static_cast<T&&>(held);
  };
  swap(a.data, b.data);
  swap(a.pitch, b.pitch);
  for (int row = 1; row <= rows; ++row) swap(a.starts[row], b.starts[row]);
}

// out = scale * a * b * c. Returns the total of each lane.
TREESKETCH_INLINE Doubles product_of(double scale, const double* a, const double* b,
                                     const double* c, Index pitch, double* out) {
  Doubles totals{};
  for (Index h = 0; h < pitch; h += kLanes) {
    const Doubles product = (scale * load(a + h)) * (load(b + h) * load(c + h));
    store(out + h, product);
    totals += product;
  }
  return totals;
}

// Where a message is zero, so is the posterior that it went into.
TREESKETCH_INLINE Doubles ratio(Doubles posterior, Doubles message) {
  return message > 0 ? posterior / message : Doubles{};
}

TREESKETCH_INLINE double reciprocal_or_zero(double total) {
  return total < kLeastTotal ? 0 : 1 / total;
}

TREESKETCH_INLINE void rescale(double* values, Index count, double factor) {
  for (Index i = 0; i < count; ++i) values[i] *= factor;
}

// out = in * matrix, for all vectors of the batch at once.
void transform(const RowVectors& in, int rows, Index height, const double* matrix, Index width,
               RowVectors& out) {
  lay_out(out, rows, padded(width), [&](int row) { return in.count(row); });
  simd::multiply<false>(in.starts[rows], height, out.pitch, Strided(in.at(0), in.pitch),
                        Strided(matrix, out.pitch), Strided(out.at(0), out.pitch));
}

// A node, with its cells and its parent's in one batch.
struct Visit {
  TREESKETCH_INLINE Visit(const QueryBatch& batch, int k)
      : node(batch.nodes[k]),
        rows(batch.count),
        pitch(padded(node.states)),
        cells(batch.cells + Index{k} * kBatchRows),
        parent_cells(node.link_values > 0 ? batch.cells + Index{node.parent} * kBatchRows
                                          : nullptr) {}

  TREESKETCH_INLINE bool is_missing(int row) const {
    return cells == nullptr || cells[row] == node.size;
  }
  TREESKETCH_INLINE bool spans_parent(int row) const {
    return node.link_values > 0 &&
           (parent_cells == nullptr || parent_cells[row] == node.link_values);
  }
  // The rows of the link that the parent's cell allows.
  TREESKETCH_INLINE int link_count(int row) const {
    return spans_parent(row) ? node.link_values : 1;
  }
  TREESKETCH_INLINE Index first_link(int row) const {
    return parent_cells == nullptr || spans_parent(row) ? 0 : parent_cells[row];
  }
  TREESKETCH_INLINE const double* link(Index above) const {
    return node.link + above * padded(node.size);
  }
  TREESKETCH_INLINE const double* reciprocal(Index above) const {
    return node.reciprocal + above * pitch;
  }
  TREESKETCH_INLINE const double* emission(Index value) const {
    return node.emission + value * pitch;
  }

  const QueryNode& node;
  int rows;
  Index pitch;
  const Code *cells, *parent_cells;  // null to treat them all as missing
};

// Sums the node's value out of its belief, or picks the observed one.
void sum_value(const Visit& at, const RowVectors& belief, RowVectors& summed, RowVectors& spare) {
  const QueryNode& node = at.node;
  // Summed over its values the node's table is 1, unless something below tells them apart.
  const auto drops_out = [&](int row) {
    return !node.is_weighted && (node.size == 1 || (at.is_missing(row) && belief.count(row) <= 1));
  };
  lay_out(summed, at.rows, at.pitch,
          [&](int row) { return drops_out(row) ? belief.count(row) : at.link_count(row); });
  for (int row = 0; row < at.rows; ++row) {
    const Index first = at.first_link(row), count = summed.count(row);
    if (drops_out(row)) {
      if (count > 0) __builtin_memcpy(summed.at(row), belief.at(row), at.pitch * sizeof(double));
    } else if (!at.is_missing(row)) {
      const Index value = at.cells[row];
      for (Index i = 0; i < count; ++i) {
        product_of(at.link(first + i)[value], at.reciprocal(first + i), at.emission(value),
                   or_ones(belief.given(row, value)), at.pitch, summed.at(row, i));
      }
    } else {
      const Strided<double> terms(spare.data.reserve(node.size * at.pitch), at.pitch);
      for (Index value = 0; value < node.size; ++value) {
        product_of(1, at.emission(value), or_ones(belief.given(row, value)), kOnes.entries,
                   at.pitch, terms(value));
      }
      double* __restrict out = summed.at(row);
      simd::multiply<false>(count, node.size, at.pitch, Strided(at.link(first), padded(node.size)),
                            terms, Strided<double>(out, at.pitch));
      for (Index i = 0; i < count * at.pitch; ++i) out[i] *= at.reciprocal(first)[i];
    }
  }
}

TREESKETCH_INLINE RowVectors& message_of(const QueryNode& node, NodeVectors& vectors) {
  return node.has_transition ? vectors.message : vectors.summed;
}

// The node's message to its parent, which is left in `out`.
const RowVectors& send(const Visit& at, const RowVectors& belief, NodeVectors& out,
                       RowVectors& spare) {
  sum_value(at, belief, out.summed, spare);
  if (at.node.has_transition) {
    transform(out.summed, at.rows, at.node.states, at.node.transposed, at.node.parent_states,
              out.message);
  }
  return message_of(at.node, out);
}

TREESKETCH_INLINE void make_constant(RowVectors& vectors, int rows) {
  lay_out(vectors, rows, 0, [](int) { return 0; });
}

// Multiplies a child's message into a belief. Any rescaling goes to `log_scales`, if there are any.
void absorb(const RowVectors& message, int rows, RowVectors& belief, RowVectors& spare,
            double* log_scales) {
  const Index pitch = message.pitch;
  lay_out(spare, rows, pitch, [&](int row) {
    return static_cast<int>(greater(message.count(row), belief.count(row)));
  });
  for (int row = 0; row < rows; ++row) {
    Doubles totals{};
    for (Index value = 0; value < spare.count(row); ++value) {
      totals += product_of(1, or_ones(message.given(row, value)), or_ones(belief.given(row, value)),
                           kOnes.entries, pitch, spare.at(row, value));
    }
    const double total = simd::sum(totals);
    if (total < kLeastTotal || (total > 1 / kDrift && total < kDrift)) continue;
    rescale(spare.at(row), spare.count(row) * pitch, 1 / total);
    if (log_scales != nullptr) log_scales[row] += __builtin_log(total);
  }
  exchange(spare, belief, rows);
}

// The parent's posterior without this node's message: what the cells outside its subtree say.
void leave_out(const Visit& at, const RowVectors& parent, const RowVectors& message,
               RowVectors& outside) {
  const Index pitch = padded(at.node.parent_states);
  lay_out(outside, at.rows, pitch, [&](int row) { return at.link_count(row); });
  for (int row = 0; row < at.rows; ++row) {
    // Without a link, the posteriors of all the parent's values add up.
    const Index terms = at.node.link_values > 0 ? 1 : parent.count(row);
    for (Index i = 0; i < outside.count(row); ++i) {
      const double* divisor = or_ones(message.given(row, at.first_link(row) + i));
      for (Index h = 0; h < pitch; h += kLanes) {
        Doubles total{};
        for (Index term = 0; term < terms; ++term) total += load(parent.at(row, i + term) + h);
        store(outside.at(row, i) + h, ratio(total, load(divisor + h)));
      }
    }
  }
}

// What the cells outside the node's subtree say of its state and its parent's value, divided by the
// normaliser. It is left in spare[0].
const RowVectors& prior_of(const QueryBatch& batch, const Visit& at, NodeVectors& own) {
  RowVectors &outside = batch.spare[0].posterior, &moved = batch.spare[0].message;
  if (at.node.parent < 0) {
    lay_out(outside, at.rows, 1, [](int) { return 1; });
    for (int row = 0; row < at.rows; ++row) *outside.at(row) = 1;
  } else {
    leave_out(at, batch.vectors[at.node.parent].posterior, message_of(at.node, own), outside);
  }
  if (at.node.has_transition) {
    transform(outside, at.rows, at.node.parent_states, at.node.transition, at.node.states, moved);
  }
  RowVectors& prior = at.node.has_transition ? moved : outside;
  for (int row = 0; row < at.rows; ++row) {
    double* __restrict numbers = prior.at(row);
    const double* reciprocal = at.reciprocal(at.first_link(row));
    for (Index i = 0; i < prior.count(row) * at.pitch; ++i) numbers[i] *= reciprocal[i];
  }
  return prior;
}

// The node's posterior. Calls take(row, value, probability) for each value that the cell allows.
template <class Take>
void combine(const Visit& at, const RowVectors& prior, const RowVectors& belief,
             RowVectors& posterior, Take take) {
  lay_out(posterior, at.rows, at.pitch,
          [&](int row) { return at.is_missing(row) ? at.node.size : 1; });
  double masses[kMaxCategories];
  for (int row = 0; row < at.rows; ++row) {
    const Index first = at.is_missing(row) ? 0 : at.cells[row], count = posterior.count(row);
    const double* links = at.link(at.first_link(row)) + first;
    const bool has_one_link = prior.count(row) == 1;
    if (!has_one_link) {
      __builtin_memset(posterior.at(row), 0, count * at.pitch * sizeof(double));
      simd::add_outer_products(
          prior.count(row), count, at.pitch, Strided(links, padded(at.node.size)),
          Strided(prior.at(row), at.pitch), Strided(posterior.at(row), at.pitch));
    }
    double total = 0;
    for (Index i = 0; i < count; ++i) {
      double* out = posterior.at(row, i);
      total += masses[i] = simd::sum(
          product_of(has_one_link ? links[i] : 1, has_one_link ? prior.at(row) : out,
                     at.emission(first + i), or_ones(belief.given(row, first + i)), at.pitch, out));
    }
    const double scale = reciprocal_or_zero(total);
    rescale(posterior.at(row), count * at.pitch, scale);
    for (Index i = 0; i < count; ++i) take(row, first + i, masses[i] * scale);
  }
}

// The node's belief from its children's messages, as if its own cells were all missing.
const RowVectors& belief_without_cell(const QueryBatch& batch, const QueryNode& node) {
  NodeVectors &own = batch.spare[1], &sent = batch.spare[2];
  make_constant(own.belief, batch.count);
  for (int i = 0; i < node.child_count; ++i) {
    Visit child(batch, node.children[i]);
    child.parent_cells = nullptr;
    NodeVectors& kept = batch.vectors[node.children[i]];
    const RowVectors& message = child.node.link_values == 0
                                    ? message_of(child.node, kept)
                                    : send(child, kept.belief, sent, own.summed);
    absorb(message, batch.count, own.belief, own.summed, nullptr);
  }
  return own.belief;
}

// Fills the node's missing cells, and keeps only those values' posteriors.
void fill_node(const QueryBatch& batch, int k, const RowVectors& prior) {
  const Visit at(batch, k);
  NodeVectors& own = batch.vectors[k];
  RowVectors& joint = batch.spare[1].posterior;
  Code modes[kBatchRows] = {};
  double best[kBatchRows] = {};
  combine(at, prior, own.belief, joint, [&](int row, Index value, double mass) {
    if (mass <= best[row]) return;
    best[row] = mass;
    modes[row] = static_cast<Code>(value);
  });
  lay_out(own.posterior, at.rows, at.pitch, [](int) { return 1; });
  for (int row = 0; row < at.rows; ++row) {
    __builtin_memcpy(own.posterior.at(row), joint.given(row, modes[row]),
                     at.pitch * sizeof(double));
    if (at.is_missing(row)) batch.cells[Index{k} * kBatchRows + row] = modes[row];
  }
}

// Once a subtree is filled, its message changes, and with it the parent's posterior.
void send_fills(const QueryBatch& batch, int k) {
  const Visit at(batch, k), parent(batch, at.node.parent);
  NodeVectors &own = batch.vectors[k], &sent = batch.spare[2];
  RowVectors& spare = batch.spare[0].summed;
  make_constant(own.belief, at.rows);
  for (int i = 0; i < at.node.child_count; ++i) {
    const int child = at.node.children[i];
    absorb(message_of(batch.nodes[child], batch.vectors[child]), at.rows, own.belief, spare,
           nullptr);
  }
  send(at, own.belief, sent, spare);
  RowVectors &before = message_of(at.node, own), &after = message_of(at.node, sent),
             &posterior = batch.vectors[at.node.parent].posterior;
  for (int row = 0; row < at.rows; ++row) {
    Doubles totals{};
    for (Index i = 0; i < posterior.count(row); ++i) {
      const Index value = parent.is_missing(row) ? i : parent.cells[row];
      const double *divisor = or_ones(before.given(row, value)),
                   *factor = or_ones(after.given(row, value));
      for (Index h = 0; h < parent.pitch; h += kLanes) {
        const Doubles updated =
            ratio(load(posterior.at(row, i) + h), load(divisor + h)) * load(factor + h);
        store(posterior.at(row, i) + h, updated);
        totals += updated;
      }
    }
    rescale(posterior.at(row), posterior.count(row) * parent.pitch,
            reciprocal_or_zero(simd::sum(totals)));
  }
  exchange(before, after, at.rows);
}

}  // namespace

template <>
void ascend_factored<simd::kLevel>(const QueryBatch& batch, bool keep) {
  [[maybe_unused]] const simd::FlushDenormals flush;
  RowVectors& spare = batch.spare[0].belief;
  const auto vectors_of = [&](int k) -> NodeVectors& {
    return batch.vectors[keep ? k : batch.nodes[k].slot];
  };
  for (int row = 0; row < batch.count; ++row) batch.log_probs[row] = 0;
  for (int position = batch.node_count - 1; position >= 0; --position) {
    const int k = batch.order[position];
    const Visit at(batch, k);
    NodeVectors& own = vectors_of(k);
    if (at.node.child_count == 0) make_constant(own.belief, at.rows);
    const RowVectors& message = send(at, own.belief, own, spare);
    if (at.node.parent < 0) {
      for (int row = 0; row < at.rows; ++row) {
        batch.log_probs[row] += __builtin_log(*or_ones(message.given(row, 0)));
      }
      return;
    }
    RowVectors& parent = vectors_of(at.node.parent).belief;
    const bool is_first_to_send = at.node.slot == batch.nodes[at.node.parent].slot;
    if (is_first_to_send) make_constant(parent, at.rows);
    absorb(message, at.rows, parent, spare, batch.log_probs);
  }
}

template <>
void infer_factored<simd::kLevel>(const QueryBatch& batch, const AskedNodes& asked,
                                  bool leaves_one_out, double* out) {
  [[maybe_unused]] const simd::FlushDenormals flush;
  for (int position = 0; position < batch.node_count; ++position) {
    const int k = batch.order[position];
    if (asked.is_visited[k] == 0) continue;
    Visit at(batch, k);
    NodeVectors& own = batch.vectors[k];
    const RowVectors& prior = prior_of(batch, at, own);
    const auto write = [&](int row, Index value, double probability) {
      out[row * asked.width + asked.places[k] + value] = probability;
    };
    const bool is_asked = asked.places[k] >= 0;
    if (is_asked && !leaves_one_out) {
      combine(at, prior, own.belief, own.posterior, write);
    } else if (at.node.child_count > 0) {
      combine(at, prior, own.belief, own.posterior, [](int, Index, double) {});
    }
    if (is_asked && leaves_one_out) {
      at.cells = nullptr;
      combine(at, prior, at.node.links_children ? belief_without_cell(batch, at.node) : own.belief,
              batch.spare[1].posterior, write);
    }
  }
}

template <>
void fill_factored<simd::kLevel>(const QueryBatch& batch, const AskedNodes& asked) {
  [[maybe_unused]] const simd::FlushDenormals flush;
  int last = -1;
  for (int position = 0; position < batch.node_count; ++position) {
    const int k = batch.order[position];
    if (asked.is_visited[k] == 0) continue;
    for (; last != batch.nodes[k].parent; last = batch.nodes[last].parent) send_fills(batch, last);
    last = k;
    const Visit at(batch, k);
    NodeVectors& own = batch.vectors[k];
    const RowVectors& prior = prior_of(batch, at, own);
    if (asked.places[k] >= 0) {
      fill_node(batch, k, prior);
    } else {
      combine(at, prior, own.belief, own.posterior, [](int, Index, double) {});
    }
  }
}

template <>
void draw_factored<simd::kLevel>(const QueryBatch& batch, std::uint64_t seed, Index first,
                                 int count, Code* cells, Code* states) {
  [[maybe_unused]] const simd::FlushDenormals flush;
  alignas(64) double weights[kMaxCategories] = {};
  for (int position = 0; position < batch.node_count; ++position) {
    const Index k = batch.order[position];
    const QueryNode& node = batch.nodes[k];
    const NodeVectors& own = batch.vectors[k];
    const Index pitch = padded(node.states), link_pitch = padded(node.size);
    const Index parents = Index{node.parent} * kBatchRows;
    for (int row = 0; row < count; ++row) {
      const int swept = batch.count == 1 ? 0 : row;
      const std::uint64_t counter = 2 * ((first + row) * batch.node_count + k);
      const Index above = node.link_values > 0 ? cells[parents + row] : 0;
      Index state = node.parent < 0 ? 0 : states[parents + row];
      if (node.has_transition) {
        const double* moves = node.transition + state * pitch;
        if (const double* below = own.summed.given(swept, above)) {
          product_of(1, moves, below, kOnes.entries, pitch, weights);
          moves = weights;
        }
        state = simd::draw_index(moves, node.states, random_unit(seed, counter));
      }
      states[k * kBatchRows + row] = static_cast<Code>(state);
      Code& cell = cells[k * kBatchRows + row];
      if (cell < node.size) continue;
      const double *link = node.link + above * link_pitch,
                   *emitted = node.emitted + state * link_pitch;
      const Index below = own.belief.count(swept);
      for (Index x = 0; x < link_pitch; ++x) weights[x] = link[x] * emitted[x];
      for (Index x = 0; below > 1 && x < below; ++x) {
        weights[x] *= own.belief.at(swept, x)[state];
      }
      cell =
          static_cast<Code>(simd::draw_index(weights, node.size, random_unit(seed, counter + 1)));
    }
  }
}

}  // namespace treesketch
