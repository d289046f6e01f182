// A block of rows as bit planes: the form in which the whole core reads data.
//
// A column of n categories has ceil(log2 n) planes for the bits of its codes and one that marks
// missing cells. A plane holds 64 rows a word, padded to whole tiles. Missing cells and the
// padding have code bits of zero.
#pragma once

#include <span>
#include <vector>

#include "common/buffer.hpp"
#include "common/dispatch.hpp"

namespace treesketch {

using Word = std::uint64_t;
using Code = std::uint16_t;

inline constexpr Index kTileRows = 512;
inline constexpr Index kTileWords = kTileRows / 64;
inline constexpr int kMaxCategories = 4096;

// What a kernel sees of Codes.
struct CodesView {
  Index rows;
  int columns;
  Index stride;  // words from one plane to the next
  const int* sizes;
  const Index* first_plane;
  Word* code_planes;
  Word* missing_planes;
  std::uint8_t* has_missing;  // per column

  TREESKETCH_INLINE int bits(int column) const {
    return static_cast<int>(first_plane[column + 1] - first_plane[column]);
  }
  TREESKETCH_INLINE Word* plane(int column, int bit) const {
    return code_planes + (first_plane[column] + bit) * stride;
  }
  TREESKETCH_INLINE Word* missing(int column) const { return missing_planes + column * stride; }
  // Threads that fill different rows of one column may all call this.
  TREESKETCH_INLINE void note_missing(int column) const {
    __atomic_store_n(has_missing + column, 1, __ATOMIC_RELAXED);
  }
};

// Rows [first, first + count) of a column to and from one code a row, a missing cell being the
// column's size. `first` is a multiple of 64 and the arrays have room for `count` rounded up to
// one; pack_codes also needs `count` to be a multiple of 64 unless it ends at the last row.
template <Level>
void unpack_codes(const CodesView& codes, int column, Index first, Index count, Code* out);
template <Level>
void unpack_bytes(const CodesView& codes, int column, Index first, Index count, std::uint8_t* out);
template <Level>
void pack_codes(const CodesView& codes, int column, Index first, Index count, const Code* values);

class Codes {
 public:
  // Every cell has the code 0.
  Codes(std::vector<int> sizes, Index rows);
  static Codes all_missing(std::vector<int> sizes, Index rows);

  Index rows() const { return view_.rows; }
  int columns() const { return view_.columns; }
  const std::vector<int>& sizes() const { return sizes_; }
  const CodesView& view() const { return view_; }
  bool has_missing(int column) const { return has_missing_[column] != 0; }
  bool any_missing() const;

  void unpack(int column, Index first, Index count, Code* out) const;
  void pack(int column, Index first, Index count, const Code* values);

  // All codes, a column after another. T is Code, or uint8_t if every code fits.
  template <class T>
  void unpack_all(T* out) const;
  static Codes pack_all(std::vector<int> sizes, Index rows, const Code* values);

  Codes take(std::span<const Index> picked) const;
  // The first `width` columns. Any past the last are constant, with one category.
  Codes resized(int width) const;

 private:
  std::vector<int> sizes_;
  std::vector<Index> first_plane_;
  std::vector<std::uint8_t> has_missing_;
  Buffer<Word> code_planes_;
  Buffer<Word> missing_planes_;
  CodesView view_{};
};

}  // namespace treesketch
