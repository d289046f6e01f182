#include "counting/information.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/parallel.hpp"
#include "counting/indicators.hpp"

namespace treesketch {
namespace {

struct Dependence {
  double information;
  double mass;
};

// The mutual information of tables that stand side by side, so that every logarithm is vectorised.
// With f(x) = x log x, mass * information = Σ f(cell) - Σ f(row sum) - Σ f(column sum) + f(mass).
class SideBySide {
 public:
  // Table b has the columns [offsets[b], offsets[b + 1]) of a matrix that starts at offsets[0].
  void read(const double* matrix, Index height, Index stride, std::span<const Index> offsets) {
    const Index tables = std::ssize(offsets) - 1, width = offsets.back() - offsets[0];
    for (auto* sums : {&column_sums_, &column_terms_}) sums->assign(width, 0.0);
    for (auto* sums : {&row_sums_, &masses_, &gains_}) sums->assign(tables, 0.0);
    const auto add_terms = TREESKETCH_KERNEL(add_entropy_terms);
    const auto part = [&](const double* row, Index b) {
      return std::reduce(row + (offsets[b] - offsets[0]), row + (offsets[b + 1] - offsets[0]));
    };
    for (const double* row = matrix; height-- > 0; row += stride) {
      for (Index j = 0; j < width; ++j) column_sums_[j] += row[j];
      for (Index b = 0; b < tables; ++b) masses_[b] += row_sums_[b] = part(row, b);
      add_terms(row, width, 1, column_terms_.data());
      add_terms(row_sums_.data(), tables, -1, gains_.data());
    }
    add_terms(column_sums_.data(), width, -1, column_terms_.data());
    add_terms(masses_.data(), tables, 1, gains_.data());
    for (Index b = 0; b < tables; ++b) gains_[b] += part(column_terms_.data(), b);
  }

  Dependence operator[](Index b) const {
    return {masses_[b] > 0 ? std::max(0.0, gains_[b]) / masses_[b] : 0.0, masses_[b]};
  }

 private:
  std::vector<double> column_sums_, column_terms_, row_sums_, masses_, gains_;
};

class InformationMatrix {
 public:
  InformationMatrix(const std::vector<int>& sizes, double mass, float* entries)
      : sizes_(sizes), offsets_(sizes.size() + 1), mass_(mass), entries_(entries) {
    std::inclusive_scan(sizes.begin(), sizes.end(), offsets_.begin() + 1, std::plus(), Index{0});
  }

  Index cells(const TableAxes& tile) const {
    return (offsets_.at(tile.left_end) - offsets_.at(tile.left)) *
           (offsets_.at(tile.right_end) - offsets_.at(tile.right));
  }

  void fill(const TableAxes& tile, const double* counts) const {
    const Index columns = std::ssize(sizes_);
    const Index stride = offsets_[tile.right_end] - offsets_[tile.right];
    SideBySide tables;
    for (Index a = tile.left; a < tile.left_end; counts += sizes_[a++] * stride) {
      const Index first = greater(tile.right, a + 1);
      if (first >= tile.right_end) continue;
      tables.read(counts + (offsets_[first] - offsets_[tile.right]), sizes_[a], stride,
                  std::span(offsets_).subspan(first, tile.right_end - first + 1));
      for (Index b = first; b < tile.right_end; ++b) {
        auto [value, seen] = tables[b - first];
        // Columns seldom seen together would look dependent by chance: take off the extra bias.
        if (seen > 0 && seen < mass_) {
          const double bias = 0.5 * (sizes_[a] - 1) * (sizes_[b] - 1) * (1 / seen - 1 / mass_);
          value -= std::min(bias, std::log(mass_ / seen));  // A sparse table's grows as the log.
        }
        entries_[a * columns + b] = static_cast<float>(value);
      }
    }
    for (Index b = tile.right; b < tile.right_end; ++b) {
      for (Index a = tile.left; a < lesser(b, tile.left_end); ++a) {
        entries_[b * columns + a] = entries_[a * columns + b];
      }
    }
  }

 private:
  const std::vector<int>& sizes_;
  std::vector<Index> offsets_;
  double mass_;
  float* entries_;
};

}  // namespace

void fill_information(const std::vector<int>& sizes, std::span<const TableAxes> tiles,
                      const double* tables, double mass, float* information) {
  const InformationMatrix matrix(sizes, mass, information);
  std::vector<Index> starts = {0};
  for (const TableAxes& tile : tiles) starts.push_back(starts.back() + matrix.cells(tile));
  parallel_for(std::ssize(tiles), 4.0 * starts.back(),
               [&](Index t, int) { matrix.fill(tiles[t], tables + starts[t]); });
}

void count_information(const Codes& codes, const double* weights, std::span<const TableAxes> tiles,
                       double mass, float* information) {
  const InformationMatrix matrix(codes.sizes(), mass, information);
  Groups columns;
  for (int column = 0; column < codes.columns(); ++column) columns.append(std::span(&column, 1));
  double cells = 0;
  for (const TableAxes& tile : tiles) cells += matrix.cells(tile);
  parallel_for(std::ssize(tiles), counting_work(cells, codes.rows()), [&](Index t, int) {
    matrix.fill(tiles[t], cross_counts(codes, weights, columns, tiles.subspan(t, 1))[0].data());
  });
}

std::vector<double> table_information(const Ragged<double>& tables, std::span<const int> heights) {
  std::vector<double> information(tables.size());
  SideBySide table;
  for (Index i = 0; i < tables.size(); ++i) {
    const Index offsets[] = {0, tables.length(i) / heights[i]};
    table.read(tables[i].data(), heights[i], offsets[1], offsets);
    information[i] = table[0].information;
  }
  return information;
}

}  // namespace treesketch
