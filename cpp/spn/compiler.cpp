#include "spn/compiler.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "spn/gaussian.hpp"

namespace treesketch::spn {
namespace {

constexpr int kNone = -1;
// A value stays linear if it cannot fall below 2^-kLinearDepth without being zero.
constexpr int kLinearDepth = 960;
constexpr int kUnbounded = kLinearDepth + 1;
// A probability is found as 1 minus the others only if it is at least this, and so keeps its
// digits.
constexpr double kLeastImplied = 1e-4;

template <class T>
int end_of(const std::vector<T>& list) {
  if (list.size() >= std::numeric_limits<int>::max()) {
    throw std::invalid_argument("the network is too large: it may have up to 2^31 parameters.");
  }
  return static_cast<int>(list.size());
}

// What a node's value can be, whatever the row.
struct Bound {
  int depth = 0;  // A positive value is at least 2^-depth.
  bool may_vanish = false;

  bool linear() const { return depth <= kLinearDepth; }
  Bound times(Bound other) const {
    return {std::min(depth + other.depth, kUnbounded), may_vanish || other.may_vanish};
  }
  static Bound of(std::span<const double> probabilities) {
    Bound bound;
    double least = 1;
    for (const double probability : probabilities) {
      least = probability > 0 ? std::min(least, probability) : least;
      bound.may_vanish |= probability == 0;
    }
    bound.depth = -std::ilogb(least);
    return bound;
  }
};

class Compiler {
 public:
  Compiler(const Network& network, const Layout& layout)
      : network_(network),
        layout_(layout),
        bounds_(network.size()),
        log_step_of_(network.size(), kNone) {
    out_.step_of.assign(network.size(), kNone);
    out_.least_probabilities.assign(layout.sizes.size(), 1);
    out_.first_is_implied.assign(layout.sizes.size(), 1);
    out_.terms.reserve(end_of(network.parameters.values));
  }

  Compiled run() {
    for (int node = 0; node < network_.size(); ++node) {
      if (network_.kinds[node] == Kind::categorical) note_categorical(node);
      if (network_.kinds[node] == Kind::gaussian) add_gaussian(node);
    }
    out_.gaussian_count = end_of(out_.steps);
    for (int node = network_.size() - 1; node >= 0; --node) {
      if (network_.kinds[node] == Kind::sum) add_sum(node);
      if (network_.kinds[node] == Kind::product) add_product(node);
    }
    step_for(0, Scale::log);
    out_.weights.resize(out_.links.size());
    schedule(out_);
    return std::move(out_);
  }

 private:
  int close(Step step, std::span<const int> links) {
    step.links.begin = end_of(out_.links);
    out_.links.insert(out_.links.end(), links.begin(), links.end());
    step.links.end = end_of(out_.links);
    out_.steps.push_back(step);
    return end_of(out_.steps) - 1;
  }

  Step open(Step::Kind kind, Scale scale, int node) const {
    Step step{};
    step.kind = kind;
    step.scale = scale;
    step.node = node;
    step.first_parameter = static_cast<int>(network_.parameters.starts[node]);
    return step;
  }

  // A step that writes the node's value on this scale, made now if there is none.
  int step_for(int node, Scale scale) {
    const bool is_factor = network_.kinds[node] == Kind::categorical;
    if (!is_factor && (scale == Scale::linear || !bounds_[node].linear()))
      return out_.step_of[node];
    int& step = scale == Scale::linear ? out_.step_of[node] : log_step_of_[node];
    if (scale == Scale::log && !is_factor) scale = Scale::linear_to_log;
    if (step == kNone) step = multiply(node, {&node, 1}, {}, scale);
    return step;
  }

  void note_categorical(int node) {
    const std::span<const double> probabilities = network_.parameters[node];
    const int column = network_.links[node][0];
    bounds_[node] = Bound::of(probabilities);
    double& least = out_.least_probabilities[column];
    least = std::min(least, std::ranges::min(probabilities));
    if (probabilities[0] < kLeastImplied) out_.first_is_implied[column] = 0;
  }

  void add_gaussian(int node) {
    Step step = open(Step::Kind::gaussian, Scale::log, node);
    std::vector<int> columns;
    for (const int variable : network_.links[node]) columns.push_back(layout_.column_of[variable]);
    const int dimension = end_of(columns);
    step.whitener = std::ssize(out_.whiteners);
    out_.whiteners.resize(step.whitener + Index{dimension} * dimension);
    step.constant =
        whiten(&network_.parameters[node][dimension], dimension, &out_.whiteners[step.whitener]);
    bounds_[node].depth = kUnbounded;
    out_.step_of[node] = close(step, columns);
  }

  // A sum is at least as large as any weighted child that is never zero. Without such a child, a
  // positive sum is at least as large as the smallest.
  Bound bound_of_sum(int node) const {
    Bound best{kUnbounded, true};
    Bound worst{0, true};
    for (Index i = 0; i < network_.links.length(node); ++i) {
      const Bound child = bounds_[network_.links[node][i]];
      if (!child.linear()) return {kUnbounded, true};
      const Bound part = child.times(Bound::of(network_.parameters[node].subspan(i, 1)));
      if (!part.may_vanish && part.depth <= best.depth) best = part;
      worst.depth = std::max(worst.depth, part.depth);
    }
    return best.may_vanish ? worst : best;
  }

