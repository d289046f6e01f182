// From numbers to bit planes, and from bit planes to contingency tables.
#include <algorithm>

#include "cases.hpp"
#include "common/random.hpp"
#include "counting/counts.hpp"
#include "harness.hpp"
#include "table/encoder.hpp"

namespace treesketch::bench {
namespace {

constexpr int kColumns = 100;

template <class Cell, CellType Type>
void encode(benchmark::State& state) {
  constexpr Index kCell = sizeof(Cell);
  constexpr Index kRows = (Index{1} << 22) / kCell;
  const bool by_rows = state.range(0) != 0;
  const Index row_step = by_rows ? kColumns : 1;
  const Index column_step = by_rows ? 1 : kRows;
  const Buffer<Cell> numbers(kRows * kColumns);
  for (Index i = 0; i < numbers.size(); ++i) numbers[i] = random_bits<Word>(0, i) % 2;
  const Cells cells{reinterpret_cast<const char*>(numbers.data()), Type, row_step * kCell,
                    column_step * kCell, kColumns};
  const Encoder encoder({Alphabet({0, 1}, {0, 1})}, std::vector(kColumns, 0),
                        std::vector(kColumns, 2));

  measure(state, {1.0 * kCell * numbers.size(), Unit::bytes},
          [&] { encoder.encode({cells}, kRows); });

  const Codes codes = encoder.encode({cells}, kRows).codes;
  for (Index row = 0; row < kRows; row += 1009) {
    const std::vector<int> found = row_of(codes, row);
    for (int k = 0; k < kColumns; ++k) {
      expect_near(state, found[k], numbers[row * row_step + k * column_step], 0);
    }
  }
}
BENCHMARK(encode<std::uint8_t, CellType::u8>)
    ->Name("encode_uint8")
    ->ArgName("row_major")
    ->DenseRange(0, 1);
BENCHMARK(encode<Index, CellType::i64>)
    ->Name("encode_int64")
    ->ArgName("row_major")
    ->DenseRange(0, 1);

// The rows in which all these columns are 1.
double count_ones(const Codes& codes, std::initializer_list<int> columns) {
  std::vector<Code> cells(codes.rows());
  std::vector<std::uint8_t> kept(codes.rows(), 1);
  for (const int column : columns) {
    codes.unpack(column, 0, codes.rows(), cells.data());
    for (Index row = 0; row < codes.rows(); ++row) kept[row] &= cells[row] == 1;
  }
  return static_cast<double>(std::ranges::count(kept, 1));
}

// The tables of the Markov sketch on a path.
void count_triples(benchmark::State& state) {
  static const Codes codes = random_codes(kColumns, 2, Index{1} << 24);
  Groups groups;
  std::vector<TableAxes> requests;
  for (int k = 0; k + 2 < kColumns; ++k) {
    groups.append(std::vector{k});
    groups.append(std::vector{k + 1, k + 2});
    requests.push_back({2 * k, 2 * k + 1, 2 * k + 1, 2 * k + 2});
  }
  Ragged<double> tables;
  measure(state, {codes.rows() / 8.0 * kColumns, Unit::bytes},
          [&] { tables = cross_counts(codes, nullptr, groups, requests); });
  for (const int k : {0, 41, kColumns - 3}) {
    expect_near(state, tables[k].back(), count_ones(codes, {k, k + 1, k + 2}), 0);
  }
}
BENCHMARK(count_triples);

// One of Chow-Liu's tiles: each column of one half against each of the other.
void count_pairs(benchmark::State& state) {
  constexpr int kHalf = 256;
  const Codes codes = random_codes(2 * kHalf, 2, Index{1} << 18);
  Groups groups;
  for (int k = 0; k < 2 * kHalf; ++k) groups.append(std::vector{k});
  const std::vector<TableAxes> tile = {{0, kHalf, kHalf, 2 * kHalf}};
  Ragged<double> tables;
  measure(state, {1.0 * kHalf * kHalf * codes.rows(), Unit::bit_pairs},
          [&] { tables = cross_counts(codes, nullptr, groups, tile); });
  for (int a = 0; a < kHalf; a += 17) {
    const int b = 7 * a % kHalf;
    const double both = tables[0][(2 * a + 1) * 2 * kHalf + 2 * b + 1];
    expect_near(state, both, count_ones(codes, {a, kHalf + b}), 0);
  }
}
BENCHMARK(count_pairs);

}  // namespace
}  // namespace treesketch::bench
