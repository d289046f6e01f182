// The one dense product of an EM step: a block's beliefs times a transition. Included by kernels
// only.
//
// Where the processor multiplies bfloat16 at twice the rate, both sides are rounded to it. A
// message is a sum of positive terms, so it is then right to 0.4%, which is far below a step's own
// noise.
#pragma once

#include "factored/training.hpp"
#include "simd/products.hpp"

namespace treesketch {
namespace {

#ifdef __AVX512F__
// Two bfloat16 numbers in the place of one float. Its product with a vector of such pairs adds
// both.
struct NumberPair {
  float bits;
};

struct PairProducts {
  simd::Floats left, right;
};

TREESKETCH_INLINE PairProducts operator*(NumberPair pair, simd::Floats pairs) {
  return {_mm512_set1_ps(pair.bits), pairs};
}

TREESKETCH_INLINE void operator+=(simd::Floats& sums, PairProducts terms) {
  // The intrinsic would need a target of its own, which the tiled product could not inline.
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(terms.left), "v"(terms.right));
}

// Rounds each row and pairs its entries h and h + 16, which halves its length.
inline void pair_up(const float* from, Index rows, Index pitch, float* to) {
  using Bits = simd::Vector<std::uint32_t>;
  const Index half = paired_length(pitch);
  for (Index row = 0; row < rows; ++row, from += pitch, to += half) {
    for (Index h = 0; h < half; h += 16) {
      const Bits low = simd::load_as<Bits>(from + 2 * h) + 0x8000;
      const Bits high =
          2 * h + 16 < pitch ? simd::load_as<Bits>(from + 2 * h + 16) + 0x8000 : Bits{};
      simd::store(to + h, low >> 16 | (high & 0xffff0000));
    }
  }
}
#endif

// Lays the node's transition out for `send_messages`. `scratch` has room for it.
inline void transpose_transition(const TrainingNode& node, [[maybe_unused]] float* scratch) {
  const float* rows = node.factors.transition;
  Index length = padded(node.states);
#ifdef __AVX512F__
  if (node.uses_pairs) {
    pair_up(rows, node.parent_states, length, scratch);
    rows = scratch;
    length = paired_length(length);
  }
#endif
  simd::transpose(rows, node.parent_states, length, node.transposed,
                  spread_pitch(node.parent_states));
}

// `scratch` has room for kRowsPerBlock beliefs.
inline void send_messages(const TrainingNode& node, const float* beliefs, Index count,
                          [[maybe_unused]] float* scratch, simd::Strided<float> messages) {
  const Index pitch = padded(node.states), width = padded(node.parent_states);
  const simd::Strided<const float> transposed(node.transposed, spread_pitch(node.parent_states));
#ifdef __AVX512F__
  if (node.uses_pairs) {
    pair_up(beliefs, count, pitch, scratch);
    const Index half = paired_length(pitch);
    const auto pairs = [=](Index row) {
      return reinterpret_cast<const NumberPair*>(scratch + row * half);
    };
    return simd::multiply<false>(count, half, width, pairs, transposed, messages);
  }
#endif
  simd::multiply<false>(count, node.states, width, simd::Strided(beliefs, pitch), transposed,
                        messages);
}

}  // namespace
}  // namespace treesketch
