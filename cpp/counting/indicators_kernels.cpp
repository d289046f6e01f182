#include "counting/indicators.hpp"
#include "simd/elementary.hpp"
#include "simd/lanes.hpp"
#include "table/planes.hpp"

namespace treesketch {
namespace {

using simd::Words;
constexpr int kWords = simd::kLanes<Word>;

// The rows that have `value` in the column.
void match(const CodesView& codes, int column, int value, Index first, Index words,
           const Word* among, Word* out) {
  const auto keep = [&](const Word* plane, Word flip) {
    for (Index i = 0; i < words; i += kWords) {
      simd::store(out + i, simd::load(among + i) & (simd::load(plane + first + i) ^ flip));
    }
    among = out;
  };
  for (int bit = 0; bit < codes.bits(column); ++bit) {
    keep(codes.plane(column, bit), value >> bit & 1 ? 0 : ~Word{0});
  }
  if (value == 0 && (codes.has_missing[column] || codes.bits(column) == 0)) {
    keep(codes.missing(column), ~Word{0});
  }
}

// Both values of a binary column at once.
void split(const Word* plane, Index words, const Word* among, Word* out) {
  for (Index i = 0; i < words; i += kWords) {
    const Words rows = simd::load(among + i);
    const Words ones = simd::load(plane + i);
    simd::store(out + words + i, rows & ones);
    simd::store(out + i, rows & ~ones);
  }
}

// total + addend in the lanes whose bit is set in the string, from the bit `first`.
template <class T>
TREESKETCH_INLINE simd::Vector<T> add_where_set(const Word* string, int first,
                                                simd::Vector<T> total, simd::Vector<T> addend) {
#ifdef __AVX512BW__
  const char* bits = reinterpret_cast<const char*>(string) + first / 8;
  const auto a = __m512i(total), b = __m512i(addend);
  return simd::Vector<T>(sizeof(T) == 2
                             ? _mm512_mask_add_epi16(a, simd::load_as<__mmask32>(bits), a, b)
                             : _mm512_mask_add_epi32(a, simd::load_as<__mmask16>(bits), a, b));
#else
  return total + (addend & simd::lanes_from_bits<T>(string[first / 64] >> first % 64));
#endif
}

// T holds the number of features. Narrower lanes take more rows in each step.
template <class T>
void join(const CodesView codes, const int* group, Index length, Index first, Index count,
          std::uint32_t features, std::uint32_t radix, std::uint32_t* __restrict out) {
  constexpr int kLanes = simd::kLanes<T>;
  constexpr int kRows = lesser(kJoinedRows, greater(64, 8 * kLanes));
  constexpr int Width = kRows / kLanes;
  for (Index word = first / 64; 64 * word < first + count; word += kRows / 64, out += kRows) {
    simd::Vector<T> joint[Width];
    TREESKETCH_EACH(v) joint[v] = simd::Vector<T>{};
    T place = 1;
    for (Index i = length - 1; i >= 0; place *= codes.sizes[group[i--]]) {
      auto addend = simd::splat(place);
      const Word* plane = codes.plane(group[i], 0) + word;
      for (int bits = codes.bits(group[i]); bits > 0; --bits, plane += codes.stride) {
        TREESKETCH_EACH(v) joint[v] = add_where_set<T>(plane, v * kLanes, joint[v], addend);
        addend += addend;
      }
    }
    for (Index i = 0; i < length; ++i) {
      if (!codes.has_missing[group[i]]) continue;
      TREESKETCH_EACH(v) {
        joint[v] = add_where_set<T>(codes.missing(group[i]) + word, v * kLanes, joint[v],
                                    static_cast<T>(features) - joint[v]);
      }
    }
    T values[kRows];
    TREESKETCH_EACH(v) simd::store(values + v * kLanes, joint[v]);
    if (radix == 0) {
      for (int i = 0; i < kRows; ++i) out[i] = values[i];
    } else {
      for (int i = 0; i < kRows; ++i) out[i] = out[i] * radix + values[i];
    }
  }
}

template <class Add>
TREESKETCH_INLINE void for_each_cell(const HistogramRows rows, Add add) {
  constexpr Index kPiece = 512;
  // Finding the cells is vectorised, and leaves two loads and a store for each row.
  alignas(64) std::uint32_t cells[kPiece];
  const auto copies = simd::iota<std::uint32_t>() % kHistogramCopies * rows.copy_stride;
  for (Index first = 0; first < rows.count; first += kPiece) {
    const Index count = lesser(kPiece, rows.count - first);
    for (Index i = 0; i < count; i += simd::kLanes<std::uint32_t>) {
      simd::store(cells + i, simd::load(rows.left + first + i) * rows.width +
                                 simd::load(rows.right + first + i) + copies);
    }
#pragma GCC unroll 8
    for (Index i = 0; i < count; ++i) add(cells[i], first + i);
  }
}

}  // namespace

template <>
void build_indicators<simd::kLevel>(const CodesView& codes, const int* group, Index length,
                                    Index first, Index words, Word* out) {
  __builtin_memset(out, 0xff, words * sizeof(Word));
  for (Index i = greater(0, codes.rows / 64 - first); i < words; ++i) {
    out[i] = simd::live_rows(codes, first + i);
  }
  // Each column splits every string so far; going backwards, it overwrites none that is needed.
  Index features = 1;
  for (Index i = 0; i < length; ++i) {
    const int size = codes.sizes[group[i]];
    const bool is_plain_bit = size == 2 && !codes.has_missing[group[i]];
    for (Index feature = features - 1; feature >= 0; --feature) {
      if (is_plain_bit) {
        split(codes.plane(group[i], 0) + first, words, out + feature * words,
              out + 2 * feature * words);
        continue;
      }
      for (int value = size - 1; value >= 0; --value) {
        match(codes, group[i], value, first, words, out + feature * words,
              out + (feature * size + value) * words);
      }
    }
    features *= size;
  }
}

template <>
void append_joint_values<simd::kLevel>(const CodesView& codes, const int* group, Index length,
                                       Index first, Index count, std::uint32_t radix,
                                       std::uint32_t* out) {
  std::uint32_t features = 1;
  for (Index i = 0; i < length; ++i) features *= codes.sizes[group[i]];
  (features < 1 << 16 ? join<std::uint16_t> : join<std::uint32_t>)(codes, group, length, first,
                                                                   count, features, radix, out);
}

template <>
void add_ones<simd::kLevel>(const HistogramRows& rows, std::uint32_t* histogram) {
  for_each_cell(rows, [=](std::uint32_t cell, Index) { ++histogram[cell]; });
}

template <>
void add_weights<simd::kLevel>(const HistogramRows& rows, const double* weights,
                               double* histogram) {
  for_each_cell(rows, [=](std::uint32_t cell, Index row) { histogram[cell] += weights[row]; });
}

template <>
void add_entropy_terms<simd::kLevel>(const double* counts, Index length, double sign,
                                     double* sums) {
  using simd::Doubles;
  const auto terms = [=](Doubles x) {
    return sign * x * simd::log_of(simd::max(x, simd::splat(__DBL_MIN__)));
  };
  Index i = 0;
  for (; i + simd::kLanes<double> <= length; i += simd::kLanes<double>) {
    simd::store(sums + i, simd::load(sums + i) + terms(simd::load(counts + i)));
  }
  if (i == length) return;
  Doubles rest{};
  for (int lane = 0; i + lane < length; ++lane) rest[lane] = counts[i + lane];
  rest = terms(rest);
  for (int lane = 0; i + lane < length; ++lane) sums[i + lane] += rest[lane];
}

}  // namespace treesketch
