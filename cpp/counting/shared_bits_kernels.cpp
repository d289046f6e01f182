#include "counting/shared_bits.hpp"
#include "simd/lanes.hpp"

namespace treesketch {
namespace {

using simd::Doubles;
using simd::Words;

constexpr int kWords = simd::kLanes<Word>;
constexpr int kBlockRows = 4;
constexpr int kBlockColumns = simd::kRegisters == 32 ? 4 : 2;

template <int Rows, int Columns>
TREESKETCH_INLINE void weigh_block(const Word* const* left, const Word* const* right, Index words,
                                   const double* weights, double* shared, Index stride) {
  constexpr int kStep = simd::kLanes<double>;
  simd::Doubles sums[Rows][Columns] = {};
  const auto where = [](const Word* string, Index row, simd::Doubles value) {
    const auto byte = reinterpret_cast<const std::uint8_t*>(string)[row >> 3];
    return simd::keep_where(byte >> (row & 7 & -kStep), value);
  };
  for (Index row = 0; row < 64 * words; row += kStep) {
    simd::Doubles others[Columns];
#pragma GCC unroll 4
    for (int j = 0; j < Columns; ++j) others[j] = where(right[j], row, simd::splat(1.0));
#pragma GCC unroll 4
    for (int i = 0; i < Rows; ++i) {
      const simd::Doubles weight = where(left[i], row, simd::load(weights + row));
#pragma GCC unroll 4
      for (int j = 0; j < Columns; ++j) sums[i][j] += weight * others[j];
    }
  }
  for (int i = 0; i < Rows; ++i) {
    for (int j = 0; j < Columns; ++j) shared[i * stride + j] += simd::sum(sums[i][j]);
  }
}

template <int Rows, int Columns>
void count_block(const Word* const* left, Index rows, const Word* const* right, Index columns,
                 Index words, const double* weights, double* shared, Index stride) {
  if constexpr (Rows > 1) {
    if (rows < Rows) {
      return count_block<Rows - 1, Columns>(left, rows, right, columns, words, weights, shared,
                                            stride);
    }
  }
  if constexpr (Columns > 1) {
    if (columns < Columns) {
      return count_block<Rows, Columns - 1>(left, rows, right, columns, words, weights, shared,
                                            stride);
    }
  }
  if (weights != nullptr)
    return weigh_block<Rows, Columns>(left, right, words, weights, shared, stride);
  Words sums[Rows][Columns] = {};
  for (Index word = 0; word < words; word += kWords) {
    Words others[Columns];
#pragma GCC unroll 4
    for (int j = 0; j < Columns; ++j) others[j] = simd::load(right[j] + word);
#pragma GCC unroll 4
    for (int i = 0; i < Rows; ++i) {
      const Words bits = simd::load(left[i] + word);
#pragma GCC unroll 4
      for (int j = 0; j < Columns; ++j) sums[i][j] += simd::popcount(bits & others[j]);
    }
  }
  // Four counts of 16 bits share one sum across the lanes.
#pragma GCC unroll 4
  for (int i = 0; i < Rows; ++i) {
    Words packed{};
#pragma GCC unroll 4
    for (int j = 0; j < Columns; ++j) packed |= sums[i][j] << 16 * j;
    const Word counts = simd::sum(packed);
    for (int j = 0; j < Columns; ++j) shared[i * stride + j] += int(counts >> 16 * j & 0xffff);
  }
}

// For each four rows of a word, the weighted sums of every subset of them.
struct SubsetSums {
  static constexpr int Width = kSubsetSumStrings / kWords;
  static constexpr int kTable = 16 * kSubsetSumStrings;
  using Sums = simd::Pack<Doubles, Width>;

  // `bits` is the word of each right string.
  TREESKETCH_INLINE void fill(const Word* bits, const double* weights) {
    for (int row = 0; row < 64; row += 4) {
      Sums* sums = of_subset[row / 4];
      sums[0] = Sums{};
#pragma GCC unroll 4
      for (int r = 0; r < 4; ++r) {
        const Sums weighted = Sums::of([&](int v) {
          const Words has_row = -(simd::load(bits + v * kWords) >> (row + r) & 1);
          return Doubles(has_row & Words(simd::splat(weights[row + r])));
        });
#pragma GCC unroll 8
        for (int subset = 0; subset < 1 << r; ++subset)
          sums[subset + (1 << r)] = sums[subset] + weighted;
      }
    }
  }

  // The byte k of `picks` chooses the sums of rows 8k to 8k + 3, and byte 8 + k those of the next
  // four. Each is an offset in doubles, so that a look-up needs no arithmetic.
  TREESKETCH_INLINE static void write_picks(Word rows, std::uint8_t* picks) {
    static_assert(sizeof(Sums) == 16 * sizeof(double));
    constexpr Word kHighNibbles = 0xf0f0f0f0f0f0f0f0;
    simd::store(picks, rows << 4 & kHighNibbles);
    simd::store(picks + 8, rows & kHighNibbles);
  }

