#include "latent/beliefs.hpp"
#include "latent/circuit_flips.hpp"
#include "simd/elementary.hpp"
#include "simd/products.hpp"

namespace treesketch {
namespace {

constexpr Code kMissing = 2;
// Posteriors go down this many rows at a time, to stay in the cache.
constexpr Index kChunk = 48;
// A variant counts as at most e^400 times as probable as its row, so that nothing overflows.
constexpr double kLargestLogRatio = 400;

TREESKETCH_INLINE Code variant_of(Code cell) { return cell == 1 ? 0 : 1; }

// Scratch space that grows in few steps, since each one clears the memory.
double* room(Buffer<double>& buffer, Index size) {
  return size <= buffer.size() ? buffer.data() : buffer.reserve(greater(size, 4 * buffer.size()));
}

// The work on one circuit. Nodes go by their position, and "rows" are the distinct ones.
class Flips {
 public:
  Flips(const SweptCircuit& swept, FlipScratch& scratch)
      : swept_(swept),
        scratch_(scratch),
        tree_(swept.blocks.tree),
        numbers_(swept.workspace.numbers),
        rows_(swept.circuit.plans[tree_.count].patterns),
        sizes_(scratch.subtree_sizes.reserve(tree_.count)),
        goes_up_(scratch.goes_up.reserve(tree_.count)),
        patterns_(scratch.patterns.reserve(tree_.slots * rows_)),
        posteriors_(scratch.posteriors.reserve(tree_.slots * rows_ * tree_.widest)),
        ratios_(scratch.ratios.reserve(tree_.count * rows_)) {}

  void run(double* out) {
    choose_directions();
    for (int row = 0; row < rows_; ++row) patterns_[row] = row, *posterior(0, row) = 1;
    for (int at = 0; at < tree_.count; ++at) {
      if (goes_up_[at]) continue;
      send_down(at);
      for (int child = at + 1; child < at + sizes_[at]; child += sizes_[child]) {
        if (goes_up_[child]) read_ratios(child, swept_.node(at).slot);
      }
    }
    write(out);
  }

 private:
  Index patterns(int at) const { return swept_.circuit.plans[at].patterns; }
  Index groups(int at) const { return swept_.circuit.plans[at].groups; }
  Index links(int at) const {
    const LinkGroup& last = swept_.group(at, groups(at) - 1);
    return last.first_link + last.links - swept_.group(at, 0).first_link;
  }
  bool is_missing(int at, Index pattern) const {
    return swept_.pattern(at, pattern).length > static_cast<Offset>(pitch(swept_.node(at).states));
  }
  // The logarithm of the factor that the sweep up took out of a vector.
  double log_scale_of(Offset vector) const {
    const int exponent = swept_.workspace.exponents[vector / kPitchStep];
    return simd::kLn2 * exponent;
  }
  double* posterior(Index slot, Index row) const {
    return posteriors_ + (slot * rows_ + row) * tree_.widest;
  }

  // Calls visit(group, the number of its first link).
  template <class Visit>
  void for_each_group(int at, Visit visit) const {
    for (Index g = 0, link = 0; g < groups(at); link += swept_.group(at, g++).links) {
      visit(swept_.group(at, g), link);
    }
  }

  void choose_directions() {
    for (int at = 0; at < tree_.count; ++at) sizes_[at] = 1, goes_up_[at] = at > 0;
    for (int at = tree_.count - 1; at >= 0; --at) {
      swept_.number_vectors(at);
      // Going up takes a product for each variant of each link, and going down some for each row.
      goes_up_[at] &= sizes_[at] <= kMostVariants && links(at) * sizes_[at] <= rows_;
      if (at == 0) break;
      sizes_[swept_.parent_of(at)] += sizes_[at];
      goes_up_[swept_.parent_of(at)] &= goes_up_[at];
    }
  }

  // out(i) = the node's message from the belief in(i), for i < count and these two cells.
  template <class In>
  void send_up(int at, Code parent_cell, Code cell, Index count, In in, simd::Strided<double> out) {
    const LatentNode& node = swept_.node(at);
    const Index width = node.parent_states;
    for (Index above = 0; above < (parent_cell == kMissing ? 2 : 1); ++above) {
      for (Index value = 0; value < (cell == kMissing ? 2 : 1); ++value) {
        const Index block = (above + parent_cell % 2) * 2 + value + cell % 2;
        const simd::Strided matrix(
            swept_.blocks.entries + swept_.blocks.starts[at] + block * block_size(node), width);
        const auto from = [=](Index i) { return in(i) + value * pitch(node.states); };
        const simd::Strided to(out.data + above * width, out.stride);
        if (value == 0) {
          simd::multiply<false>(count, node.states, width, from, matrix, to);
        } else {
          simd::multiply<true>(count, node.states, width, from, matrix, to);
        }
      }
    }
  }

