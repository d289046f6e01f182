#include <type_traits>
#include <utility>

#include "table/cells.hpp"
#include "table/planes.hpp"

namespace treesketch {
namespace {

using simd::Bytes;
using simd::kBytes;
using Byte = std::uint8_t;
constexpr int kParts = 64 / kBytes;

// Turns cells into bytes, a vector at a time, and remembers whether any had none.
template <class T>
class Narrower {
 public:
  static constexpr int kLanes = lesser(kStripColumns, simd::kLanes<T>);

  // `count` neighbouring cells, a multiple of kLanes.
  TREESKETCH_INLINE void run(const char* from, Index count, Byte* to) {
    for (Index i = 0; i < count; i += kLanes) {
      const Wholes wholes = to_wholes(simd::load_as<Values>(from + i * sizeof(T)));
      const auto low = low_bytes(wholes, std::make_index_sequence<sizeof wholes>());
      __builtin_memcpy(to + i, &low, kLanes);
    }
  }

  // Any number of cells, any distance apart. `to` has room for `count` rounded up to kLanes.
  TREESKETCH_INLINE void column(const char* from, Index stride, Index count, Byte* to) {
    const Index direct = stride == sizeof(T) ? count / kLanes * kLanes : 0;
    if constexpr (sizeof(T) == 1) {
      __builtin_memcpy(to, from, direct);
      for (Index i = direct; i < count; ++i) to[i] = from[i * stride];
      return;
    }
    run(from, direct, to);
    T gathered[kTileRows + kLanes];
    for (Index i = direct; i < count; ++i)
      gathered[i - direct] = simd::load_as<T>(from + i * stride);
    simd::store(gathered + count - direct, Values{});
    run(reinterpret_cast<const char*>(gathered), count - direct, to + direct);
  }

  bool kept_all() const {
    for (int i = 0; i < kLanes; ++i) {
      if (lost_[i] != 0) return false;
    }
    return true;
  }

 private:
  using Values = simd::Vector<T, kLanes>;
  using Wholes = decltype(Values{} == Values{});

  // As a shuffle, since GCC takes a narrowing conversion apart lane by lane.
  template <std::size_t... I>
  TREESKETCH_INLINE static auto low_bytes(Wholes wholes, std::index_sequence<I...> /*bytes*/) {
    const auto bytes = simd::Vector<Byte, sizeof wholes>(wholes);
    return __builtin_shufflevector(bytes, bytes, (I * sizeof(T) % sizeof wholes)...);
  }

  TREESKETCH_INLINE Wholes to_wholes(Values values) {
    if constexpr (std::is_floating_point_v<T>) {
      // A sum with 1.5 / epsilon leaves the nearest whole number in the low bits.
      constexpr T kShift = sizeof(T) == 4 ? 0x1.8p23 : 0x1.8p52;
      const Values shifted = values + kShift;
      const Wholes nan = values != values;  // NOLINT(misc-redundant-expression)
      lost_ |= ~(nan | ((shifted - kShift == values) & (values * values <= T(127 * 127))));
      return nan ? Wholes{} + kNanByte : Wholes(shifted);
    } else {
      if constexpr (std::is_unsigned_v<T>) lost_ |= Wholes(values >> 7);
      lost_ |= (Wholes(values) >> 7) ^ (Wholes(values) >> (8 * sizeof(T) - 1));
      return Wholes(values);
    }
  }

