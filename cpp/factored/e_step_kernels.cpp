// The sweeps of EM on factored tables, and the Gibbs step for missing cells.
#include "common/random.hpp"
#include "factored/draws.hpp"
#include "factored/messages.hpp"
#include "simd/lanes.hpp"
#include "simd/products.hpp"

namespace treesketch {
namespace {

using simd::Floats;
using simd::load;
using simd::store;
using simd::Strided;

constexpr int kLanes = simd::kLanes<float>;

// A block of a large model outgrows the caches, and the processor does not foresee these reads.
constexpr Index kRowsAhead = 4;
// A larger transition is not read whole by one block, and a smaller emission stays in the cache.
constexpr Index kMostPrefetchedEntries = 1 << 16, kFewestPrefetchedValues = 8;

TREESKETCH_INLINE void prefetch(const void* start, Index bytes) {
  for (Index at = 0; at < bytes; at += 64) __builtin_prefetch(static_cast<const char*>(start) + at);
}

// A product of many numbers, which moves into a logarithm before it leaves the range of a double.
struct LongProduct {
  TREESKETCH_INLINE void multiply(double factor) {
    value *= factor;
    if (value < 1e-200 || value > 1e200) {
      logarithm += __builtin_log(value);
      value = 1;
    }
  }
  TREESKETCH_INLINE double log() const { return logarithm + __builtin_log(value); }

  double value = 1, logarithm = 0;
};

// Multiplies vectors into one belief, four in a pass, and keeps its largest entry near 1.
class BeliefProduct {
 public:
  TREESKETCH_INLINE BeliefProduct(float* belief, Index pitch, const float* ones,
                                  LongProduct& likelihood)
      : belief_(belief), so_far_(ones), ones_(ones), pitch_(pitch), likelihood_(likelihood) {}

  TREESKETCH_INLINE void multiply(const float* factor) {
    if (waiting_ == 4) apply();
    factors_[waiting_++] = factor;
  }

  TREESKETCH_INLINE void finish() {
    apply();
    for (Index h = 0; h < pitch_; h += kLanes) store(belief_ + h, load(belief_ + h) * scale_);
  }

 private:
  // A row so improbable that every state underflows is given this likelihood under each.
  static constexpr float kUnderflow = 1e-36F;

  TREESKETCH_INLINE void apply() {
    for (int i = waiting_; i < 4; ++i) factors_[i] = ones_;
    Floats top{};
    for (Index h = 0; h < pitch_; h += kLanes) {
      const Floats product = (load(so_far_ + h) * scale_) *
                             (load(factors_[0] + h) * load(factors_[1] + h)) *
                             (load(factors_[2] + h) * load(factors_[3] + h));
      top = simd::max(top, product);
      store(belief_ + h, product);
    }
    float largest = simd::spread_max(top)[0];
    if (!(largest >= kUnderflow)) {
      largest = kUnderflow;
      for (Index h = 0; h < pitch_; ++h) belief_[h] = kUnderflow;
    }
    likelihood_.multiply(largest);
    scale_ = 1 / largest;
    so_far_ = belief_;
    waiting_ = 0;
  }

