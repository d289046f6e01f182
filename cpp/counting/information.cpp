#include "counting/information.hpp"

#include <cmath>
#include <numeric>

#include "common/parallel.hpp"

namespace treesketch {
namespace {

constexpr int kTabulated = 1 << 17;

const double* tabulated_terms() {
  static const std::vector<double> terms = [] {
    std::vector<double> values(kTabulated);
    for (int n = 1; n < kTabulated; ++n) values[n] = n * std::log(n);
    return values;
  }();
  return terms.data();
}

// x log x
inline double entropy_term(const double* terms, double count) {
  if (count < kTabulated && static_cast<int>(count) == count) return terms[static_cast<int>(count)];
  return count * std::log(count);
}

struct Dependence {
  double information;
  double mass;
};

// Height and Width are fixed sizes, or 0 to take them from the arguments.
template <int Height = 0, int Width = 0>
inline Dependence dependence(const double* terms, const double* table, Index height, Index width,
                             Index stride) {
  if constexpr (Height > 0) {
    height = Height;
    width = Width;
  } else if (height == 2 && width == 2) {
    return dependence<2, 2>(terms, table, 2, 2, stride);
  }
  double gain = 0;
  double mass = 0;
  for (Index i = 0; i < height; ++i) {
    double margin = 0;
    for (Index j = 0; j < width; ++j) {
      margin += table[i * stride + j];
      gain += entropy_term(terms, table[i * stride + j]);
    }
    gain -= entropy_term(terms, margin);
    mass += margin;
  }
  for (Index j = 0; j < width; ++j) {
    double margin = 0;
    for (Index i = 0; i < height; ++i) margin += table[i * stride + j];
    gain -= entropy_term(terms, margin);
  }
  return {mass > 0 ? std::max(0.0, gain + entropy_term(terms, mass)) / mass : 0.0, mass};
}

}  // namespace

void fill_information(const std::vector<int>& sizes, std::span<const Crossing> tiles,
                      const double* tables, double mass, float* information) {
  const Index columns = std::ssize(sizes);
  std::vector<Index> offsets(columns + 1);
  std::inclusive_scan(sizes.begin(), sizes.end(), offsets.begin() + 1, std::plus(), Index{0});
  std::vector<Index> starts = {0};
  for (const Crossing& tile : tiles) {
    starts.push_back(starts.back() + (offsets.at(tile.left_end) - offsets.at(tile.left)) *
                                         (offsets.at(tile.right_end) - offsets.at(tile.right)));
  }
  const double* terms = tabulated_terms();
  parallel_for(std::ssize(tiles), 4.0 * starts.back(), [&](Index t, int) {
    const Crossing& tile = tiles[t];
    const Index stride = offsets[tile.right_end] - offsets[tile.right];
    for (Index a = tile.left; a < tile.left_end; ++a) {
      const double* row = tables + starts[t] + (offsets[a] - offsets[tile.left]) * stride;
      for (Index b = greater(tile.right, a + 1); b < tile.right_end; ++b) {
        auto [value, seen] =
            dependence(terms, row + offsets[b] - offsets[tile.right], sizes[a], sizes[b], stride);
        // Columns seldom seen together would look dependent by chance: take off the extra bias.
        if (seen > 0 && seen < mass) {
          value -= 0.5 * (sizes[a] - 1) * (sizes[b] - 1) * (1 / seen - 1 / mass);
        }
        information[a * columns + b] = information[b * columns + a] = static_cast<float>(value);
      }
    }
  });
}

std::vector<double> table_information(const Ragged<double>& tables, std::span<const int> heights) {
  std::vector<double> information(tables.size());
  for (Index i = 0; i < tables.size(); ++i) {
    const Index width = tables.length(i) / heights[i];
    information[i] =
        dependence(tabulated_terms(), tables[i].data(), heights[i], width, width).information;
  }
  return information;
}

}  // namespace treesketch
