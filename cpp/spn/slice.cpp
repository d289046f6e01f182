#include "spn/slice.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "common/parallel.hpp"

namespace treesketch::spn {
namespace {

constexpr int kBins = 4;
// Testing two columns by indicators costs the product of their categories, and needs rows enough
// to fill the table of counts. Between these sizes, the rows decide.
constexpr int kAlwaysIndicators = 16;
constexpr int kMaxIndicators = 64;

Slice::Encoding encoding_for(Index size, bool ordered, Index rows) {
  if (size == kReal || (ordered && size > kBins)) return Slice::Encoding::bins;
  const bool wide = size > kMaxIndicators || (size > kAlwaysIndicators && size * size > rows);
  return wide ? Slice::Encoding::partition : Slice::Encoding::indicators;
}

std::vector<double> codes_as_cells(const Codes& codes, int column) {
  std::vector<Code> unpacked(round_up(codes.rows(), 64));
  codes.unpack(column, 0, codes.rows(), unpacked.data());
  std::vector<double> cells(codes.rows());
  for (Index row = 0; row < codes.rows(); ++row) {
    cells[row] = unpacked[row] == codes.sizes()[column] ? std::nan("") : unpacked[row];
  }
  return cells;
}

// The mean, and the means of the cells on either side of it. Unlike quartiles, these need no
// sorting, and they still part a column that is mostly one value.
std::array<double, kBins - 1> bin_edges(std::span<const double> cells) {
  const double mean = Moments(cells).mean;
  double sums[2] = {};
  double counts[2] = {};
  for (const double cell : cells) {
    if (std::isnan(cell)) continue;
    sums[cell > mean] += cell - mean;
    ++counts[cell > mean];
  }
  return {mean + sums[0] / std::max(counts[0], 1.0), mean,
          mean + sums[1] / std::max(counts[1], 1.0)};
}

}  // namespace

Moments::Moments(std::span<const double> cells) {
  double anchor = 0;
  for (const double cell : cells) {
    if (std::isnan(cell)) continue;
    if (count++ == 0) anchor = cell;
    mean += cell - anchor;
    variance += (cell - anchor) * (cell - anchor);
  }
  const auto divisor = static_cast<double>(greater(count, 1));
  mean /= divisor;
  variance = std::max(variance / divisor - mean * mean, 0.0);
  mean += anchor;
}

Slice::Slice(const Table& table, std::span<const int> sizes, std::span<const std::uint8_t> ordered)
    : rows_(table.rows()) {
  const std::vector<int> sources = columns_by_type(sizes);
  for (int variable = 0; variable < std::ssize(sizes); ++variable) {
    Column& column = columns_.emplace_back();
    column.variable = variable;
    column.size = sizes[variable];
    column.encoding = encoding_for(column.size, ordered[variable] != 0, rows_);
    if (column.size == kReal) {
      column.cells.assign(table.real(sources[variable]), table.real(sources[variable]) + rows_);
      column.has_missing = Moments(column.cells).count < rows_;
    } else {
      column.has_missing = table.codes.has_missing(variable);
      if (column.encoding != Encoding::indicators) {
        column.cells = codes_as_cells(table.codes, variable);
      }
    }
    const int categories = column.encoding == Encoding::bins ? kBins : column.size;
    column.indicators.begin = static_cast<int>(categories_.size());
    for (int category = 1; category < categories && !column.is_wide(); ++category) {
      categories_.push_back(category);
    }
    column.indicators.end = static_cast<int>(categories_.size());
    if (column.has_missing) categories_.push_back(kMissing);
  }
  allocate();
  for (const Column& column : columns_) {
    if (column.encoding != Encoding::bins) read_categories(table.codes, column);
    poll_interrupt();
  }
  encode_cells_and_count();
}

Slice Slice::with_columns(std::span<const int> positions) const {
  Slice part;
  part.rows_ = rows_;
  std::vector<int> kept;
  for (const int position : positions) {
    const Column& source = columns_[position];
    Column& column = part.columns_.emplace_back(source);
    column.indicators.begin = static_cast<int>(kept.size());
    for (int i = source.indicators.begin; i < source.indicators.end; ++i) {
      if (counts_[i] > 0 || source.encoding == Encoding::bins) kept.push_back(i);
    }
    column.indicators.end = static_cast<int>(kept.size());
    column.has_missing = observed_count(source, counts_.data(), rows_) < rows_;
    if (column.has_missing) kept.push_back(source.indicators.end);
  }
  for (const int indicator : kept) {
    part.categories_.push_back(categories_[indicator]);
    part.counts_.push_back(counts_[indicator]);
  }
  part.allocate();
  const BitMatrix from = matrix();
  const BitMatrix to = part.matrix();
  for (Index word = 0; word < from.words; ++word) {
    for (Index i = 0; i < std::ssize(kept); ++i) {
      to.bits[word * to.width + i] = from.bits[word * from.width + kept[i]];
    }
  }
  return part;
}

Slice Slice::with_rows(const RowMask& mask) const {
  Slice part;
  for (const Word word : mask) part.rows_ += std::popcount(word);
  part.columns_ = columns_;
  part.categories_ = categories_;
  part.allocate();
  TREESKETCH_KERNEL(keep_rows)(matrix(), mask.data(), part.bits_.data());
  for (Column& column : part.columns_) {
    Index kept = 0;
    for (Index row = 0; row < std::ssize(column.cells); ++row) {
      column.cells[kept] = column.cells[row];
      kept += Index{is_marked(mask, row)};
    }
    column.cells.resize(kept);
    column.cells.shrink_to_fit();
  }
  part.encode_cells_and_count();
  return part;
}

BitMatrix Slice::matrix() const {
  return {bits_.data(), ceil_div(rows_, 64), round_up(std::ssize(categories_), kIndicatorPadding)};
}

RowMask Slice::all_rows() const {
  RowMask mask(ceil_div(rows_, 64), ~Word{0});
  if (rows_ % 64 != 0) mask.back() >>= 64 - rows_ % 64;
  return mask;
}

RowMask Slice::complement(const RowMask& mask) const {
  RowMask others = all_rows();
  for (std::size_t word = 0; word < others.size(); ++word) others[word] &= ~mask[word];
  return others;
}

RowMask Slice::rows_of(int indicator) const {
  const BitMatrix all = matrix();
  RowMask mask(all.words);
  for (Index word = 0; word < all.words; ++word)
    mask[word] = all.bits[word * all.width + indicator];
  return mask;
}

Partition Slice::partition_by(const Column& column) const {
  if (column.is_wide()) return column.partition;
  std::vector<int> keys(rows_);
  const BitMatrix all = matrix();
  for (int i = column.indicators.begin; i < column.indicators.end + column.has_missing; ++i) {
    const int key = i == column.indicators.end ? kMissing : 1 + i - column.indicators.begin;
    for (Index word = 0; word < all.words; ++word) {
      for_each_row(all.bits[word * all.width + i], [&](int row) { keys[64 * word + row] = key; });
    }
  }
  return {std::move(keys), 1 + column.indicators.size()};
}

void Slice::count_within(const RowMask& mask, std::vector<Index>& counts) const {
  counts.resize(matrix().width);
  TREESKETCH_KERNEL(spn::count_within)(matrix(), 0, mask.data(), 1, counts.data());
}

bool Slice::is_constant(const Column& column) const {
  if (column.is_wide()) return column.partition.parts() < 2;
  Index commonest = implied_count(column, counts_.data(), rows_);
  for (int i = column.indicators.begin; i < column.indicators.end; ++i) {
    commonest = greater(commonest, counts_[i]);
  }
  return commonest == observed_count(column, counts_.data(), rows_);
}

void Slice::allocate() {
  const BitMatrix shape = matrix();
  bits_ = Buffer<Word>(shape.words * shape.width);
  counts_.resize(shape.width);
}

void Slice::read_categories(const Codes& codes, const Column& column) {
  const int source = column.variable;
  const CodesView& view = codes.view();
  const BitMatrix all = matrix();
  for (Index word = 0; word < all.words; ++word) {
    Word* bits = all.bits + word * all.width;
    for (int i = column.indicators.begin; i < column.indicators.end; ++i) {
      bits[i] = ~Word{0};  // Category 0 is the implied one, so padding and gaps match no other.
      for (int bit = 0; bit < view.bits(source); ++bit) {
        const Word plane = view.plane(source, bit)[word];
        bits[i] &= categories_[i] >> bit & 1 ? plane : ~plane;
      }
    }
    if (column.has_missing) bits[column.indicators.end] = view.missing(source)[word];
  }
}

void Slice::encode_cells_and_count() {
  const BitMatrix all = matrix();
  const RowMask live = all_rows();
  for (Column& column : columns_) {
    if (column.is_wide()) {
      std::vector<int> keys(rows_);
      std::ranges::transform(column.cells, keys.begin(), [](double cell) {
        return std::isnan(cell) ? kMissing : static_cast<int>(cell);
      });
      column.partition = Partition(std::move(keys), column.size);
    }
    if (column.encoding != Encoding::bins) continue;
    const auto edges = bin_edges(column.cells);
    for (Index word = 0; word < all.words; ++word) {
      Word bins[kBins + 1] = {};
      for (Index row = word * 64; row < lesser(rows_, word * 64 + 64); ++row) {
        const double cell = column.cells[row];
        const int bin = (cell > edges[0]) + (cell > edges[1]) + (cell > edges[2]);
        bins[std::isnan(cell) ? kBins : bin] |= Word{1} << row % 64;
      }
      std::copy_n(bins + 1, kBins - 1 + column.has_missing,
                  all.bits + word * all.width + column.indicators.begin);
    }
  }
  for (Index i = 0; i < all.width && all.words > 0; ++i) {
    all.bits[(all.words - 1) * all.width + i] &= live.back();
  }
  count_within(live, counts_);
}

}  // namespace treesketch::spn
