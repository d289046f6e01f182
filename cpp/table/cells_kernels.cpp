#include <type_traits>
#include <utility>

#include "table/cells.hpp"
#include "table/planes.hpp"

namespace treesketch {
namespace {

using simd::Bytes;
using simd::kBytes;
using Byte = std::uint8_t;

// Returns nonzero if a value has no byte.
template <class T>
TREESKETCH_INLINE int narrow(const char* from, Index stride, Index count, Byte* __restrict to) {
  int lost = 0;
  for (Index i = 0; i < count; ++i) {
    const T value = simd::load_as<T>(from + i * stride);
    to[i] = static_cast<Byte>(value);
    if constexpr (sizeof(T) > 1) {
      lost |= static_cast<T>(static_cast<std::int8_t>(value)) != value;
      if constexpr (std::is_unsigned_v<T>) lost |= value > 127;
    }
  }
  return lost;
}

// The same for floating point, where a sum with 1.5 / epsilon leaves the nearest whole number in
// the low bits.
template <class T>
  requires std::is_floating_point_v<T>
TREESKETCH_INLINE int narrow(const char* from, Index stride, Index count, Byte* __restrict to) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
  constexpr T kShift = sizeof(T) == 4 ? 0x1.8p23 : 0x1.8p52;
  Bits lost = 0;
  for (Index i = 0; i < count; ++i) {
    const T value = simd::load_as<T>(from + i * stride);
    const T shifted = value + kShift;
    const Bits nan = -Bits(value != value);
    const Bits fits = -Bits(shifted - kShift == value) & -Bits(value * value <= T(127 * 127));
    to[i] = static_cast<Byte>((__builtin_bit_cast(Bits, shifted) & ~nan) | (kNanByte & nan));
    lost |= ~(fits | nan);
  }
  return lost != 0;
}

// Sixteen bytes from each of the rows 0, 16, 32, ..., side by side.
TREESKETCH_INLINE Bytes load_every_sixteenth(const Byte* from, Index stride) {
#if defined(__AVX512BW__)
  const auto quad = [&](int i) { return simd::load_as<__m128i>(from + 16 * i * stride); };
  __m512i all = _mm512_maskz_broadcast_i32x4(0xffff, quad(0));
  for (int i = 1; i < 4; ++i) all = _mm512_mask_broadcast_i32x4(all, 0xf << 4 * i, quad(i));
  return Bytes(all);
#elif defined(__AVX2__)
  return Bytes(
      _mm256_set_m128i(simd::load_as<__m128i>(from + 16 * stride), simd::load_as<__m128i>(from)));
#else
  static_cast<void>(stride);
  return simd::load(from);
#endif
}

// Within each 16 bytes, the lower (0) or upper (8) halves of a and b, alternating.
template <int Half, std::size_t... I>
TREESKETCH_INLINE Bytes interleave(Bytes a, Bytes b, std::index_sequence<I...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (I / 16 * 16 + Half + I % 16 / 2 + I % 2 * kBytes)...);
}

// kBytes rows of 16 columns. Four perfect shuffles turn each 16 x 16 square.
TREESKETCH_INLINE void transpose(const Byte* from, Index stride, Byte* tile) {
  constexpr auto lanes = std::make_index_sequence<kBytes>();
  Bytes lines[16];
#pragma GCC unroll 16
  for (int i = 0; i < 16; ++i) lines[i] = load_every_sixteenth(from + i * stride, stride);
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    Bytes mixed[16];
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      mixed[2 * i] = interleave<0>(lines[i], lines[i + 8], lanes);
      mixed[2 * i + 1] = interleave<8>(lines[i], lines[i + 8], lanes);
    }
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) lines[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < 16; ++i) simd::store(tile + i * kTileRows, lines[i]);
}

