#include "spn/normal.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace treesketch::spn {
namespace {

// Below this, erfc underflows and the asymptotic series is exact to rounding.
constexpr double kFarTail = -35;

double log_density(double z) { return -0.5 * z * z - kLogRootTwoPi; }

double log_cdf(double z) {
  if (z > kFarTail) return std::log(0.5 * std::erfc(-z / std::numbers::sqrt2));
  const double t = 1 / (z * z);
  return log_density(z) - std::log(-z) + std::log1p(t * (-1 + t * (3 + t * (-15 + t * 105))));
}

// For a probability of at most a half. Newton's method rises steadily, since log_cdf is concave.
double inverse_log_cdf(double target) {
  double z = -std::sqrt(-2 * target);
  for (int step = 0; step < 20 && std::isfinite(z); ++step) {
    const double value = log_cdf(z);
    const double slope = z > kFarTail ? std::exp(log_density(z) - value) : -z;
    const double move = (target - value) / slope;
    z += move;
    if (std::abs(move) < 1e-9) break;
  }
  return z;
}

// An interval in standard units, mirrored if need be so that its middle is not above zero. There
// the distribution function is small, and differences of it keep their digits.
struct Standard {
  Standard(const Normal& normal, Interval interval)
      : low((interval.low - normal.mean) / normal.deviation),
        high((interval.high - normal.mean) / normal.deviation),
        width((interval.high - interval.low) / normal.deviation) {
    if (high <= -low) return;
    std::swap(low, high);
    low = -low;
    high = -high;
    sign = -1;
  }

  // Whether the density is as good as constant on it.
  bool is_narrow() const { return width * std::max(1.0, -low) < 1e-5; }

  double log_mass() const {
    if (is_narrow()) return log_density((low + high) / 2) + std::log(width);
    const double upper = log_cdf(high);
    return upper == -kInfinity ? upper : upper + std::log(-std::expm1(log_cdf(low) - upper));
  }

  double low, high, width;
  double sign = 1;
};

}  // namespace

double log_add(double a, double b) {
  const double larger = std::max(a, b);
  const double smaller = std::min(a, b);
  return smaller == -kInfinity ? larger : larger + std::log1p(std::exp(smaller - larger));
}

double Normal::log_mass(Interval interval) const {
  if (!interval.is_bounded()) return 0;
  return interval.low < interval.high ? Standard(*this, interval).log_mass() : -kInfinity;
}

Normal Normal::moments_within(Interval interval) const {
  if (!interval.is_bounded()) return *this;
  const Standard z(*this, interval);
  if (z.is_narrow()) {
    return {(interval.low + interval.high) / 2, (interval.high - interval.low) / std::sqrt(12.0)};
  }
  double first = z.high + 1 / z.high;
  double variance = 1 / (z.high * z.high);
  if (z.high > -1e3) {  // Farther out the tail is exponential, and these sums would cancel.
    const double mass = z.log_mass();
    const double at_low = std::exp(log_density(z.low) - mass);
    const double at_high = std::exp(log_density(z.high) - mass);
    first = at_low - at_high;
    variance = 1 + (at_low > 0 ? z.low * at_low : 0) - z.high * at_high - first * first;
  }
  return {std::clamp(mean + z.sign * deviation * first, interval.low, interval.high),
          deviation * std::sqrt(std::clamp(variance, 0.0, z.width * z.width / 12))};
}

double Normal::quantile_within(Interval interval, double share) const {
  const Standard z(*this, interval);
  if (z.is_narrow()) return interval.low + share * (interval.high - interval.low);
  const double lower = z.sign > 0 ? share : 1 - share;
  const double upper = z.sign > 0 ? 1 - share : share;
  const double mass = z.log_mass();
  const double below = log_add(log_cdf(z.low), std::log(lower) + mass);
  const double above = log_add(log_cdf(-z.high), std::log(upper) + mass);
  const double point = below < above ? inverse_log_cdf(below) : -inverse_log_cdf(above);
  return std::clamp(mean + z.sign * deviation * point, interval.low, interval.high);
}

}  // namespace treesketch::spn
