// Between bit planes and vectors of codes. Included by kernels only.
#pragma once

#include "simd/vectors.hpp"
#include "table/codes.hpp"

namespace treesketch::simd {
namespace {

// The codes of the rows from `row`, a multiple of the lane count. A missing cell is the column's
// size. T is an unsigned integer type that holds it.
template <class T>
TREESKETCH_INLINE Vector<T> load_codes(const CodesView& codes, int column, Index row) {
  const Index word = row >> 6;
  const int shift = static_cast<int>(row & 63);
  Vector<T> lanes{};
  for (int bit = 0; bit < codes.bits(column); ++bit) {
    lanes |= lanes_from_bits<T>(codes.plane(column, bit)[word] >> shift) &
             splat(static_cast<T>(Word{1} << bit));
  }
  if (codes.has_missing[column]) {
    lanes |= lanes_from_bits<T>(codes.missing(column)[word] >> shift) &
             static_cast<T>(codes.sizes[column]);
  }
  return lanes;
}

// The rows of a word that exist.
TREESKETCH_INLINE Word live_rows(const CodesView& codes, Index word) {
  const Index left = codes.rows - word * 64;
  return left >= 64 ? ~Word{0} : left <= 0 ? 0 : (Word{1} << left) - 1;
}

// One bit of each of 64 bytes.
TREESKETCH_INLINE Word gather_bit(const Bytes* bytes, int bit) {
  Word word = 0;
  for (int part = 0; part < 64 / kBytes; ++part) {
    word |= top_bits(bit == 7 ? bytes[part] : Bytes(Words(bytes[part]) << (7 - bit)))
            << (part * kBytes % 64);
  }
  return word;
}

}  // namespace
}  // namespace treesketch::simd