template <class T>
bool load_typed(const Cells& cells, Index rows, Byte* tile) {
  constexpr Index kSize = sizeof(T);
  int lost = 0;
  Index done = 0;
  if (cells.column_stride == kSize && cells.columns == kStripColumns) {
    for (; done + kBytes <= rows; done += kBytes) {
      const char* from = cells.data + done * cells.row_stride;
      if constexpr (kSize == 1) {
        transpose(reinterpret_cast<const Byte*>(from), cells.row_stride, tile + done);
      } else {
        T gathered[kBytes][kStripColumns];
        Byte narrowed[kBytes * kStripColumns];
        for (int row = 0; row < kBytes; ++row) {
          __builtin_memcpy(gathered[row], from + row * cells.row_stride, sizeof gathered[row]);
        }
        lost |= narrow<T>(reinterpret_cast<char*>(gathered), kSize, sizeof narrowed, narrowed);
        transpose(narrowed, kStripColumns, tile + done);
      }
    }
  }
  for (int column = 0; done < rows && column < cells.columns; ++column) {
    const char* from = cells.data + done * cells.row_stride + column * cells.column_stride;
    Byte* to = tile + column * kTileRows + done;
    lost |= cells.row_stride == kSize ? narrow<T>(from, kSize, rows - done, to)
                                      : narrow<T>(from, cells.row_stride, rows - done, to);
  }
  return lost == 0;
}

template <bool Consecutive>
bool pack(const Byte* bytes, const ByteAlphabet& alphabet, bool has_blank, Byte blank,
          const CodesView codes, int column, Index first_row) {
  constexpr int kParts = 64 / kBytes;
  const int bits = codes.bits(column);
  const int count = alphabet.count;
  const Byte lowest = alphabet.keys[0];
  Word* const planes = codes.plane(column, 0);
  const Index words = lesser(kTileWords, ceil_div(codes.rows - first_row, 64));
  for (Index i = 0; i < words; ++i) {
    Bytes keys[kParts], code[kParts], known[kParts], absent[kParts];
    for (int part = 0; part < kParts; ++part) {
      keys[part] = simd::load(bytes + i * 64 + part * kBytes);
      if constexpr (Consecutive) {
        code[part] = keys[part] - lowest;
        known[part] = Bytes(code[part] <= static_cast<Byte>(count - 1));
      } else {
        code[part] = simd::splat<Byte>(255);
        for (int label = 0; label < count; ++label) {
          code[part] =
              keys[part] == alphabet.keys[label] ? simd::splat(alphabet.codes[label]) : code[part];
        }
        known[part] = Bytes(code[part] != 255);
      }
      absent[part] = Bytes(keys[part] == blank);
    }
    const Index word = first_row / 64 + i;
    const Word live = simd::live_rows(codes, word);
    const Word missing = has_blank ? simd::gather_bit(absent, 7) & live : 0;
    const Word present = live & ~missing;
    if ((present & ~simd::gather_bit(known, 7)) != 0) return false;
    for (int bit = 0; bit < bits && bit < 8; ++bit) {
      planes[bit * codes.stride + word] = simd::gather_bit(code, bit) & present;
    }
    if (missing != 0) {
      codes.missing(column)[word] = missing;
      codes.note_missing(column);
    }
  }
  return true;
}

}  // namespace

template <>
bool load_tile<simd::kLevel>(const Cells& cells, Index rows, std::uint8_t* tile) {
  return with_cell_type(cells.type,
                        [&](auto zero) { return load_typed<decltype(zero)>(cells, rows, tile); });
}

template <>
bool pack_tile<simd::kLevel>(const std::uint8_t* bytes, const ByteAlphabet& alphabet,
                             bool may_hold_nan, const CodesView& codes, int column,
                             Index first_row) {
  const bool has_blank = may_hold_nan || alphabet.has_blank;
  const Byte blank = may_hold_nan ? kNanByte : alphabet.blank;
  return alphabet.consecutive
             ? pack<true>(bytes, alphabet, has_blank, blank, codes, column, first_row)
             : pack<false>(bytes, alphabet, has_blank, blank, codes, column, first_row);
}

}  // namespace treesketch
