#include "spn/slice_kernels.hpp"

#include "simd/lanes.hpp"

namespace treesketch::spn {
namespace {

using simd::Words;

constexpr int kLanes = simd::kLanes<Word>;

template <int Vectors>
void count_columns(const BitMatrix& matrix, Index first, const Word* mask, Index mask_stride,
                   Index* counts) {
  Words totals[Vectors] = {};
  for (Index word = 0; word < matrix.words; ++word) {
    const Word* bits = matrix.bits + word * matrix.width + first;
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      totals[v] += simd::popcount(simd::load(bits + v * kLanes) & mask[word * mask_stride]);
    }
  }
  simd::store(counts + first, totals[0]);
  for (int v = 1; v < Vectors; ++v) simd::store(counts + first + v * kLanes, totals[v]);
}

// The bits of `word` that `mask` selects, moved together.
TREESKETCH_INLINE Word extract_bits(Word word, Word mask) {
#ifdef __BMI2__
  return _pext_u64(word, mask);
#else
  Word packed = 0;
  for (word &= mask; word != 0; word &= word - 1) {
    packed |= Word{1} << __builtin_popcountll(mask & ((word & -word) - 1));
  }
  return packed;
#endif
}

}  // namespace

template <>
void count_within<simd::kLevel>(const BitMatrix& matrix, Index first, const Word* mask,
                                Index mask_stride, Index* counts) {
  for (; first + 4 * kLanes <= matrix.width; first += 4 * kLanes) {
    count_columns<4>(matrix, first, mask, mask_stride, counts);
  }
  for (; first < matrix.width; first += kLanes) {
    count_columns<1>(matrix, first, mask, mask_stride, counts);
  }
}

template <>
void mark_positive<simd::kLevel>(const BitMatrix& matrix, const float* weights, float bias,
                                 const float* offsets, Word* marks) {
  constexpr int kRows = simd::kLanes<float>;
  constexpr int kVectors = 64 / kRows;
  for (Index word = 0; word < matrix.words; ++word) {
    const Word* bits = matrix.bits + word * matrix.width;
    simd::Floats scores[kVectors] = {};
    if (offsets != nullptr) __builtin_memcpy(scores, offsets + 64 * word, sizeof scores);
    for (Index indicator = 0; indicator < matrix.width; ++indicator) {
      const simd::Floats weight = simd::splat(weights[indicator]);
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        scores[v] = simd::add_where(bits[indicator] >> v * kRows, scores[v], weight);
      }
    }
    marks[word] = 0;
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v)
      marks[word] |= simd::bits_above(scores[v], -bias) << v * kRows;
  }
}

template <>
void keep_rows<simd::kLevel>(const BitMatrix& matrix, const Word* mask, Word* out) {
  const Index width = matrix.width;
  Index written = 0;
  for (Index word = 0; word < matrix.words; ++word) {
    const Word rows = mask[word];
    if (rows == 0) continue;
    const Word* bits = matrix.bits + word * width;
    Word* target = out + written / 64 * width;
    const int offset = static_cast<int>(written % 64);
    const int kept = __builtin_popcountll(rows);
    for (Index indicator = 0; indicator < width; ++indicator) {
      const Word packed = extract_bits(bits[indicator], rows);
      target[indicator] |= packed << offset;
      if (offset + kept > 64) target[width + indicator] = packed >> 1 >> (63 - offset);
    }
    written += kept;
  }
}

}  // namespace treesketch::spn
