// The normal distribution on an interval, accurate far into the tails.
#pragma once

#include <limits>

namespace treesketch::spn {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kLogRootTwoPi = 0.91893853320467274178;

struct Interval {
  double low = -kInfinity;
  double high = kInfinity;

  bool is_bounded() const { return low > -kInfinity || high < kInfinity; }
};

struct Normal {
  double mean;
  double deviation;

  double log_mass(Interval interval) const;
  // The mean and deviation of the part in the interval.
  Normal moments_within(Interval interval) const;
  // The point that has this share of the interval's mass below it.
  double quantile_within(Interval interval, double share) const;
};

// log(exp(a) + exp(b)).
double log_add(double a, double b);

}  // namespace treesketch::spn
