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

constexpr Index kRowStrings = 64 * kWords;

// rows[r] gets bit r of one word of each of up to kRowStrings strings.
void strings_to_rows(const Word* const* strings, Index count, Index word, Words* rows) {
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

// Rows in the order of their pattern, which is their bits in up to eight strings.
struct SortedRows {
  void sort(const Word* const* strings, Index count, Index words) {
    std::uint8_t patterns[64 * kSortedWords];
    for (Index row = 0; row < 64 * words; row += simd::kBytes) {
      simd::Bytes bytes{};
      for (Index i = count - 1; i >= 0; --i) {
        bytes += bytes - simd::lanes_from_bits<std::uint8_t>(strings[i][row / 64] >> row % 64);
      }
      simd::store(patterns + row, bytes);
    }
    // Two counters for each pattern keep a run of equal ones from waiting on one.
    int next[256][2] = {};
    for (Index row = 0; row < 64 * words; row += 2) {
      ++next[patterns[row]][0];
      ++next[patterns[row + 1]][1];
    }
    starts[0] = 0;
    for (int pattern = 0; pattern < 256; ++pattern) {
      starts[pattern + 1] = starts[pattern] + next[pattern][0] + next[pattern][1];
      next[pattern][1] = starts[pattern] + next[pattern][0];
      next[pattern][0] = starts[pattern];
    }
    for (Index row = 0; row < 64 * words; row += 2) {
      order[next[patterns[row]][0]++] = static_cast<std::uint16_t>(row);
      order[next[patterns[row + 1]][1]++] = static_cast<std::uint16_t>(row + 1);
    }
  }

  int starts[257];
  std::uint16_t order[64 * kSortedWords];
};

// The bits of each byte as eight numbers.
struct ByteBits {
  constexpr ByteBits() {
    for (int i = 0; i < 256 * 8; ++i) numbers[i] = i / 8 >> i % 8 & 1;
  }
  alignas(64) double numbers[256 * 8] = {};
};
constexpr ByteBits kByteBits;

// Eight left strings against the right strings of some bytes of each row.
struct PatternSums {
  // From the byte `first` on, in panels of at most `Bytes`.
  template <int Bytes = simd::kRegisters * kWords / 16>
  void add(Index first) const {
    for (; first + Bytes <= stride; first += Bytes) add_panel<Bytes * 8 / kWords>(first);
    if constexpr (Bytes > 1) add<Bytes / 2>(first);
  }

  template <int Width>
  void add_panel(Index first) const {
    using Sums = simd::Pack<Doubles, Width>;
    // By each half of the pattern, which takes two additions where its bits would take four.
    Sums by_half[2][16] = {};
    for (int pattern = 1; pattern < 256; ++pattern) {
      if (sorted.starts[pattern] == sorted.starts[pattern + 1]) continue;
      Sums sums = Sums::filled(0);
      for (int i = sorted.starts[pattern]; i < sorted.starts[pattern + 1]; ++i) {
        const Doubles weight = simd::splat(weights[sorted.order[i]]);
        const std::uint8_t* bits = rows + sorted.order[i] * stride + first;
        TREESKETCH_EACH(v) {
          const int byte = bits[v * kWords / 8];
          // Masks and loads use different parts of the processor, so they take turns.
          sums[v] =
              simd::kLevel == Level::avx512 && v % 2 == 0
                  ? simd::add_where(byte, sums[v], weight)
                  : sums[v] + weight * simd::load(kByteBits.numbers + 8 * byte + v * kWords % 8);
        }
      }
      by_half[0][pattern % 16] = by_half[0][pattern % 16] + sums;
      by_half[1][pattern / 16] = by_half[1][pattern / 16] + sums;
    }
    const Index columns = lesser(Width * kWords, right_count - 8 * first);
    for (int string = 0; string < left_count; ++string) {
      Sums total = Sums::filled(0);
      for (int half = 1; half < 16; ++half) {
        if (half >> string % 4 & 1) total = total + by_half[string / 4][half];
      }
      double numbers[Width * kWords];
      total.store(numbers);
      for (Index j = 0; j < columns; ++j)
        shared[string * right_count + 8 * first + j] += numbers[j];
    }
  }

  const SortedRows& sorted;
  const double* weights;
  const std::uint8_t* rows;
  Index stride;
  Index left_count, right_count;
  double* shared;
};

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
void weigh_sorted_rows<simd::kLevel>(const StringPairs& pairs, const double* weights,
                                     std::uint8_t* rows, double* shared) {
  const Index stride = ceil_div(pairs.right_count, 8);
  for (Index first = 0; first < pairs.right_count; first += kRowStrings) {
    const Index bytes = lesser(simd::kBytes, stride - first / 8);
    for (Index word = 0; word < pairs.words; ++word) {
      Words block[64];
      strings_to_rows(pairs.right + first, pairs.right_count - first, word, block);
      for (int r = 0; r < 64; ++r) {
        __builtin_memcpy(rows + (64 * word + r) * stride + first / 8, block + r, bytes);
      }
    }
  }
  SortedRows sorted;
  for (Index i = 0; i < pairs.left_count; i += 8, shared += 8 * pairs.right_count) {
    const Index count = lesser(8, pairs.left_count - i);
    sorted.sort(pairs.left + i, count, pairs.words);
    PatternSums{sorted, weights, rows, stride, count, pairs.right_count, shared}.add(
        pairs.upper_only ? i / 8 : 0);
  }
}

template <>
void add_listed_rows<simd::kLevel>(const StringPairs& pairs, const ListedRows& listed) {
  constexpr Index kZeroRow = 64 * kListedWords;
  const Index panels = ceil_div(pairs.right_count, kRowStrings);
  const auto rows_of = [&](Index panel) {
    return reinterpret_cast<Words*>(listed.rows) + panel * (kZeroRow + 1);
  };
  for (Index panel = 0; panel < panels; ++panel) {
    for (Index word = 0; word < pairs.words; ++word) {
      strings_to_rows(pairs.right + panel * kRowStrings, pairs.right_count - panel * kRowStrings,
                      word, rows_of(panel) + 64 * word);
    }
    rows_of(panel)[kZeroRow] = Words{};
  }
  std::uint16_t list[kZeroRow + kAddedRows];
  for (Index i = 0; i < pairs.left_count; ++i) {
    const Index length = list_rows(pairs.left[i], pairs.words, kZeroRow, list);
    auto* counters = reinterpret_cast<Words*>(listed.counters + i * kCounterBits * listed.width);
    for (Index panel = pairs.upper_only ? i / kRowStrings : 0; panel < panels && length > 0;
         ++panel) {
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
