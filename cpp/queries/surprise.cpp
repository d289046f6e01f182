#include "queries/surprise.hpp"

#include <cmath>
#include <limits>

#include "common/parallel.hpp"

namespace treesketch {
namespace {

// Probabilities that differ only by rounding count as equally likely.
constexpr double kTie = 1 + 1e-9;

double surprise(const double* distribution, int size, Code cell) {
  if (cell == size) return std::numeric_limits<double>::quiet_NaN();
  const double limit = distribution[cell] * kTie;
  double no_likelier = 0, total = 0;
  for (int value = 0; value < size; ++value) {
    no_likelier += distribution[value] <= limit ? distribution[value] : 0;
    total += distribution[value];
  }
  return no_likelier == total && total > 0 ? 0 : -std::log(no_likelier / total);
}

}  // namespace

void surprises(const Codes& codes, std::span<const int> columns, const double* distributions,
               double* out) {
  Index width = 0;
  for (const int column : columns) width += codes.sizes().at(column);
  parallel_for(ceil_div(codes.rows(), 64), 4.0 * width * codes.rows(), [&](Index word, int) {
    const Index first = word * 64, count = lesser(64, codes.rows() - first);
    const double* distribution = distributions + first * width;
    double* to = out + first;
    for (const int column : columns) {
      const int size = codes.sizes()[column];
      Code cells[64];
      codes.unpack(column, first, count, cells);
      for (Index row = 0; row < count; ++row) {
        to[row] = surprise(distribution + row * width, size, cells[row]);
      }
      distribution += size;
      to += codes.rows();
    }
  });
}

}  // namespace treesketch
