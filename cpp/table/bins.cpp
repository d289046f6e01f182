#include "table/bins.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "common/parallel.hpp"
#include "common/random.hpp"

namespace treesketch {
namespace {

// Searches run side by side, so that none waits for its own loads.
constexpr int kSearches = 8;
constexpr double kLargestTick = 0x1p63 - 1024;
constexpr Index kDrawsPerTask = 1 << 14;

// Between a double's bits and an integer that sorts as the double does. It is its own inverse.
Index sortable(Index bits) { return bits ^ ((bits >> 63) & INT64_MAX); }

// Halves round away from zero. Unlike std::llround, this is inlined on every processor.
Index nearest_tick(double value) {
  const double held = std::clamp(value, -kLargestTick, kLargestTick);
  return static_cast<Index>(std::abs(held) < 0x1p52 ? held + std::copysign(0.5, held) : held);
}

}  // namespace

Bins::Bins(Grid grid, std::vector<Index> starts, Index top, std::vector<Code> cells,
           std::vector<double> log_within, std::array<Tail, 2> tails)
    : grid_(grid),
      starts_(std::move(starts)),
      top_(top),
      cells_(std::move(cells)),
      log_within_(std::move(log_within)),
      tails_(tails) {
  if (starts_.empty() || cells_.size() != starts_.size() || log_within_.size() != starts_.size() ||
      grid_.step < 0) {
    throw std::invalid_argument("the pieces of a number column are inconsistent");
  }
  if (grid_.step == 0) {
    std::ranges::transform(starts_, starts_.begin(), sortable);
    top_ = sortable(top_);
  }
  starts_.resize(std::bit_ceil(starts_.size()), INT64_MAX);
  cells_.insert(cells_.begin(), Code{cells_.front()});
  cells_.push_back(Code{cells_.back()});
}

Code Bins::largest_cell() const { return std::ranges::max(cells_); }

template <class T>
inline Index Bins::key_of(T value, bool& off_step) const {
  if (grid_.step == 0) {
    return sortable(std::bit_cast<Index>(static_cast<double>(value) + 0.0));  // -0 becomes 0.
  }
  Index tick = 0;
  if (std::is_integral_v<T> && grid_.scale == 1) {
    tick = static_cast<Index>(+value);
  } else {
    const double scaled = static_cast<double>(value) * grid_.scale;
    tick = nearest_tick(scaled);
    off_step = static_cast<double>(tick) != scaled && std::abs(scaled) < kLargestTick;
  }
  if (grid_.step == 1) return tick;
  const bool wraps = tick % grid_.step < 0;
  const Index rest = tick % grid_.step + (wraps ? grid_.step : 0) - grid_.origin;
  off_step |= rest != 0;
  return tick / grid_.step - wraps + (rest > grid_.step / 2) - (rest < -(grid_.step / 2));
}

void Bins::search(const Index* keys, Index count, int* pieces) const {
  const Index* starts = starts_.data();
  for (Index first = 0; first < count; first += kSearches) {
    Index found[kSearches] = {};
    for (Index half = std::ssize(starts_) / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
      for (int i = 0; i < kSearches; ++i) {
        const Index next = found[i] + half;
        found[i] = starts[next] <= keys[first + i] ? next : found[i];
      }
    }
    for (int i = 0; i < kSearches; ++i) pieces[first + i] = static_cast<int>(found[i]);
  }
}

double Bins::tail_score(bool above, Index key, double value) const {
  const Tail& tail = tails_[above];
  const Index extreme = above ? top_ : starts_.front();
  double distance = 0;
  if (grid_.step == 0) {
    distance = std::abs(value - std::bit_cast<double>(sortable(extreme)));
  } else {
    distance = static_cast<double>(above ? Word(key) - Word(extreme) : Word(extreme) - Word(key));
    // What did not fit a tick.
    distance += std::max(0.0, std::abs(value * grid_.scale) - 0x1p63) / double(grid_.step);
  }
  // The mass between the last position and this one; without a step, its limit, the density.
  const double outer = std::min(1 + distance / tail.scale, 1e307);
  const double inner = grid_.step == 0 ? outer : std::max(1.0, outer - 1 / tail.scale);
  return (distance <= tail.reach ? tail.log_near : tail.log_far) + std::log(outer + inner) -
         std::log(tail.scale) - 2 * (std::log(outer) + std::log(inner));
}

template <class T>
std::optional<double> Bins::locate_as(const Cells& column, Index rows, int* pieces,
                                      double* log_within) const {
  const auto value_at = [&](Index row) {
    T value;
    std::memcpy(&value, column.data + row * column.row_stride, sizeof value);
    return value;
  };
  Index keys[kTileRows];
  bool off_step[kTileRows];
  std::optional<double> infinite;
  for (Index row = 0; row < rows; ++row) {
    const T value = value_at(row);
    bool is_known = true;
    if constexpr (std::is_floating_point_v<T>) {
      is_known = std::isfinite(value);
      if (!is_known && std::isinf(value)) infinite = value;
    } else if constexpr (std::is_same_v<T, Index>) {
      is_known = value != kMissingTick;
    }
    off_step[row] = false;
    keys[row] = is_known ? key_of(value, off_step[row]) : kMissingTick;
  }
  std::fill(keys + rows, keys + round_up(rows, kSearches), 0);
  search(keys, rows, pieces);

  const auto count = static_cast<int>(log_within_.size());
  const double penalty[] = {0, grid_.log_off_step};
  for (Index row = 0; row < rows; ++row) {
    const Index key = keys[row];
    if (key >= starts_.front() && key <= top_) [[likely]] {
      pieces[row] = std::min(pieces[row], count - 1);
      log_within[row] += log_within_[pieces[row]] + penalty[off_step[row]];
    } else if (key == kMissingTick) {
      pieces[row] = kMissing;
    } else {
      pieces[row] = key > top_ ? count : -1;
      log_within[row] +=
          tail_score(key > top_, key, static_cast<double>(value_at(row))) + penalty[off_step[row]];
    }
  }
  return infinite;
}

std::optional<double> Bins::locate(const Cells& column, Index rows, int* pieces,
                                   double* log_within) const {
  return with_cell_type(column.type, [&](auto zero) {
    return locate_as<decltype(zero)>(column, rows, pieces, log_within);
  });
}

template <class T>
void draw_within(std::span<const Code> cells, std::span<const Index> first,
                 const double* cumulative, const T* lows, const T* highs, std::uint64_t seed,
                 T* out) {
  const Index rows = std::ssize(cells);
  parallel_for(ceil_div(rows, kDrawsPerTask), 10.0 * rows, [&](Index task, int) {
    for (Index row = task * kDrawsPerTask; row < lesser((task + 1) * kDrawsPerTask, rows); ++row) {
      const Code cell = cells[row];
      if (cell + 1 >= std::ssize(first) || first[cell] == first[cell + 1]) {
        throw std::invalid_argument("a cell has no values to draw");
      }
      const double share = random_unit(seed, 2 * row);
      Index piece = first[cell];
      for (Index left = first[cell + 1] - piece; left > 1; left -= left / 2) {
        piece += cumulative[piece + left / 2 - 1] <= share ? left / 2 : 0;
      }
      if constexpr (std::is_integral_v<T>) {
        const auto width = __uint128_t{Word(highs[piece]) - Word(lows[piece])} + 1;
        const Word bits = random_bits(seed, Word(2 * row + 1));
        out[row] = static_cast<T>(Word(lows[piece]) + static_cast<Word>(bits * width >> 64));
      } else {
        out[row] = std::lerp(lows[piece], highs[piece], random_unit(seed, 2 * row + 1));
      }
    }
  });
}
template void draw_within(std::span<const Code>, std::span<const Index>, const double*,
                          const Index*, const Index*, std::uint64_t, Index*);
template void draw_within(std::span<const Code>, std::span<const Index>, const double*,
                          const double*, const double*, std::uint64_t, double*);

}  // namespace treesketch