  TREESKETCH_INLINE void add_picked(const std::uint8_t* picks, Sums& total) const {
    const auto* sums = reinterpret_cast<const double*>(of_subset);
    Sums even = total, odd{};
#pragma GCC unroll 1  // Unrolled, it runs out of registers for addresses.
    for (int k = 0; k < 8; k += 2, sums += 4 * kTable) {
      even = even + (Sums::at(sums + picks[k]) + Sums::at(sums + kTable + picks[8 + k]));
      odd = odd + (Sums::at(sums + 2 * kTable + picks[k + 1]) +
                   Sums::at(sums + 3 * kTable + picks[9 + k]));
    }
    total = even + odd;
  }

  Sums of_subset[16][16];
};

// Transposes the 64 x 64 bits in each lane, by swapping ever smaller blocks.
template <int Half = 32>
TREESKETCH_INLINE void transpose_bits(Words* block) {
  constexpr Word kLowHalves = ~Word{0} / ((Word{1} << Half) + 1);
  for (int first = 0; first < 64; first += 2 * Half) {
#pragma GCC unroll 4
    for (int i = first; i < first + Half; ++i) {
      const Words swapped = (block[i] >> Half ^ block[i + Half]) & kLowHalves;
      block[i] ^= swapped << Half;
      block[i + Half] ^= swapped;
    }
  }
  if constexpr (Half > 1) transpose_bits<Half / 2>(block);
}

// rows[r] gets bit r of each of up to 64 * kWords strings.
void strings_to_rows(const Word* const* strings, Index count, Index words, Words* rows) {
  for (Index word = 0; word < words; ++word, rows += 64) {
    for (int i = 0; i < 64; ++i) {
      Words bits{};
#pragma GCC unroll 8
      for (int lane = 0; lane < kWords; ++lane) {
        bits[lane] = strings[lesser(64 * lane + i, count - 1)][word];
      }
      rows[i] = bits;
    }
    transpose_bits(rows);
  }
}

constexpr int kAddedBits = 4;
constexpr int kAddedRows = 1 << kAddedBits;

// Writes `first` plus the position of each set bit, and may write 64 entries in all.
#ifdef __AVX512VBMI2__
TREESKETCH_INLINE void list_bits(Word bits, std::uint16_t first, std::uint16_t* list) {
  const __m512i positions = _mm512_maskz_compress_epi8(bits, __m512i(simd::iota<std::uint8_t>()));
  const auto widened = [&](__m256i half) {
    return simd::Vector<std::uint16_t>(_mm512_maskz_cvtepu8_epi16(~0U, half)) + first;
  };
  simd::store(list, widened(_mm512_maskz_extracti64x4_epi64(0xf, positions, 0)));
  if (__builtin_popcountll(bits) <= 32) return;
  simd::store(list + 32, widened(_mm512_maskz_extracti64x4_epi64(0xf, positions, 1)));
}
#else
TREESKETCH_INLINE void list_bits(Word bits, std::uint16_t first, std::uint16_t* list) {
  // Writing eight, wanted or not, is cheaper than a branch that cannot be predicted.
  for (; bits != 0; list += 8) {
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i, bits &= bits - 1) {
      list[i] = static_cast<std::uint16_t>(first + __builtin_ctzll(bits | Word{1} << 63));
      asm("" ::: "memory");  // Or the compiler gathers them in a vector, which is slower.
    }
  }
}
#endif

// The positions of a string's set bits, padded with `filler` to a multiple of kAddedRows.
TREESKETCH_INLINE Index list_rows(const Word* string, Index words, std::uint16_t filler,
                                  std::uint16_t* list) {
  Index length = 0;
  for (Index word = 0; word < words; ++word) {
    const Word bits = string[word];
    list_bits(bits, static_cast<std::uint16_t>(64 * word), list + length);
    length += __builtin_popcountll(bits);
  }
  for (int i = 0; i < kAddedRows; ++i) list[length + i] = filler;
  return round_up(length, kAddedRows);
}

// Adds 2^Bit listed rows to the planes below `Bit` by carry-save adders, and returns the carry.
template <int Bit>
TREESKETCH_INLINE Words add_rows(const Words* rows, const std::uint16_t* list, Words* planes) {
  if constexpr (Bit == 0) {
    return rows[*list];
  } else {
    const Words a = add_rows<Bit - 1>(rows, list, planes);
    const Words b = add_rows<Bit - 1>(rows, list + (1 << (Bit - 1)), planes);
    const Words c = planes[Bit - 1];
    planes[Bit - 1] = a ^ b ^ c;
    return (a & b) | ((a | b) & c);
  }
}

}  // namespace

template <>
void count_shared_bits<simd::kLevel>(const StringPairs& pairs, const double* weights,
                                     double* shared) {
  const auto [left, left_count, right, right_count, words, upper_only] = pairs;
  for (Index i = 0; i < left_count; i += kBlockRows) {
    for (Index j = upper_only ? i : 0; j < right_count; j += kBlockColumns) {
      count_block<kBlockRows, kBlockColumns>(left + i, left_count - i, right + j, right_count - j,
                                             words, weights, shared + i * right_count + j,
                                             right_count);
    }
  }
}

