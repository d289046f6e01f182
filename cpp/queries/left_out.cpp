#include "queries/left_out.hpp"

#include <cmath>
#include <limits>
#include <numeric>

#include "common/parallel.hpp"

namespace treesketch {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
// Probabilities that differ only by rounding count as equally likely.
constexpr double kTie = 1 + 1e-9;
// A share that underflowed stays negligible when it is divided by a chance above this.
constexpr double kLeastChance = 1e-100;

struct Cell {
  Index row;
  Index column;  // its place among `columns`
  Index start;   // of its distribution
  int size;
  Code code;
};

template <class Visit>
void for_each_cell(const Codes& codes, std::span<const int> columns, Visit visit) {
  const Index width = total_categories(codes, columns);
  parallel_for(ceil_div(codes.rows(), 64), 4.0 * width * codes.rows(), [&](Index word, int) {
    const Index first = word * 64, count = lesser(64, codes.rows() - first);
    Index start = first * width;
    for (Index i = 0; i < std::ssize(columns); ++i) {
      const int size = codes.sizes()[columns[i]];
      Code own[64];
      codes.unpack(columns[i], first, count, own);
      const auto visit_all = [&](auto known_size) {
        for (Index row = 0; row < count; ++row) {
          visit(Cell{first + row, i, start + row * width, known_size, own[row]});
        }
      };
      // Binary columns are common enough to get loops of a fixed length.
      size == 2 ? visit_all(std::integral_constant<int, 2>{}) : visit_all(size);
      start += size;
    }
  });
}

TREESKETCH_INLINE double surprise(const double* distribution, int size, Code code) {
  if (code == size) return kNan;
  const double limit = distribution[code] * kTie;
  double no_likelier = 0, total = 0;
  for (int value = 0; value < size; ++value) {
    no_likelier += distribution[value] * static_cast<double>(distribution[value] <= limit);
    total += distribution[value];
  }
  return no_likelier == total && total > 0 ? 0 : -std::log(no_likelier / total);
}

}  // namespace

Index total_categories(const Codes& codes, std::span<const int> columns) {
  Index total = 0;
  for (const int column : columns) total += codes.sizes().at(column);
  return total;
}

void surprises(const Codes& codes, std::span<const int> columns, const double* distributions,
               double* out) {
  for_each_cell(codes, columns, [&](const Cell& cell) {
    out[cell.column * codes.rows() + cell.row] =
        surprise(distributions + cell.start, cell.size, cell.code);
  });
}

void add_member(const Codes& codes, std::span<const int> columns, const double* distributions,
                const double* shares, double* total) {
  for_each_cell(codes, columns, [&](const Cell& cell) {
    const double* own = distributions + cell.start;
    const double chance = cell.code < cell.size ? own[cell.code] : 1;
    const double weight = chance > kLeastChance ? shares[cell.row] / chance : kNan;
    for (int value = 0; value < cell.size; ++value)
      total[cell.start + value] += weight * own[value];
  });
}

void normalise(const Codes& codes, std::span<const int> columns, double* distributions) {
  for_each_cell(codes, columns, [&](const Cell& cell) {
    double* own = distributions + cell.start;
    const double scale = 1 / std::accumulate(own, own + cell.size, 0.0);
    for (int value = 0; value < cell.size; ++value) own[value] *= scale;
  });
}

}  // namespace treesketch
