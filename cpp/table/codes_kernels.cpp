#include "table/planes.hpp"

namespace treesketch {
namespace {

using simd::Bytes;
using simd::kBytes;

template <class T>
void unpack(const CodesView codes, int column, Index first, Index count, T* __restrict out) {
  for (Index row = 0; row < count; row += simd::kLanes<T>) {
    simd::store(out + row, simd::load_codes<T>(codes, column, first + row));
  }
}

}  // namespace

template <>
void unpack_codes<simd::kLevel>(const CodesView& codes, int column, Index first, Index count,
                                Code* out) {
  unpack(codes, column, first, count, out);
}

template <>
void unpack_bytes<simd::kLevel>(const CodesView& codes, int column, Index first, Index count,
                                std::uint8_t* out) {
  unpack(codes, column, first, count, out);
}

template <>
void pack_codes<simd::kLevel>(const CodesView& codes, int column, Index first, Index count,
                              const Code* values) {
  const auto size = static_cast<Code>(codes.sizes[column]);
  for (Index row = 0; row < count; row += 64) {
    alignas(64) std::uint8_t low[64], high[64], absent[64];
    for (int i = 0; i < 64; ++i) {
      const Code value = values[row + i];
      low[i] = static_cast<std::uint8_t>(value);
      high[i] = static_cast<std::uint8_t>(value >> 8);
      absent[i] = value >= size;
    }
    const auto bit_of = [](const std::uint8_t* bytes, int bit) {
      Bytes parts[64 / kBytes];
      __builtin_memcpy(parts, bytes, sizeof parts);
      return simd::gather_bit(parts, bit);
    };
    const Index word = (first + row) / 64;
    const Word live = simd::live_rows(codes, word);
    const Word missing = bit_of(absent, 0) & live;
    for (int bit = 0; bit < codes.bits(column); ++bit) {
      codes.plane(column, bit)[word] = bit_of(bit < 8 ? low : high, bit % 8) & live & ~missing;
    }
    // Left untouched, the planes of a complete table take no memory.
    if (missing != codes.missing(column)[word]) codes.missing(column)[word] = missing;
    if (missing != 0) codes.note_missing(column);
  }
}

}  // namespace treesketch