  // For each pattern, the belief over hidden states in the variant of the node's own cell, on the
  // scale of the pattern's belief.
  void form_own_variants(int at, simd::Strided<double> out) {
    const Index states = swept_.node(at).states;
    double log_scales[kMaxCircuitRows] = {};
    for (int child = at + 1; child < at + sizes_[at]; child += sizes_[child]) {
      const simd::Strided flipped(room(scratch_.flipped_messages, links(child) * states), states);
      for_each_group(child, [&](const LinkGroup& group, Index link) {
        if (group.parent_cell == kMissing) return;
        const Offset* sources = swept_.circuit.sources + group.first_link;
        send_up(child, variant_of(group.parent_cell), group.cell, group.links,
                [&](Index i) { return numbers_ + sources[i]; }, {flipped(link), states});
      });
      for (Index p = 0; p < patterns(at); ++p) {
        if (is_missing(at, p)) continue;
        const Offset message = swept_.message(child, p);
        log_scales[p] += log_scale_of(message) +
                         absorb(out(p), flipped(swept_.link_of(message)), states, child == at + 1);
      }
    }
    for (Index p = 0; p < patterns(at); ++p) {
      const Offset belief = swept_.pattern(at, p).belief;
      if (sizes_[at] == 1 || is_missing(at, p)) {
        const double* same = numbers_ + belief + (is_missing(at, p) ? pitch(states) : 0);
        for (Index h = 0; h < states; ++h) out(p)[h] = same[h];
      } else {
        const double log_scale = log_scales[p] - log_scale_of(belief);
        const double scale = __builtin_exp(simd::min(log_scale, kLargestLogRatio));
        for (Index h = 0; h < states; ++h) out(p)[h] *= scale;
      }
    }
  }

  // For each link and each node of the subtree in turn, the message in that node's variant, divided
  // by the link's own message. Each takes node.height() numbers.
  const double* variant_messages(int at, int depth) {
    const LatentNode& node = swept_.node(at);
    const Index size = sizes_[at], length = 2 * pitch(node.states), height = node.height();
    const simd::Strided beliefs(
        room(scratch_.variant_beliefs[depth + 1], patterns(at) * size * length), size * length);
    form_own_variants(at, beliefs);
    for (int child = at + 1; child < at + size; child += sizes_[child]) {
      const double* below = variant_messages(child, depth + 1);
      for (Index p = 0; p < patterns(at); ++p) {
        const Pattern pattern = swept_.pattern(at, p);
        const double* ratio =
            below + swept_.link_of(swept_.message(child, p)) * sizes_[child] * length;
        double* __restrict to = beliefs(p) + (child - at) * length;
        for (int k = 0; k < sizes_[child]; ++k, to += length, ratio += length) {
          for (Index s = 0; s < pattern.length; ++s)
            to[s] = numbers_[pattern.belief + s] * ratio[s];
        }
      }
    }
    const simd::Strided messages(room(scratch_.variant_messages[depth], links(at) * size * height),
                                 size * height);
    for_each_group(at, [&](const LinkGroup& group, Index link) {
      const double* sources[kMaxCircuitRows];
      for (Index i = 0; i < group.links; ++i) sources[i] = beliefs(swept_.sender(at, link + i));
      for (Index k = 0; k < size; ++k) {
        send_up(at, group.parent_cell, k == 0 ? variant_of(group.cell) : group.cell, group.links,
                [&](Index i) { return sources[i] + k * length; },
                {messages(link) + k * height, messages.stride});
      }
      const Index used = swept_.message_length(at, group);
      for (Index i = 0; i < group.links; ++i) {
        for (Index s = 0; s < used; s += simd::kLanes<double>) {
          const auto inverse = 1 / simd::load(numbers_ + group.messages + i * used + s);
          double* variant = messages(link + i) + s;
          for (Index k = 0; k < size; ++k, variant += height) {
            simd::store(variant, simd::load(variant) * inverse);
          }
        }
      }
    });
    return messages.data;
  }

  // The ratios of a subtree whose variants go up, given its parent's posteriors in `slot`.
  void read_ratios(int at, Index slot) {
    const double* variants = variant_messages(at, 0);
    const Index height = swept_.node(at).height(), size = sizes_[at];
    for (Index row = 0; row < rows_; ++row) {
      const int above = patterns_[slot * rows_ + row];
      const double* variant = variants + swept_.link_of(swept_.message(at, above)) * size * height;
      const Index used = swept_.pattern(swept_.parent_of(at), above).length;
      for (Index k = 0; k < size; ++k) {
        ratios_[(at + k) * rows_ + row] = dot(posterior(slot, row), variant + k * height, used);
      }
    }
  }

