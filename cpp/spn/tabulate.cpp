#include "spn/tabulate.hpp"

#include <algorithm>
#include <map>

#include "spn/program.hpp"

namespace treesketch::spn {
namespace {

constexpr int kMaxEntries = 64;
constexpr int kMaxParts = 6;
// A table is given up if a product in it comes this near to underflow.
constexpr double kSmallest = 1e-280;

// The scopes and joint distributions of the nodes that are small enough. The others have empty
// ones.
class Tables {
 public:
  Tables(const Network& network, const std::vector<int>& sizes) : network_(network), sizes_(sizes) {
    for (int node = network.size() - 1; node >= 0; --node) {
      const bool small = find_scope(node) && find_distribution(node);
      scopes_.append(std::span(scope_).first(small ? scope_.size() : 0));
      distributions_.append(std::span(distribution_).first(small ? distribution_.size() : 0));
    }
  }

  std::span<const int> scope(int node) const { return scopes_[network_.size() - 1 - node]; }
  std::span<const double> distribution(int node) const {
    return distributions_[network_.size() - 1 - node];
  }

 private:
  bool find_scope(int node) {
    const Kind kind = network_.kinds[node];
    const std::span<const int> links = network_.links[node];
    if (kind == Kind::gaussian) return false;
    scope_.clear();
    if (kind == Kind::categorical) {
      scope_.push_back(links[0]);
    } else {
      if (std::ranges::any_of(links, [&](int child) { return scope(child).empty(); })) return false;
      for (const int child : kind == Kind::sum ? links.first(1) : links) {
        scope_.insert(scope_.end(), scope(child).begin(), scope(child).end());
      }
    }
    if (std::ssize(scope_) > kMaxParts) return false;
    std::ranges::sort(scope_);
    double entries = 1;
    for (const int variable : scope_) entries *= sizes_[variable];
    if (entries > kMaxEntries) return false;
    distribution_.assign(static_cast<std::size_t>(entries), kind == Kind::product ? 1.0 : 0.0);
    return true;
  }

  bool find_distribution(int node) {
    const std::span<const double> parameters = network_.parameters[node];
    if (network_.kinds[node] == Kind::categorical) {
      std::ranges::copy(parameters, distribution_.begin());
      return true;
    }
    bool safe = true;
    const auto times = [&](double a, double b) {
      safe &= a * b >= kSmallest || a == 0 || b == 0;
      return a * b;
    };
    for (Index i = 0; i < network_.links.length(node); ++i) {
      const int child = network_.links[node][i];
      const std::span<const double> part = distribution(child);
      if (network_.kinds[node] == Kind::sum) {
        for (std::size_t e = 0; e < distribution_.size(); ++e)
          distribution_[e] += times(parameters[i], part[e]);
      } else {
        project_onto(scope(child));
        for (std::size_t e = 0; e < distribution_.size(); ++e)
          distribution_[e] = times(distribution_[e], part[entries_[e]]);
      }
    }
    return safe;
  }

  // For each entry of the distribution in hand, the matching entry of a distribution on some of its
  // variables.
  void project_onto(std::span<const int> part) {
    entries_.assign(distribution_.size(), 0);
    int filled = 1;
    int stride = 1;
    for (auto variable = scope_.rbegin(); variable != scope_.rend(); ++variable) {
      const int size = sizes_[*variable];
      const bool kept = std::ranges::binary_search(part, *variable);
      for (int e = filled; e < filled * size; ++e)
        entries_[e] = entries_[e - filled] + (kept ? stride : 0);
      filled *= size;
      stride *= kept ? size : 1;
    }
  }

  const Network& network_;
  const std::vector<int>& sizes_;
  Ragged<int> scopes_;  // from the last node to the first
  Ragged<double> distributions_;
  std::vector<int> scope_, entries_;
  std::vector<double> distribution_;
};

}  // namespace

Tabulated tabulate(const Network& network, const std::vector<int>& sizes) {
  const Tables tables(network, sizes);
  // A lone product is cheaper as it is.
  const auto becomes_leaf = [&](int node) {
    return network.kinds[node] == Kind::sum && !tables.scope(node).empty();
  };
  std::vector<bool> kept(network.size());
  std::vector<int> number_of(network.size());
  kept[0] = true;
  for (int node = 0, count = 0; node < network.size(); ++node) {
    if (!kept[node]) continue;
    number_of[node] = count++;
    if (network.kinds[node] < Kind::sum || becomes_leaf(node)) continue;
    for (const int child : network.links[node]) kept[child] = true;
  }

  Tabulated out{{}, sizes, {}};
  std::map<std::vector<int>, int> variable_of;
  for (int node = 0; node < network.size(); ++node) {
    if (!kept[node]) continue;
    if (!becomes_leaf(node)) {
      out.network.kinds.push_back(network.kinds[node]);
      out.network.parameters.append(network.parameters[node]);
      out.network.links.append(network.links[node]);
      if (network.kinds[node] < Kind::sum) continue;
      for (int& child : out.network.links[out.network.size() - 1]) child = number_of[child];
      continue;
    }
    // Entries that no row reaches make a short table long enough to be looked up.
    std::vector<double> distribution(tables.distribution(node).begin(),
                                     tables.distribution(node).end());
    distribution.resize(greater(std::ssize(distribution), kMaxMaskedSize + 1), 1.0);
    const std::span<const int> scope = tables.scope(node);
    const auto [joint, is_new] =
        variable_of.try_emplace({scope.begin(), scope.end()}, out.sizes.size());
    if (is_new) {
      out.sizes.push_back(static_cast<int>(distribution.size()));
      out.joints.append(scope);
    }
    out.network.kinds.push_back(Kind::categorical);
    out.network.parameters.append(distribution);
    out.network.links.append(std::span(&joint->second, 1));
  }
  return out;
}

}  // namespace treesketch::spn
