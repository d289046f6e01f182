#include "sketch/block.hpp"

#include <algorithm>
#include <numeric>

namespace treesketch {

Index padded_length(const std::vector<Index>& shape) {
  const Index entries = std::reduce(shape.begin(), shape.end(), Index{1}, std::multiplies());
  const Index width = shape.size() > 1 ? shape.back() : 1;
  return entries / width * padded(width);
}

void strip_padding(const double* from, Index width, std::span<double> to) {
  for (Index row = 0; row < std::ssize(to) / width; ++row) {
    std::copy_n(from + row * padded(width), width, &to[row * width]);
  }
}

void append_padded(const Matrix& matrix, std::vector<double>& to) {
  const auto start = to.size();
  to.resize(start + matrix.rows() * padded(matrix.cols()));
  MatrixView(&to[start], matrix.rows(), padded(matrix.cols())).leftCols(matrix.cols()) = matrix;
}

Buffer<double> aligned(const std::vector<double>& numbers) {
  Buffer<double> copy(std::ssize(numbers));
  std::ranges::copy(numbers, copy.data());
  return copy;
}

Block::Block(const Codes& codes, const double* weights, Index capacity)
    : codes_(codes),
      weights_(weights),
      capacity_(capacity),
      values_(capacity),
      second_values_(capacity),
      rows_(capacity),
      ones_(capacity * kRowPadding) {
  for (Index row = 0; row < capacity; ++row) ones_[row * kRowPadding] = 1;
}

void Block::move_to(Index first, Index last) {
  first_ = first;
  count_ = last - first;
}

void Block::group_by(int column) {
  const int size = codes_.sizes()[column];
  codes_.unpack(column, first_, count_, values_.data());
  if (size != 2 || codes_.has_missing(column)) return sort_rows(size + 1, 1);
  // From both ends without a branch, which counters in memory cannot match.
  const auto count = static_cast<int>(count_);
  int low = 0, high = count - 1;
  for (int row = 0; row < count; ++row) {
    rows_[low] = rows_[high] = row;
    low += 1 - values_[row];
    high -= values_[row];
  }
  starts_ = {0, low, count, count, count};
}

void Block::group_some_by(int column, int step) {
  codes_.unpack(column, first_, count_, values_.data());
  sort_rows(codes_.sizes()[column] + 1, step);
}

void Block::group_by_both(int first_column, int second_column) {
  codes_.unpack(first_column, first_, count_, values_.data());
  codes_.unpack(second_column, first_, count_, second_values_.data());
  const int seconds = codes_.sizes()[second_column] + 1;
  for (Index row = 0; row < count_; ++row) {
    values_[row] = static_cast<Code>(values_[row] * seconds + second_values_[row]);
  }
  sort_rows((codes_.sizes()[first_column] + 1) * seconds, 1);
}

void Block::sort_rows(int values, int step) {
  starts_.assign(values + 2, 0);
  const auto count = static_cast<int>(count_);
  for (int row = 0; row < count; row += step) ++starts_[values_[row] + 2];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (int row = 0; row < count; row += step) rows_[starts_[values_[row] + 1]++] = row;
}

Features Block::kronecker(std::span<const Features> factors) {
  if (factors.empty()) return {ones_.data(), 1, kRowPadding};
  Features product = factors[0];
  for (std::size_t i = 1; i < factors.size(); ++i) {
    const Index width = product.width * factors[i].width;
    const Index stride = padded(width) + kRowPadding;
    const Features wider{products_[i % 2].reserve(capacity_ * stride), width, stride};
    TREESKETCH_KERNEL(kronecker_rows)(product, factors[i], wider, count_);
    product = wider;
  }
  return product;
}

Features Block::weighted(Features features) {
  if (weights_ == nullptr) return features;
  const Features scaled{weighted_.reserve(capacity_ * features.stride), features.width,
                        features.stride};
  TREESKETCH_KERNEL(kronecker_rows)({const_cast<double*>(weights_) + first_, 1, 1}, features,
                                    scaled, count_);
  return scaled;
}

void Block::pass(std::span<const Features> arriving, const double* matrices, Features out) {
  const Features in = kronecker(arriving);
  for (std::size_t value = 0; value + 2 < starts_.size(); ++value) {
    if (starts_[value] == starts_[value + 1]) continue;
    TREESKETCH_KERNEL(multiply_rows)(in, matrices + value * in.width * out.stride, out,
                                     rows_.data() + starts_[value],
                                     starts_[value + 1] - starts_[value]);
  }
}

void Block::accumulate(std::span<const Features> arriving, int values, double* total) {
  const Features right = weighted(arriving.empty() ? kronecker({}) : arriving.back());
  const Features left = kronecker(arriving.first(arriving.size() - !arriving.empty()));
  for (int value = 0; value < values; ++value) {
    const Index count = starts_[value + 1] - starts_[value];
    if (count == 0) continue;
    TREESKETCH_KERNEL(add_outer_products)(left, right, rows_.data() + starts_[value], count,
                                          total + value * left.width * right.stride);
  }
}

void Block::add_gram(Features features, int step, double* total) {
  spaced_.clear();
  for (int row = 0; row < count_; row += step) spaced_.push_back(row);
  TREESKETCH_KERNEL(add_outer_products)(features, weighted(features), spaced_.data(),
                                        std::ssize(spaced_), total);
}

}  // namespace treesketch
