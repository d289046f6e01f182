#include "table/codes.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "common/parallel.hpp"

namespace treesketch {
namespace {

constexpr Index kChunkRows = 4096;

}  // namespace

Codes::Codes(std::vector<int> sizes, Index rows)
    : sizes_(std::move(sizes)), first_plane_(sizes_.size() + 1), has_missing_(sizes_.size()) {
  const auto columns = static_cast<int>(sizes_.size());
  if (rows < 0) throw std::invalid_argument("the number of rows is negative");
  for (int column = 0; column < columns; ++column) {
    if (sizes_[column] < 1 || sizes_[column] > kMaxCategories) {
      throw std::invalid_argument("a column's number of categories is out of range");
    }
    first_plane_[column + 1] = first_plane_[column] + std::bit_width(sizes_[column] - 1U);
  }
  // An odd number of tiles keeps the planes of one tile in different cache sets.
  const Index stride = (ceil_div(rows, kTileRows) | 1) * kTileWords;
  code_planes_ = Buffer<Word>(first_plane_.back() * stride);
  missing_planes_ = Buffer<Word>(columns * stride);
  view_ = {rows,
           columns,
           stride,
           sizes_.data(),
           first_plane_.data(),
           code_planes_.data(),
           missing_planes_.data(),
           has_missing_.data()};
}

Codes Codes::all_missing(std::vector<int> sizes, Index rows) {
  Codes codes(std::move(sizes), rows);
  for (int column = 0; column < codes.columns(); ++column) {
    Word* missing = codes.view_.missing(column);
    std::fill_n(missing, rows / 64, ~Word{0});
    if (rows % 64 != 0) missing[rows / 64] = (Word{1} << rows % 64) - 1;
    codes.has_missing_[column] = 1;
  }
  return codes;
}

bool Codes::any_missing() const { return std::ranges::count(has_missing_, 1) > 0; }

void Codes::unpack(int column, Index first, Index count, Code* out) const {
  TREESKETCH_KERNEL(unpack_codes)(view_, column, first, count, out);
}

void Codes::pack(int column, Index first, Index count, const Code* values) {
  TREESKETCH_KERNEL(pack_codes)(view_, column, first, count, values);
}

template <class T>
void Codes::unpack_all(T* out) const {
  const auto unpack_rows = [] {
    if constexpr (sizeof(T) == 1) {
      return TREESKETCH_KERNEL(unpack_bytes);
    } else {
      return TREESKETCH_KERNEL(unpack_codes);
    }
  }();
  const Index whole = rows() / 64 * 64;
  parallel_for(columns(), 0.1 * rows() * columns(), [&](Index column, int) {
    T tail[64];
    unpack_rows(view_, column, 0, whole, out + column * rows());
    unpack_rows(view_, column, whole, rows() - whole, tail);
    std::copy_n(tail, rows() - whole, out + column * rows() + whole);
  });
}
template void Codes::unpack_all(std::uint8_t*) const;
template void Codes::unpack_all(Code*) const;

Codes Codes::pack_all(std::vector<int> sizes, Index rows, const Code* values) {
  Codes codes(std::move(sizes), rows);
  parallel_for(codes.columns(), 0.2 * rows * codes.columns(), [&](Index column, int) {
    Code chunk[kChunkRows] = {};
    for (Index first = 0; first < rows; first += kChunkRows) {
      const Index count = lesser(kChunkRows, rows - first);
      std::copy_n(values + column * rows + first, count, chunk);
      Code largest = 0;
      for (Index i = 0; i < count; ++i) largest = std::max(largest, chunk[i]);
      if (largest > codes.sizes_[column]) throw std::invalid_argument("a code is out of range");
      codes.pack(column, first, count, chunk);
    }
  });
  return codes;
}

Codes Codes::take(std::span<const Index> picked) const {
  if (std::ranges::any_of(picked, [&](Index row) { return row < 0 || row >= rows(); })) {
    throw std::out_of_range("a row number is out of range");
  }
  Codes taken(sizes_, std::ssize(picked));
  std::vector<Buffer<Code>> scratch(thread_count());
  parallel_for(columns(), 1.0 * taken.rows() * columns(), [&](Index column, int worker) {
    Code* all = scratch[worker].reserve(round_up(rows(), 64));
    unpack(column, 0, rows(), all);
    Code chunk[kChunkRows] = {};
    for (Index first = 0; first < taken.rows(); first += kChunkRows) {
      const Index count = lesser(kChunkRows, taken.rows() - first);
      for (Index i = 0; i < count; ++i) chunk[i] = all[picked[first + i]];
      taken.pack(column, first, count, chunk);
    }
  });
  return taken;
}

Codes Codes::resized(int width) const {
  if (width < 1) throw std::invalid_argument("the number of columns is not positive");
  std::vector<int> sizes = sizes_;
  sizes.resize(width, 1);
  Codes result(std::move(sizes), rows());
  const int kept = std::min(width, columns());
  std::copy_n(view_.code_planes, first_plane_[kept] * view_.stride, result.view_.code_planes);
  for (int column = 0; column < kept; ++column) {
    if (!has_missing(column)) continue;
    std::copy_n(view_.missing(column), view_.stride, result.view_.missing(column));
    result.has_missing_[column] = 1;
  }
  return result;
}

}  // namespace treesketch