template <>
void weigh_by_subset_sums<simd::kLevel>(const StringPairs& pairs, const double* weights,
                                        double* shared) {
  using Sums = SubsetSums::Sums;
  constexpr Index kMostLeft = 272;  // Their totals and the tables nearly fit the first-level cache.
  SubsetSums tables;
  Sums totals[kMostLeft];
  std::uint8_t picks[kMostLeft][16];
  for (Index j = 0; j < pairs.right_count; j += kSubsetSumStrings) {
    const Index columns = lesser(kSubsetSumStrings, pairs.right_count - j);
    const Index left_end = pairs.upper_only ? j + columns : pairs.left_count;
    for (Index first = 0; first < left_end; first += kMostLeft) {
      const Index count = lesser(kMostLeft, left_end - first);
      const Word* const* left = pairs.left + first;
      for (Index i = 0; i < count; ++i) totals[i] = Sums{};
      for (Index word = 0; word < pairs.words; ++word) {
        Word bits[kSubsetSumStrings] = {};
        for (Index c = 0; c < columns; ++c) bits[c] = pairs.right[j + c][word];
        for (Index i = 0; i < count; ++i) SubsetSums::write_picks(left[i][word], picks[i]);
        tables.fill(bits, weights + 64 * word);
        for (Index i = 0; i < count; ++i) tables.add_picked(picks[i], totals[i]);
      }
      for (Index i = 0; i < count; ++i) {
        double* to = shared + (first + i) * pairs.right_count + j;
        for (int c = 0; c < columns; ++c) to[c] += totals[i].lane(c);
      }
    }
  }
}

template <>
void add_listed_rows<simd::kLevel>(const StringPairs& pairs, const ListedRows& listed) {
  constexpr Index kStrings = 64 * kWords;
  constexpr Index kZeroRow = 64 * kListedWords;
  const Index panels = ceil_div(pairs.right_count, kStrings);
  const auto rows_of = [&](Index panel) {
    return reinterpret_cast<Words*>(listed.rows) + panel * (kZeroRow + 1);
  };
  for (Index panel = 0; panel < panels; ++panel) {
    strings_to_rows(pairs.right + panel * kStrings, pairs.right_count - panel * kStrings,
                    pairs.words, rows_of(panel));
    rows_of(panel)[kZeroRow] = Words{};
  }
  std::uint16_t list[kZeroRow + kAddedRows];
  for (Index i = 0; i < pairs.left_count; ++i) {
    const Index length = list_rows(pairs.left[i], pairs.words, kZeroRow, list);
    auto* counters = reinterpret_cast<Words*>(listed.counters + i * kCounterBits * listed.width);
    for (Index panel = pairs.upper_only ? i / kStrings : 0; panel < panels && length > 0; ++panel) {
      const Words* rows = rows_of(panel);
      Words planes[kCounterBits];
#pragma GCC unroll 16
      for (int bit = 0; bit < kCounterBits; ++bit)
        planes[bit] = counters[panel * kCounterBits + bit];
      for (Index done = 0; done < length; done += kAddedRows) {
        Words carry = add_rows<kAddedBits>(rows, list + done, planes);
#pragma GCC unroll 16
        for (int bit = kAddedBits; bit < kCounterBits; ++bit) {
          const Words next = planes[bit] & carry;
          planes[bit] ^= carry;
          carry = next;
        }
      }
#pragma GCC unroll 16
      for (int bit = 0; bit < kCounterBits; ++bit)
        counters[panel * kCounterBits + bit] = planes[bit];
    }
  }
}

template <>
void drain_counters<simd::kLevel>(const StringPairs& pairs, const ListedRows& listed,
                                  double* shared) {
  using Count = std::uint16_t;
  for (Index i = 0; i < pairs.left_count; ++i, shared += pairs.right_count) {
    Word* counters = listed.counters + i * kCounterBits * listed.width;
    for (Index word = 0; 64 * word < pairs.right_count; ++word) {
      Word* planes = counters + word / kWords * kWords * kCounterBits + word % kWords;
      Count counts[64];
      for (int first = 0; first < 64; first += simd::kLanes<Count>) {
        simd::Vector<Count> lanes{};
        for (int bit = kCounterBits - 1; bit >= 0; --bit) {
          lanes += lanes - simd::lanes_from_bits<Count>(planes[bit * kWords] >> first);
        }
        simd::store(counts + first, lanes);
      }
      const Index columns = lesser(64, pairs.right_count - 64 * word);
      for (Index j = 0; j < columns; ++j) shared[64 * word + j] += counts[j];
    }
    __builtin_memset(counters, 0, kCounterBits * listed.width * sizeof(Word));
  }
}

}  // namespace treesketch
