#include "spn/normal_mixture.hpp"

#include <algorithm>
#include <cmath>

namespace treesketch::spn {
namespace {

// A term this far below the largest, in nats, is lost to rounding.
constexpr double kNegligible = -37;
// A component whose peak is this far below a density moves the points that have it by a millionth.
constexpr double kUnseen = -14;

// A root of f between two points where it differs in sign, by the Illinois method.
template <class Function>
double root_between(double a, double b, Function f) {
  double at_a = f(a);
  double at_b = f(b);
  if (at_a == 0) return a;
  const double tolerance = 1e-10 * std::abs(b - a);
  for (int step = 0; step < 200 && std::abs(at_b) > 1e-12 && std::abs(b - a) > tolerance; ++step) {
    double x = b - at_b * (b - a) / (at_b - at_a);
    if (!(std::min(a, b) < x && x < std::max(a, b)) || step % 8 == 7) x = (a + b) / 2;
    if (x == a || x == b) break;
    const double at_x = f(x);
    if ((at_x > 0) == (at_b > 0)) {
      at_a /= 2;
    } else {
      a = b;
      at_a = at_b;
    }
    b = x;
    at_b = at_x;
  }
  return b;
}

}  // namespace

NormalMixture::NormalMixture(std::vector<Component> components, Interval support)
    : components_(std::move(components)), support_(support) {
  std::erase_if(components_, [](const Component& c) { return !std::isfinite(c.log_weight); });
  // Twice, since a huge total would swallow the digits that the second pass restores.
  for (int pass = 0; pass < 2 && !is_empty(); ++pass) {
    const double total = log_mass(support_);
    if (!std::isfinite(total)) components_.clear();
    for (Component& component : components_) component.log_weight -= total;
  }
  for (const Component& component : components_) {
    log_peaks_.push_back(component.log_weight - std::log(component.normal.deviation));
  }
}

void NormalMixture::prune() {
  std::erase_if(components_, [&](const Component& component) {
    return component.log_weight + component.normal.log_mass(support_) < kNegligible;
  });
  *this = NormalMixture(std::move(components_), support_);
}

void NormalMixture::drop_below(double log_density) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < components_.size(); ++i) {
    if (log_peaks_[i] < log_density + kUnseen) continue;
    components_[kept] = components_[i];
    log_peaks_[kept++] = log_peaks_[i];
  }
  components_.resize(kept);
  log_peaks_.resize(kept);
}

Normal NormalMixture::moments() const {
  double total = 0;
  double mean = 0;
  double scatter = 0;
  for (const Component& component : components_) {
    const double weight = std::exp(component.log_weight + component.normal.log_mass(support_));
    if (weight == 0) continue;
    const Normal part = component.normal.moments_within(support_);
    const double offset = part.mean - mean;
    scatter +=
        weight * (part.deviation * part.deviation + offset * offset * total / (total + weight));
    total += weight;
    mean += offset * weight / total;
  }
  return {mean, std::sqrt(scatter / total)};
}

double NormalMixture::mode() const {
  return std::ranges::max(turning_points(), {}, [&](double x) { return density(x).log_value; });
}

double NormalMixture::cdf(double x) const {
  return std::min(1.0, std::exp(log_mass({support_.low, std::min(x, support_.high)})));
}

double NormalMixture::quantile(double share) const {
  if (share <= 0 || share >= 1) return share <= 0 ? support_.low : support_.high;
  double lowest = kInfinity;
  double highest = -kInfinity;
  for (const Component& component : components_) {
    const double own = component.normal.quantile_within(support_, share);
    lowest = std::min(lowest, own);
    highest = std::max(highest, own);
  }
  return root_between(lowest, highest, [&](double x) { return cdf(x) - share; });
}

double NormalMixture::surprise(double x) const {
  const double level = density(x).log_value;
  if (x < support_.low || x > support_.high || !std::isfinite(level)) return kInfinity;
  NormalMixture visible = *this;
  visible.drop_below(level);
  double total = -kInfinity;
  for (const Interval stretch : visible.no_likelier_than(x))
    total = log_add(total, log_mass(stretch));
  return std::max(-total, 0.0);
}

