// A number column's distribution, as far as it is needed to turn values into cells and back.
// python/treesketch/table/numbers.py describes positions, pieces and tails.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "table/cells.hpp"
#include "table/codes.hpp"

namespace treesketch {

// The whole number that marks a missing cell of a number column. It is NumPy's NaT.
inline constexpr Index kMissingTick = INT64_MIN;

// value * scale = origin + step * position. A step of 0 means that positions are the values.
struct Grid {
  double scale;
  Index origin;
  Index step;
  double log_off_step;  // added to the score of a value between two positions
};

// At a distance d beyond the extreme, a share (1 + d / scale)^-2 of the tail lies farther out.
struct Tail {
  double scale;
  double reach;
  double log_near;  // the tail's weight up to `reach`
  double log_far;   // and beyond it
};

class Bins {
 public:
  // Piece i runs from starts[i] to the next start, and the last one to `top`. Without a step,
  // these are the bits of doubles.
  Bins(Grid grid, std::vector<Index> starts, Index top, std::vector<Code> cells,
       std::vector<double> log_within, std::array<Tail, 2> tails);

  // In place of a piece. The tails are -1 and the number of pieces.
  static constexpr int kMissing = -2;

  // Finds the pieces of up to kTileRows values, and adds each one's score within its cell to
  // `log_within`. Returns an infinite value if there is one.
  std::optional<double> locate(const Cells& column, Index rows, int* pieces,
                               double* log_within) const;

  // The cell of anything but kMissing. A tail belongs to the piece that it continues.
  Code cell(int piece) const { return cells_[piece + 1]; }
  Code largest_cell() const;

 private:
  template <class T>
  std::optional<double> locate_as(const Cells& column, Index rows, int* pieces,
                                  double* log_within) const;
  template <class T>
  Index key_of(T value, bool& off_step) const;
  void search(const Index* keys, Index count, int* pieces) const;
  double tail_score(bool above, Index key, double value) const;

  Grid grid_;
  std::vector<Index> starts_;  // as keys, padded to a power of two
  Index top_;
  std::vector<Code> cells_;
  std::vector<double> log_within_;
  std::array<Tail, 2> tails_;
};

// For each cell in `cells`, one of its pieces by `cumulative`, and then a uniform position from
// that piece's low to its high. Cell c has the pieces first[c] to first[c + 1] - 1.
template <class T>
void draw_within(std::span<const Code> cells, std::span<const Index> first,
                 const double* cumulative, const T* lows, const T* highs, std::uint64_t seed,
                 T* out);

}  // namespace treesketch
