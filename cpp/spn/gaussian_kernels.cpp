#include "spn/gaussian_kernels.hpp"

#include "simd/vectors.hpp"

namespace treesketch::spn {
namespace {

constexpr int kLanes = simd::kLanes<double>;

TREESKETCH_INLINE double dot(const double* a, const double* b, Index size) {
  simd::Doubles total{};
  for (Index i = 0; i < size; i += kLanes) total += simd::load(a + i) * simd::load(b + i);
  return simd::sum(total);
}

TREESKETCH_INLINE void subtract(double* from, double times, const double* other, Index size) {
  for (Index i = 0; i < size; i += kLanes) {
    simd::store(from + i, simd::load(from + i) - times * simd::load(other + i));
  }
}

// The whitener is lower triangular.
TREESKETCH_INLINE void whiten_offsets(const LeastSquares& problem, double* out) {
  for (Index i = 0; i < problem.stride; i += kLanes) {
    const auto term = [&](Index j) {
      return problem.offsets[j] * simd::load(problem.whitener + j * problem.stride + i);
    };
    simd::Doubles even{}, odd{};
    for (Index j = 0; j < i + kLanes; j += 2) {
      even += term(j);
      odd += term(j + 1);
    }
    simd::store(out + i, even + odd);
  }
}

}  // namespace

template <>
double solve_least_squares<simd::kLevel>(LeastSquares problem, double* shift, double* inverse) {
  const Index stride = problem.stride;
  const Index count = problem.count;
  double* residual = problem.basis + count * stride;
  whiten_offsets(problem, residual);
  for (Index h = 0; h < count; ++h) {
    double* own = problem.basis + h * stride;
    double* row = inverse + h * count;
    __builtin_memcpy(own, problem.whitener + problem.hidden[h] * stride, stride * sizeof(double));
    row[h] = 1;
    for (Index j = 0; j < h; ++j) {
      const double overlap = dot(problem.basis + j * stride, own, stride);
      subtract(own, overlap, problem.basis + j * stride, stride);
      for (Index i = 0; i <= j; ++i) row[i] -= overlap * inverse[j * count + i];
    }
    const double scale = 1 / __builtin_sqrt(dot(own, own, stride));
    for (Index i = 0; i < stride; i += kLanes) simd::store(own + i, simd::load(own + i) * scale);
    const double along = dot(own, residual, stride);
    subtract(residual, along, own, stride);
    for (Index i = 0; i <= h; ++i) {
      row[i] *= scale;
      shift[i] -= along * row[i];
    }
  }
  return dot(residual, residual, stride);
}

}  // namespace treesketch::spn
