// table[index] in every lane. A short table is held in registers and permuted, which beats loading
// the lanes one by one.
#pragma once

#include "simd/vectors.hpp"

namespace treesketch::simd {
namespace {

// A table after whose end there are 64 more numbers that may be read.
struct PaddedTable {
  TREESKETCH_INLINE double operator[](Index i) const { return entries[i]; }
#ifdef __AVX512F__
  TREESKETCH_INLINE Doubles eight_from(int first) const { return load(entries + first); }
#endif

  const double* entries;
};

// A table that gives `otherwise` for any index from `size` on.
struct BoundedTable {
  TREESKETCH_INLINE double operator[](Index i) const { return i < size ? entries[i] : otherwise; }
#ifdef __AVX512F__
  TREESKETCH_INLINE Doubles eight_from(int first) const {
    const auto present = static_cast<__mmask8>(_bzhi_u64(0xff, greater(0, size - first)));
    return _mm512_mask_loadu_pd(splat(otherwise), present, entries + first);
  }
#endif

  const double* entries;
  int size;
  double otherwise;
};

TREESKETCH_INLINE Longs as_longs(Longs indices) { return indices; }
TREESKETCH_INLINE Longs as_longs(const std::uint16_t* indices) {
#ifdef __AVX512F__
  return Longs(_mm512_maskz_cvtepu16_epi64(0xff, load_as<__m128i>(indices)));
#else
  return __builtin_convertvector((load_as<Vector<std::uint16_t, kLanes<double> > >(indices)),
                                 Longs);
#endif
}

inline constexpr int kAnyLength = 0;

// Serves indices below `Length`, which `with_length` chooses. They are a vector, or 16-bit codes in
// memory.
template <int Length, class Table>
class LookUp {
 public:
  TREESKETCH_INLINE explicit LookUp(Table table) : table_(table) {
#ifdef __AVX512F__
#pragma GCC unroll 8
    for (int i = 0; i < Length / 8; ++i) held_[i] = table.eight_from(8 * i);
#endif
  }

  template <class Indices>
  TREESKETCH_INLINE Doubles operator[](Indices indices) const {
    if constexpr (Length != kAnyLength) {
      return permute<Length>(as_longs(indices), 0);
    } else {
      Doubles found{};
#pragma GCC unroll 8
      for (int lane = 0; lane < kLanes<double>; ++lane) found[lane] = table_[indices[lane]];
      return found;
    }
  }

 private:
  // Chooses among `Count` entries, from the register `first`.
  template <int Count>
  TREESKETCH_INLINE Doubles permute(Longs index, [[maybe_unused]] int first) const {
#ifdef __AVX512F__
    if constexpr (Count == 8) {
      return _mm512_maskz_permutexvar_pd(0xff, __m512i(index), held_[first]);
    } else if constexpr (Count == 16) {
      return _mm512_permutex2var_pd(held_[first], __m512i(index), held_[first + 1]);
    } else {
      constexpr int kHalf = Count / 2;
      return index < 8 * first + kHalf ? permute<kHalf>(index, first)
                                       : permute<kHalf>(index, first + kHalf / 8);
    }
#else
    return index == 0 ? splat(table_[0]) : index == 1 ? splat(table_[1]) : splat(table_[2]);
#endif
  }

  Table table_;
#ifdef __AVX512F__
  Doubles held_[greater(1, Length / 8)];
#endif
};

// Calls work<Length>() with the quickest `Length` for indices below `end`.
template <class Work>
TREESKETCH_INLINE void with_length(int end, Work work) {
  if constexpr (kLevel == Level::avx512) {
    if (end <= 8) return work.template operator()<8>();
    if (end <= 16) return work.template operator()<16>();
    if (end <= 32) return work.template operator()<32>();
    if (end <= 64) return work.template operator()<64>();
  } else {
    if (end <= 3) return work.template operator()<3>();
  }
  work.template operator()<kAnyLength>();
}

}  // namespace
}  // namespace treesketch::simd