  void add_sum(int node) {
    bounds_[node] = bound_of_sum(node);
    const Scale scale = bounds_[node].linear() ? Scale::linear : Scale::log;
    std::vector<int> children;
    for (const int child : network_.links[node]) children.push_back(step_for(child, scale));
    out_.weights.resize(out_.links.size());
    for (const double weight : network_.parameters[node]) {
      out_.weights.push_back(scale == Scale::log ? std::log(weight) : weight);
    }
    out_.step_of[node] = close(open(Step::Kind::sum, scale, node), children);
  }

  void add_product(int node) {
    for (const int child : network_.links[node])
      bounds_[node] = bounds_[node].times(bounds_[child]);
    if (bounds_[node].linear()) {
      out_.step_of[node] = multiply(node, network_.links[node], {}, Scale::linear);
      return;
    }
    // Linear children are multiplied in runs that cannot underflow, with one log for each run.
    std::vector<int> direct, runs, run;
    Bound run_bound;
    const auto end_run = [&] {
      if (!run.empty()) runs.push_back(multiply(node, run, {}, Scale::linear_to_log));
      run.clear();
      run_bound = {};
    };
    for (const int child : network_.links[node]) {
      if (!bounds_[child].linear()) {
        direct.push_back(child);
        continue;
      }
      if (!run_bound.times(bounds_[child]).linear()) end_run();
      run_bound = run_bound.times(bounds_[child]);
      run.push_back(child);
    }
    end_run();
    out_.step_of[node] = multiply(node, direct, std::move(runs), Scale::log);
  }

  // Adds a product of some nodes and of some further steps, all on its own scale.
  int multiply(int node, std::span<const int> nodes, std::vector<int> steps, Scale scale) {
    Step step = open(Step::Kind::product, scale, node);
    step.factors.begin = end_of(out_.factors);
    std::vector<Factor> looked_up;
    for (const int child : nodes) {
      if (network_.kinds[child] != Kind::categorical) {
        steps.push_back(out_.step_of[child]);
        continue;
      }
      const int column = layout_.column_of[network_.links[child][0]];
      const Factor factor{column, layout_.sizes[column],
                          static_cast<int>(network_.parameters.starts[child])};
      (factor.size <= kMaxMaskedSize ? out_.factors : looked_up).push_back(factor);
    }
    add_terms(step);
    for (const Factor& factor : looked_up) {
      out_.factors.push_back(factor);
      if (scale != Scale::log) continue;
      out_.log_parameters.resize(network_.parameters.values.size());
      for (int p = factor.first_parameter; p < factor.first_parameter + factor.size; ++p) {
        out_.log_parameters[p] = std::log(network_.parameters.values[p]);
      }
    }
    step.factors.end = end_of(out_.factors);
    return close(step, steps);
  }

  // For the step's masked factors, which are the last ones so far.
  void add_terms(Step& step) {
    const double* parameters = network_.parameters.values.data();
    const auto masked = std::span(out_.factors).subspan(step.factors.begin);
    const bool log = step.scale == Scale::log;
    const auto on_scale = [log](double factor) { return log ? std::log(factor) : factor; };
    std::vector<Term>& terms = out_.terms;
    step.constant = on_scale(1);
    step.likeliest.begin = end_of(terms);
    for (const Factor& factor : masked) {
      const double* distribution = parameters + factor.first_parameter;
      const double* likeliest = std::max_element(distribution, distribution + factor.size);
      terms.push_back(
          {on_scale(*likeliest), factor.column, static_cast<int>(likeliest - parameters)});
      step.constant = log ? step.constant + terms.back().factor : step.constant * *likeliest;
    }
    step.likeliest.end = step.corrections.begin = end_of(terms);
    for (int f = 0; f < step.likeliest.size(); ++f) {
      const int likeliest = terms[step.likeliest.begin + f].parameter;
      for (int category = 0; category < masked[f].size; ++category) {
        const int parameter = masked[f].first_parameter + category;
        if (parameter == likeliest) continue;
        terms.push_back({on_scale(parameters[parameter] / parameters[likeliest]),
                         layout_.first_mask[masked[f].column] + category, parameter});
      }
    }
    step.corrections.end = end_of(terms);
  }

  const Network& network_;
  const Layout& layout_;
  std::vector<Bound> bounds_;
  std::vector<int> log_step_of_;
  Compiled out_;
};

}  // namespace

Layout::Layout(const std::vector<int>& variable_sizes)
    : column_of(columns_by_type(variable_sizes)) {
  for (const int size : variable_sizes) {
    sizes.push_back(size == kReal ? 1 : size);
    real_columns += size == kReal;
  }
  first_mask = {end_of(sizes)};
  first_category = {0};
  for (const int size : sizes) {
    looks_up_codes |= size > kMaxMaskedSize;
    first_mask.push_back(first_mask.back() + (size > kMaxMaskedSize ? 0 : size));
    first_category.push_back(first_category.back() + size);
  }
}

Index Layout::categories_of(std::span<const int> columns) const {
  Index total = 0;
  for (const int column : columns) total += sizes.at(column);
  return total;
}

Compiled compile(const Network& network, const Layout& layout) {
  return Compiler(network, layout).run();
}

}  // namespace treesketch::spn
