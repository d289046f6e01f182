// The encoder's vector path: a tile of cells becomes bytes, a column's bytes become bit planes.
#pragma once

#include "table/codes.hpp"

namespace treesketch {

enum class CellType { u8, i8, u16, i16, u32, i32, i64, f32, f64 };

// Calls visit(T{}) with the C++ type of the cells.
template <class Visit>
TREESKETCH_INLINE auto with_cell_type(CellType type, Visit visit) {
  switch (type) {
    case CellType::u8:
      return visit(std::uint8_t{});
    case CellType::i8:
      return visit(std::int8_t{});
    case CellType::u16:
      return visit(std::uint16_t{});
    case CellType::i16:
      return visit(std::int16_t{});
    case CellType::u32:
      return visit(std::uint32_t{});
    case CellType::i32:
      return visit(std::int32_t{});
    case CellType::i64:
      return visit(std::int64_t{});
    case CellType::f32:
      return visit(float{});
    default:
      return visit(double{});
  }
}

// A strided matrix of numbers. Strides are in bytes.
struct Cells {
  const char* data;
  CellType type;
  Index row_stride;
  Index column_stride;
  int columns;
};

// The part of an alphabet that one byte can spell.
struct ByteAlphabet {
  int count;
  bool consecutive;  // keys[i] is keys[0] + i and codes[i] is i
  bool has_blank;
  std::uint8_t blank;  // the key of missing cells
  std::uint8_t keys[256];
  std::uint8_t codes[256];
};

inline constexpr int kStripColumns = 16;
inline constexpr std::uint8_t kNanByte = 0x80;

// Memory that a later tile will read.
struct Ahead {
  // Splits off the first `count` bytes.
  TREESKETCH_INLINE Ahead take(Index count) {
    data += count;
    bytes -= count;
    return {data - count, count};
  }
  TREESKETCH_INLINE void fetch() const {
    for (Index line = 0; line < bytes; line += 64) __builtin_prefetch(data + line, 0, 2);
  }

  const char* data;
  Index bytes;
};

// Copies up to kTileRows rows of up to kStripColumns columns into `tile`, kTileRows bytes a
// column. Types wider than a byte become signed bytes, NaN being kNanByte; returns false if a
// value has no such byte. Meanwhile it fetches `ahead`: the order in which a strip reads is one
// that the processor cannot foresee.
template <Level>
bool load_tile(const Cells& cells, Index rows, Ahead ahead, std::uint8_t* tile);

// Writes one tile of a column. Returns false, leaving it to be written again, if a byte is outside
// the alphabet.
template <Level>
bool pack_tile(const std::uint8_t* bytes, const ByteAlphabet& alphabet, bool may_hold_nan,
               const CodesView& codes, int column, Index first_row);

}  // namespace treesketch