  float* belief_;
  const float *so_far_, *ones_;
  Index pitch_;
  LongProduct& likelihood_;
  const float* factors_[4] = {};
  int waiting_ = 0;
  float scale_ = 1;
};

TREESKETCH_INLINE Strided<float> messages_of(float* messages, const StateGroup& group,
                                             Index parent_states) {
  return {messages + group.message * kRowsPerBlock, padded(parent_states)};
}

void ascend(const TrainingTree& tree, const StateGroup& group, const RowBlock& block,
            float* messages, LongProduct* likelihoods) {
  const TrainingNode& owner = tree.nodes[group.node];
  const Index pitch = padded(owner.states);
  for (Index row = 0; row < block.count; ++row) {
    LongProduct likelihood = likelihoods[row];
    const Index later = lesser(row + kRowsAhead, block.count - 1), bytes = pitch * sizeof(float);
    prefetch(block.belief(group, pitch, later), bytes);
    BeliefProduct belief(block.belief(group, pitch, row), pitch, tree.ones, likelihood);
    for (int i = 0; i < group.column_count; ++i) {
      const TrainingNode& node = tree.nodes[group.columns[i]];
      const Index value = block.cell(group.columns[i], row);
      if (node.size >= kFewestPrefetchedValues) {
        prefetch(node.factors.emission + block.cell(group.columns[i], later) * pitch, bytes);
      }
      if (value == node.size) continue;
      belief.multiply(node.factors.emission + value * pitch);
      if (node.link_values == 0) continue;
      const Index above = block.cell(node.parent, row);
      belief.multiply(node.factors.reciprocal + above * pitch);
      likelihood.multiply(node.factors.link[above * padded(node.size) + value]);
    }
    for (int i = 0; i < group.child_count; ++i) {
      const auto sent = messages_of(messages, tree.groups[group.children[i]], owner.states);
      prefetch(sent(later), bytes);
      belief.multiply(sent(row));
    }
    belief.finish();
    likelihoods[row] = likelihood;
  }
  send_messages(owner, block.belief(group, pitch, 0), block.count,
                messages + tree.message_size * kRowsPerBlock,
                messages_of(messages, group, owner.parent_states));
}

// posterior = belief * (the sum of ratios[i] * rows[i]), from `first` on. Returns lanes' totals.
template <int Vectors>
TREESKETCH_INLINE Floats combine_rows(const float* const* rows, const float* ratios, int count,
                                      const float* belief, Index first, Index pitch,
                                      float* posterior) {
  Floats total{};
  for (; first + Vectors * kLanes <= pitch; first += Vectors * kLanes) {
    Floats sums[Vectors] = {};
    for (int i = 0; i < count; ++i) {
      for (int v = 0; v < Vectors; ++v) sums[v] += ratios[i] * load(rows[i] + first + v * kLanes);
    }
    for (int v = 0; v < Vectors; ++v) {
      sums[v] *= load(belief + first + v * kLanes);
      store(posterior + first + v * kLanes, sums[v]);
      total += sums[v];
    }
  }
  if constexpr (Vectors > 1) {
    total += combine_rows<Vectors / 2>(rows, ratios, count, belief, first, pitch, posterior);
  }
  return total;
}

// Keeps each state with probability min(1, posterior / least), and at least that weight.
TREESKETCH_INLINE void keep_some(const float* posterior, Index pitch, float total,
                                 const float* uniforms, KeptStates& kept) {
  const float least = total / kKeptStates;
  int count = 0;
  float kept_total = 0;
  for (Index first = 0; first < pitch; first += 64) {
    std::uint64_t passed = 0;
    for (Index h = first; h < lesser(first + 64, pitch); h += kLanes) {
      passed |= simd::bits_above(load(posterior + h) - least * load(uniforms + h), 0.0F)
                << (h - first);
    }
    for (; passed != 0 && count < kMostKeptStates; passed &= passed - 1) {
      const Index state = first + __builtin_ctzll(passed);
      kept.states[count] = static_cast<std::uint16_t>(state);
      kept_total += kept.shares[count++] = simd::max(posterior[state], least);
    }
  }
  if (count == 0) {
    kept.states[0] = static_cast<std::uint16_t>(simd::draw_index(posterior, pitch, uniforms[0]));
    kept_total = kept.shares[count++] = 1;
  }
  kept.count = count;
  const float scale = 1 / kept_total;
  for (float& share : kept.shares) share *= scale;
}

void descend(const TrainingTree& tree, int number, const RowBlock& block, float* messages) {
  static constexpr KeptStates kAboveRoot{1, {0}, {1}, {}};
  const StateGroup& group = tree.groups[number];
  const TrainingNode& owner = tree.nodes[group.node];
  const Index pitch = padded(owner.states);
  alignas(64) float posterior[kMaxFactoredStates];
  const TrainingNode& next = tree.nodes[tree.groups[lesser(number + 1, tree.group_count - 1)].node];
  const Index entries = next.parent_states * padded(next.states);
  const Index piece = entries <= kMostPrefetchedEntries ? entries / kRowsPerBlock : 0;
  for (Index row = 0; row < block.count; ++row) {
    prefetch(next.factors.transition + row * piece, piece * sizeof(float));
    const KeptStates& above =
        group.parent < 0 ? kAboveRoot : block.kept[group.parent * kRowsPerBlock + row];
    KeptStates& kept = block.kept[number * kRowsPerBlock + row];
    const auto sent = messages_of(messages, group, owner.parent_states);
    const Index later = lesser(row + kRowsAhead, block.count - 1);
    prefetch(sent(later), owner.parent_states * sizeof(float));
    prefetch(block.belief(group, pitch, later), pitch * sizeof(float));
    prefetch(&kept + (later - row), sizeof kept);
    const float* message = sent(row);
    const float* rows[kMostKeptStates];
    for (int i = 0; i < above.count; ++i) {
      kept.ratios[i] = above.shares[i] / message[above.states[i]];
      rows[i] = owner.factors.transition + above.states[i] * pitch;
    }
    const float total = simd::sum(combine_rows<8>(
        rows, kept.ratios, above.count, block.belief(group, pitch, row), 0, pitch, posterior));
    const std::uint64_t bits = random_bits<std::uint64_t>(block.key, number * kRowsPerBlock + row);
    keep_some(posterior, pitch, total, tree.uniforms + bits % kUniforms, kept);
  }
}

// One joint draw of the row's hidden states.
void draw_path(const TrainingTree& tree, const RowBlock& block, Index row, std::uint64_t key,
               int* path) {
  alignas(64) float weights[kMaxFactoredStates];
  for (int number = 0; number < tree.group_count; ++number) {
    const StateGroup& group = tree.groups[number];
    const TrainingNode& owner = tree.nodes[group.node];
    const Index pitch = padded(owner.states);
    const float* moves =
        owner.factors.transition + (group.parent < 0 ? 0 : path[group.parent] * pitch);
    const float* belief = block.belief(group, pitch, row);
    for (Index h = 0; h < pitch; ++h) weights[h] = moves[h] * belief[h];
    path[number] = simd::draw_index(weights, owner.states, random_unit(key, number));
  }
}

// A cell given the hidden states, its parent's value and its children's.
Code draw_cell(const TrainingTree& tree, const RowBlock& block, int column, Index row,
               const int* path, double unit) {
  const TrainingNode& node = tree.nodes[column];
  alignas(64) double weights[kMaxCategories];
  const float* link = node.factors.link + block.link_row(node, row) * padded(node.size);
  for (Index x = 0; x < node.size; ++x) {
    weights[x] =
        double{link[x]} * node.factors.emission[x * padded(node.states) + path[node.group]];
  }
  for (Index x = node.size; x < padded(node.size); ++x) weights[x] = 0;
  for (int i = 0; i < node.child_count; ++i) {
    const TrainingNode& child = tree.nodes[node.children[i]];
    const Index value = block.cell(node.children[i], row);
    if (child.link_values == 0 || value == child.size) continue;
    double total = 0;
    for (Index x = 0; x < node.size; ++x) {
      total += weights[x] *= double{child.factors.link[x * padded(child.size) + value]} *
                             child.factors.reciprocal[x * padded(child.states) + path[child.group]];
    }
    const double scale = 1 / total;
    for (Index x = 0; x < node.size; ++x) weights[x] *= scale;
  }
  return static_cast<Code>(simd::draw_index(weights, node.size, unit));
}

}  // namespace

template <>
double sweep_block<simd::kLevel>(const TrainingTree& tree, const RowBlock& block, float* messages,
                                 bool should_descend) {
  [[maybe_unused]] const simd::FlushDenormals flush;
  LongProduct likelihoods[kRowsPerBlock];
  for (int group = tree.group_count - 1; group >= 0; --group) {
    ascend(tree, tree.groups[group], block, messages, likelihoods);
  }
  double total = 0;
  for (Index row = 0; row < block.count; ++row) {
    likelihoods[row].multiply(messages_of(messages, tree.groups[0], 1)(row)[0]);
    total += block.weights[row] * likelihoods[row].log();
  }
  for (int group = 0; should_descend && group < tree.group_count; ++group) {
    descend(tree, group, block, messages);
  }
  return total;
}

template <>
void redraw_holes<simd::kLevel>(const TrainingTree& tree, const RowBlock& block, int* path) {
  [[maybe_unused]] const simd::FlushDenormals flush;
  for (Index row = 0; row < block.count; ++row) {
    const std::uint64_t key = random_bits<std::uint64_t>(~block.key, row);
    bool has_path = false;
    for (int column = 0; column < tree.node_count; ++column) {
      if ((block.holes[(column * kRowsPerBlock + row) / 64] >> row % 64 & 1) == 0) continue;
      if (!has_path) draw_path(tree, block, row, key, path);
      has_path = true;
      block.cell(column, row) =
          draw_cell(tree, block, column, row, path, random_unit(key, tree.group_count + column));
    }
  }
}

}  // namespace treesketch