  Wholes lost_{};
};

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
bool load_typed(const Cells& cells, Index rows, Ahead ahead, Byte* tile) {
  constexpr Index kSize = sizeof(T);
  Narrower<T> narrower;
  Index done = 0;
  if (cells.column_stride == kSize && cells.columns == kStripColumns) {
    const Index share = ahead.bytes / (kTileRows / kBytes);
    for (; done + kBytes <= rows; done += kBytes) {
      const char* from = cells.data + done * cells.row_stride;
      ahead.take(share).fetch();
      if constexpr (kSize == 1) {
        transpose(reinterpret_cast<const Byte*>(from), cells.row_stride, tile + done);
      } else {
        Byte narrowed[kBytes * kStripColumns];
        for (int row = 0; row < kBytes; ++row) {
          narrower.run(from + row * cells.row_stride, kStripColumns,
                       narrowed + row * kStripColumns);
        }
        transpose(narrowed, kStripColumns, tile + done);
      }
    }
  }
  for (int column = 0; done < rows && column < cells.columns; ++column) {
    const char* from = cells.data + done * cells.row_stride + column * cells.column_stride;
    Byte* to = tile + column * kTileRows + done;
    if (cells.row_stride == kSize && rows == kTileRows)
      Ahead{from + 2 * kTileRows * kSize, kTileRows * kSize}.fetch();
    narrower.column(from, cells.row_stride, rows - done, to);
  }
  return narrower.kept_all();
}

TREESKETCH_INLINE Word where_equal(const Bytes* keys, Byte key) {
  Bytes equal[kParts];
  for (int part = 0; part < kParts; ++part) equal[part] = Bytes(keys[part] == key);
  return simd::gather_bit(equal, 7);
}

// `spell(keys, write)` calls write(bit, word) for each plane of 64 keys, and returns where it knew
// them.
template <class Spell>
TREESKETCH_INLINE bool pack(const Byte* bytes, bool has_blank, Byte blank, const CodesView& codes,
                            int column, Index first_row, Spell spell) {
  const Index stride = codes.stride;
  const Index rows = lesser(kTileRows, codes.rows - first_row);
  Word* const planes = codes.plane(column, 0) + first_row / 64;
  Word* const missing_plane = codes.missing(column) + first_row / 64;
  __builtin_prefetch(planes + kTileWords, 1);
  Word strays = 0;
  Word holes = 0;
  for (Index i = 0; 64 * i < rows; ++i) {
    Bytes keys[kParts];
    __builtin_memcpy(keys, bytes + 64 * i, sizeof keys);
    Word present = rows - 64 * i < 64 ? (Word{1} << rows % 64) - 1 : ~Word{0};
    if (const Word missing = has_blank ? where_equal(keys, blank) & present : 0) {
      holes |= missing_plane[i] = missing;
      present &= ~missing;
    }
    strays |= present &
              ~spell(keys, [&](int bit, Word word) { planes[bit * stride + i] = word & present; });
  }
  if (holes != 0) codes.note_missing(column);
  return strays == 0;
}

}  // namespace

template <>
bool load_tile<simd::kLevel>(const Cells& cells, Index rows, Ahead ahead, std::uint8_t* tile) {
  return with_cell_type(
      cells.type, [&](auto zero) { return load_typed<decltype(zero)>(cells, rows, ahead, tile); });
}

template <>
bool pack_tile<simd::kLevel>(const std::uint8_t* bytes, const ByteAlphabet& alphabet,
                             bool may_hold_nan, const CodesView& codes, int column,
                             Index first_row) {
  const bool has_blank = may_hold_nan || alphabet.has_blank;
  const Byte blank = may_hold_nan ? kNanByte : alphabet.blank;
  const int bits = static_cast<int>(lesser(8, codes.bits(column)));
  const int count = alphabet.count;
  const Byte first = alphabet.keys[0];
  const auto pack_by = [&](auto spell) {
    return pack(bytes, has_blank, blank, codes, column, first_row, spell);
  };
  const auto by_codes = [&](auto code_of) {
    return pack_by([=](const Bytes* keys, auto write) {
      Bytes code[kParts];
      for (int part = 0; part < kParts; ++part) code[part] = code_of(keys[part]);
      for (int bit = 0; bit < bits; ++bit) write(bit, simd::gather_bit(code, bit));
      return ~where_equal(code, 255);
    });
  };
  if (count == 2 && bits == 1 && alphabet.codes[0] != alphabet.codes[1]) {
    const Byte zero = alphabet.keys[alphabet.codes[0]];
    const Byte one = alphabet.keys[alphabet.codes[1]];
    return pack_by([=](const Bytes* keys, auto write) {
      write(0, where_equal(keys, one));
      return where_equal(keys, one) | where_equal(keys, zero);
    });
  }
  if (alphabet.consecutive) {
    return by_codes([=](Bytes keys) {
      return Bytes(keys - first) | Bytes(keys - first >= static_cast<Byte>(count));
    });
  }
  return by_codes([&](Bytes keys) {
    Bytes code = simd::splat<Byte>(255);
    for (int i = 0; i < count; ++i)
      code = keys == alphabet.keys[i] ? simd::splat(alphabet.codes[i]) : code;
    return code;
  });
}

}  // namespace treesketch
