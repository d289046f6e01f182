#include "counting/indicators.hpp"
#include "table/planes.hpp"

namespace treesketch {
namespace {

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
void count_shared_bits<simd::kLevel>(const Word* const* left, Index left_count,
                                     const Word* const* right, Index right_count, Index words,
                                     const double* weights, bool upper_only, double* shared) {
  for (Index i = 0; i < left_count; i += kBlockRows) {
    for (Index j = upper_only ? i : 0; j < right_count; j += kBlockColumns) {
      count_block<kBlockRows, kBlockColumns>(left + i, left_count - i, right + j, right_count - j,
                                             words, weights, shared + i * right_count + j,
                                             right_count);
    }
  }
}

template <>
void joint_values<simd::kLevel>(const CodesView& view, const int* group, Index length, Index first,
                                Index count, std::uint32_t* __restrict out) {
  using Values = simd::Vector<std::uint32_t>;
  const CodesView codes = view;
  const Index rows = round_up(count, 64);
  __builtin_memset(out, 0, rows * sizeof *out);
  std::uint32_t features = 1;
  for (Index i = 0; i < length; ++i) {
    const auto size = static_cast<std::uint32_t>(codes.sizes[group[i]]);
    for (Index row = 0; row < rows; row += simd::kLanes<std::uint32_t>) {
      const Values code = simd::load_codes<std::uint32_t>(codes, group[i], first + row);
      const Values joint = simd::load(out + row) * size + code;
      const Values none = simd::splat(features * size);
      simd::store(out + row, code == size ? none : simd::min(joint, none));
    }
    features *= size;
  }
}

}  // namespace treesketch
