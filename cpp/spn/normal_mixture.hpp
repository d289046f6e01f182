// What a network believes about one real column: a mixture of normals, perhaps cut to an interval.
#pragma once

#include <vector>

#include "spn/normal.hpp"

namespace treesketch::spn {

class NormalMixture {
 public:
  struct Component {
    double log_weight;  // before the cut, on any scale
    Normal normal;
  };

  NormalMixture(std::vector<Component> components, Interval support);

  bool is_empty() const { return components_.empty(); }
  // Drops the components that only matter far out in the tails.
  void prune();

  Normal moments() const;
  double mode() const;
  double cdf(double x) const;
  double quantile(double share) const;
  // Minus the log of the chance of a value whose density is no higher than that of x.
  double surprise(double x) const;

 private:
  struct Density {
    double log_value;
    double slope;  // of the log
  };

  Density density(double x) const;
  double log_mass(Interval interval) const;
  // Drops the components that never come near this density, and leaves the others as they are.
  void drop_below(double log_density);
  std::vector<Interval> no_likelier_than(double x) const;
  // Points, in order, between and beyond which the density is monotone.
  std::vector<double> turning_points() const;

  std::vector<Component> components_;  // normalised
  std::vector<double> log_peaks_;
  Interval support_;
};

}  // namespace treesketch::spn
