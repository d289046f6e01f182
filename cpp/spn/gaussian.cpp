#include "spn/gaussian.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <stdexcept>

#include "common/matrix.hpp"
#include "spn/gaussian_kernels.hpp"

namespace treesketch::spn {
namespace {

// Slices of one range, and combinations of slices of all ranges. The error falls about as the
// square of the first, and the time grows with the second.
constexpr double kMaxSlices = 256;
constexpr double kMaxPieces = 4096;

// Unlike Eigen's, this takes a singular matrix: a coordinate with no variance left gets no column.
Matrix cholesky_factor(const double* covariance, Index dimension) {
  Matrix factor = Matrix::Zero(dimension, dimension);
  for (Index i = 0; i < dimension; ++i) {
    for (Index j = 0; j <= i; ++j) {
      const double rest =
          covariance[i * dimension + j] - factor.row(i).head(j).dot(factor.row(j).head(j));
      if (j == i) {
        factor(i, i) = std::sqrt(std::max(rest, 0.0));
      } else if (factor(j, j) > 0) {
        factor(i, j) = rest / factor(j, j);
      }
    }
  }
  return factor;
}

}  // namespace

double whiten(const double* covariance, int dimension, double* whitener) {
  const Matrix factor = cholesky_factor(covariance, dimension);
  if (!(factor.diagonal().array() > 0).all()) {
    throw std::invalid_argument(
        "a covariance is singular in float64; add a little to its diagonal.");
  }
  MatrixView inverse(whitener, dimension, dimension);
  inverse.setIdentity();
  for (int i = 0; i < dimension; ++i) {
    for (int j = 0; j < i; ++j) inverse.row(i) -= factor(i, j) * inverse.row(j);
    inverse.row(i) /= factor(i, i);
  }
  return inverse.diagonal().array().log().sum() - dimension * kLogRootTwoPi;
}

Normal ConditionedGaussian::Piece::marginal(int i) const {
  // Rounding must not take a nearly determined coordinate's variance to zero.
  return {mean[i], std::sqrt(std::max(covariance[i * (mean.size() + 1)], 1e-300))};
}

void ConditionedGaussian::Piece::impose(int i, Normal moments) {
  const Index size = std::ssize(mean);
  MatrixView spread(covariance.data(), size, size);
  const double variance = std::max(spread(i, i), 1e-300);
  const Vector gain = spread.col(i) / variance;
  Eigen::Map<Vector>(mean.data(), size) += (moments.mean - mean[i]) * gain;
  mean[i] = moments.mean;
  const double kept = moments.deviation * moments.deviation;
  for (Index j = 0; j < size; ++j) spread.row(j) -= (variance - kept) * gain[j] * gain.transpose();
  spread.row(i) = kept * gain.transpose();
  spread.col(i) = kept * gain;
}

ConditionedGaussian::ConditionedGaussian(const Program& program, const Step& step,
                                         std::span<const Interval> ranges)
    : columns_(program.links + step.links.begin, step.links.size()),
      mean_(program.parameters + step.first_parameter),
      whitener_(program.whiteners + step.whitener),
      log_peak_(step.constant),
      ranges_(ranges),
      has_range_(std::ranges::any_of(columns_, [&](int c) { return ranges[c].is_bounded(); })) {}

void ConditionedGaussian::update() {
  const std::size_t bytes = next_cells_.size() * sizeof(double);
  if (!cells_.empty() && std::memcmp(cells_.data(), next_cells_.data(), bytes) == 0) return;
  cells_.swap(next_cells_);
  condition();
  log_density_ = whole_.log_weight;
  if (!has_range_) return;
  confined_ = confined(-1);
  pieces_ = cut(confined_, static_cast<int>(confined_.size()) - 1);
  log_density_ = -kInfinity;
  for (const Piece& piece : pieces_) log_density_ = log_add(log_density_, piece.log_weight);
}

// The hidden coordinates' mean is the one that makes the whitened row shortest. That is a least
// squares problem, which costs d² + dm² for m of d coordinates hidden.
void ConditionedGaussian::condition() {
  const Index dimension = std::ssize(cells_);
  hidden_.clear();
  bool in_range = true;
  for (int i = 0; i < dimension; ++i) {
    const Interval range = ranges_[columns_[i]];
    if (std::isnan(cells_[i])) hidden_.push_back(i);
    in_range &= !(cells_[i] < range.low || cells_[i] > range.high);
  }
  const Index count = std::ssize(hidden_);
  whole_.mean.assign(count, 0);
  if (count == dimension) {
    whole_.covariance.assign(mean_ + dimension, mean_ + dimension * (dimension + 1));
    whole_.log_weight = 0;
    return;
  }
  const Index stride = round_up(dimension, kCoordinatePadding);
  if (padded_whitener_.empty()) {
    padded_whitener_.resize(stride * stride);
    MatrixView(padded_whitener_.data(), stride, stride).topLeftCorner(dimension, dimension) =
        ConstMatrixView(whitener_, dimension, dimension).transpose();
  }
  scratch_.assign((count + 2) * stride + count * count, 0);
  double* offsets = scratch_.data() + (count + 1) * stride;
  for (Index i = 0; i < dimension; ++i)
    offsets[i] = std::isnan(cells_[i]) ? 0 : cells_[i] - mean_[i];
  MatrixView inverse(offsets + stride, count, count);
  const double squared_length = TREESKETCH_KERNEL(solve_least_squares)(
      {stride, padded_whitener_.data(), offsets, hidden_.data(), count, scratch_.data()},
      whole_.mean.data(), inverse.data());
  whole_.covariance.resize(count * count);
  MatrixView(whole_.covariance.data(), count, count) = inverse.transpose().lazyProduct(inverse);
  double log_weight = log_peak_ - 0.5 * squared_length;
  for (Index h = 0; h < count; ++h) log_weight += kLogRootTwoPi + std::log(inverse(h, h));
  whole_.log_weight = in_range && !std::isnan(log_weight) ? log_weight : -kInfinity;
}

Interval ConditionedGaussian::range_of(int i) const {
  const Interval range = ranges_[columns_[hidden_[i]]];
  return {range.low - mean_[hidden_[i]], range.high - mean_[hidden_[i]]};
}

// The least likely range comes first, which keeps the slices where the mass is.
std::vector<int> ConditionedGaussian::confined(int except) const {
  std::vector<int> order;
  for (int i = 0; i < std::ssize(hidden_); ++i) {
    if (i != except && range_of(i).is_bounded()) order.push_back(i);
  }
  std::ranges::sort(order, {},
                    [&](int i) { return std::pair(whole_.marginal(i).log_mass(range_of(i)), i); });
  return order;
}

// Confines the coordinates in turn, and cuts the first `sliced` of them into slices.
std::vector<ConditionedGaussian::Piece> ConditionedGaussian::cut(const std::vector<int>& order,
                                                                 int sliced) const {
  std::vector<Piece> pieces = {whole_};
  for (int turn = 0; turn < std::ssize(order); ++turn) {
    const int i = order[turn];
    const Interval range = range_of(i);
    const double spare = kMaxPieces / static_cast<double>(greater(std::ssize(pieces), 1));
    const double fair = turn < sliced ? std::pow(spare, 1.0 / (sliced - turn)) : 1;
    const auto slices =
        static_cast<int>(std::min(std::min(std::ceil(fair - 1e-9), spare), kMaxSlices));
    std::vector<Piece> finer;
    for (const Piece& piece : pieces) {
      const Normal normal = piece.marginal(i);
      Interval slice{range.low, range.low};
      for (int s = 1; s <= slices; ++s) {
        // Slices get lighter towards the ends, where they are widest.
        const double share = std::pow(std::sin(std::numbers::pi / 2 * s / slices), 2);
        slice = {slice.high, s == slices ? range.high : normal.quantile_within(range, share)};
        const double log_weight = piece.log_weight + normal.log_mass(slice);
        if (!std::isfinite(log_weight)) continue;
        Piece& part = finer.emplace_back(piece);
        part.log_weight = log_weight;
        part.slices.push_back(slice);
        part.impose(i, normal.moments_within(slice));
      }
    }
    pieces = std::move(finer);
  }
  return pieces;
}

std::vector<double> ConditionedGaussian::mean_shift() const {
  if (!has_range_) return whole_.mean;
  std::vector<double> shift(hidden_.size());
  double total = 0;
  for (const Piece& piece : pieces_) {
    const double weight = std::exp(piece.log_weight - log_density_);
    if (!(weight > 0)) continue;
    total += weight;
    for (std::size_t i = 0; i < shift.size(); ++i) {
      shift[i] += (piece.mean[i] - shift[i]) * weight / total;
    }
  }
  return shift;
}

// Chooses a piece, draws each confined coordinate within its slice, and then draws the rest.
std::vector<double> ConditionedGaussian::draw(const std::function<double(int)>& unit) const {
  Piece rest = whole_;
  if (!confined_.empty() && !pieces_.empty()) {
    auto piece = pieces_.begin();
    for (double left = unit(2 * confined_[0] + 1); piece + 1 != pieces_.end(); ++piece) {
      left -= std::exp(piece->log_weight - log_density_);
      if (left < 0) break;
    }
    for (std::size_t turn = 0; turn < confined_.size(); ++turn) {
      const int i = confined_[turn];
      const double share = std::max(unit(2 * i), 0x1p-54);
      rest.impose(i, {rest.marginal(i).quantile_within(piece->slices[turn], share), 0});
    }
  }
  const Index count = std::ssize(hidden_);
  const Matrix factor = cholesky_factor(rest.covariance.data(), count);
  for (int i = 0; i < count; ++i) {  // Box and Muller's transform.
    const double radius = std::sqrt(-2 * std::log(1 - unit(2 * i)));
    const double score = radius * std::cos(2 * std::numbers::pi * unit(2 * i + 1));
    for (Index j = i; j < count; ++j) rest.mean[j] += factor(j, i) * score;
  }
  return std::move(rest.mean);
}

void ConditionedGaussian::add_components(int coordinate, double log_weight,
                                         std::vector<NormalMixture::Component>& components) const {
  const auto i = static_cast<int>(std::ranges::find(hidden_, coordinate) - hidden_.begin());
  const auto add = [&](const Piece& piece) {
    const Normal normal = piece.marginal(i);
    components.push_back(
        {log_weight + piece.log_weight, {mean_[coordinate] + normal.mean, normal.deviation}});
  };
  if (!has_range_) return add(whole_);
  const std::vector<int> order = confined(i);
  std::ranges::for_each(cut(order, static_cast<int>(order.size())), add);
}

}  // namespace treesketch::spn