std::vector<Interval> NormalMixture::no_likelier_than(double x) const {
  const double level = density(x).log_value;
  const auto excess = [&](double point) { return density(point).log_value - level; };
  // Beyond these ends every component is too low for their sum to reach the level.
  std::vector<double> points = turning_points();
  Interval ends{std::min(x, points.front()), std::max(x, points.back())};
  const double margin = std::log(static_cast<double>(components_.size())) + 1;
  for (std::size_t i = 0; i < components_.size(); ++i) {
    const Normal& normal = components_[i].normal;
    const double depth = std::max(log_peaks_[i] + margin - level, 0.0);
    const double reach = 1.01 * normal.deviation * std::sqrt(2 * depth);
    ends = {std::min(ends.low, normal.mean - reach), std::max(ends.high, normal.mean + reach)};
  }
  points.insert(points.begin(), std::max(ends.low, support_.low));
  points.push_back(std::min(ends.high, support_.high));

  std::vector<Interval> stretches;
  double start = support_.low;  // of the stretch below the level that is in hand
  bool above = excess(points[0]) > 0;
  for (std::size_t i = 1; i < points.size(); ++i) {
    if ((excess(points[i]) > 0) == above) continue;
    const bool holds_x = points[i - 1] <= x && x <= points[i];
    const double crossing = holds_x ? x : root_between(points[i - 1], points[i], excess);
    if (!above) stretches.push_back({start, crossing});
    start = crossing;
    above = !above;
  }
  if (!above) stretches.push_back({start, support_.high});
  return stretches;
}

// Up to a constant.
NormalMixture::Density NormalMixture::density(double x) const {
  const auto score = [&](std::size_t i) {
    return (x - components_[i].normal.mean) / components_[i].normal.deviation;
  };
  double peak = -kInfinity;
  for (std::size_t i = 0; i < components_.size(); ++i) {
    peak = std::max(peak, log_peaks_[i] - 0.5 * score(i) * score(i));
  }
  double total = 0;
  double slope = 0;
  for (std::size_t i = 0; i < components_.size(); ++i) {
    const double z = score(i);
    const double relative = log_peaks_[i] - 0.5 * z * z - peak;
    if (!(relative > kNegligible)) continue;
    const double part = std::exp(relative);
    total += part;
    slope -= part * z / components_[i].normal.deviation;
  }
  return {peak + std::log(total), slope / total};
}

double NormalMixture::log_mass(Interval interval) const {
  double total = -kInfinity;
  for (const Component& component : components_) {
    if (component.log_weight < total + kNegligible) continue;
    total = log_add(total, component.log_weight + component.normal.log_mass(interval));
  }
  return total;
}

// All turning points lie between the outermost means. This walks across in steps that no component
// could hide in, and looks for changes in the sign of the slope.
std::vector<double> NormalMixture::turning_points() const {
  const auto [lowest, highest] =
      std::ranges::minmax(components_, {}, [](const Component& c) { return c.normal.mean; });
  const double last = std::clamp(highest.normal.mean, support_.low, support_.high);
  double x = std::clamp(lowest.normal.mean, support_.low, support_.high);
  std::vector<double> points = {x};
  for (bool rising = density(x).slope > 0; x < last;) {
    double step = kInfinity;
    for (const Component& component : components_) {
      const Normal& normal = component.normal;
      step = std::min(step, std::max(normal.deviation, std::abs(x - normal.mean)) / 3);
    }
    const double next = std::min(std::max(x + step, std::nextafter(x, last)), last);
    if ((density(next).slope > 0) != rising) {
      points.push_back(root_between(x, next, [&](double at) { return density(at).slope * step; }));
      rising = !rising;
    }
    x = next;
  }
  points.push_back(last);
  return points;
}

}  // namespace treesketch::spn