  // From the parent's posteriors to the node's own, and to its ratios.
  void send_down(int at) {
    const LatentNode& node = swept_.node(at);
    const simd::Strided<double> variants(
        room(scratch_.variant_beliefs[0], patterns(at) * node.states), node.states);
    form_own_variants(at, variants);
    const LinkGroup* group_of[kMaxCircuitRows];
    for_each_group(at, [&](const LinkGroup& group, Index link) {
      for (Index i = 0; i < group.links; ++i) group_of[link + i] = &group;
    });
    Offset messages[kMaxCircuitRows] = {};
    for (Index row = 0; row < rows_; ++row) {
      messages[row] = swept_.message(at, patterns_[node.parent_slot() * rows_ + row]);
    }
    const Index stride = tree_.widest + kPitchStep;
    double* products = scratch_.products.reserve(2 * kChunk * stride);
    const simd::Strided outside(products, stride), priors(products + kChunk * stride, stride);
    for (Code cell = 0; cell <= kMissing; ++cell) {
      const Index height = node.parent_states * (cell == kMissing ? 2 : 1);
      const simd::Strided matrix(swept_.tables + node.table + cell % 2 * height * node.width(),
                                 node.width());
      for (Index next = 0; next < rows_;) {
        Index chunk[kChunk] = {}, count = 0;
        for (; next < rows_ && count < kChunk; ++next) {
          chunk[count] = next;
          count += group_of[swept_.link_of(messages[next])]->parent_cell == cell;
        }
        for (Index i = 0; i < count; ++i) {
          const double* above = posterior(node.parent_slot(), chunk[i]);
          const double* message = numbers_ + messages[chunk[i]];
          for (Index s = 0; s < height; ++s) outside(i)[s] = above[s] / message[s];
        }
        simd::multiply<false>(count, height, node.width(), outside, matrix, priors);
        for (Index i = 0; i < count; ++i) {
          const Index link = swept_.link_of(messages[chunk[i]]);
          const int pattern = swept_.sender(at, link);
          settle(at, chunk[i], pattern, group_of[link]->cell, priors(i), variants(pattern));
        }
      }
    }
  }

  // `prior` is over the node's states, given the cells outside its subtree.
  TREESKETCH_INLINE void settle(int at, Index row, int pattern, Code cell, const double* prior,
                                const double* variant) {
    const LatentNode& node = swept_.node(at);
    const Index states = node.states, length = states * (cell == kMissing ? 2 : 1);
    const double* belief = numbers_ + swept_.pattern(at, pattern).belief;
    double* __restrict own = posterior(node.slot, row);
    for (Index s = 0; s < length; ++s) own[s] = prior[cell % 2 * states + s] * belief[s];
    patterns_[node.slot * rows_ + row] = pattern;
    ratios_[at * rows_ + row] = dot(prior + variant_of(cell) * states, variant, states);
  }

  void write(double* out) const {
    alignas(64) Code cells[64];
    for (Index done = 0; done < swept_.count; done += 64) {
      const Index count = lesser(64, swept_.count - done);
      for (int column = 0; column < tree_.count; ++column) {
        unpack_codes<simd::kLevel>(swept_.codes, column, swept_.first + done, count, cells);
        const double* ratios = ratios_ + swept_.position[column] * rows_;
        for (Index i = 0; i < count; ++i) {
          const double ratio = ratios[swept_.pattern_of_row[done + i]];
          const double other = cells[i] == kMissing ? simd::max(1 - ratio, 0.0) : 1;
          double* to = out + ((swept_.first + done + i) * tree_.count + column) * 2;
          const double scale = 1 / (ratio + other);
          to[variant_of(cells[i])] = ratio * scale;
          to[1 - variant_of(cells[i])] = other * scale;
        }
      }
    }
  }

  const SweptCircuit& swept_;
  FlipScratch& scratch_;
  const LatentNodes tree_;
  const double* const numbers_;
  const Index rows_;
  int* const sizes_;     // of each node's subtree, which follows it
  bool* const goes_up_;  // whether its variants do
  // For each slot of the tree and each row.
  int* const patterns_;
  double* const posteriors_;
  double* const ratios_;  // for each node and row
};

}  // namespace

template <>
void leave_out_by_flips<simd::kLevel>(const SweptCircuit& rows, FlipScratch& scratch, double* out) {
  Flips(rows, scratch).run(out);
}

}  // namespace treesketch
