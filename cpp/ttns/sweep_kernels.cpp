// The guarded chain rule: each value follows q ∝ max(c, floor * t), where c is the network's
// conditional given the values before it and t is the tree model's.
#include "common/random.hpp"
#include "table/planes.hpp"
#include "ttns/messages.hpp"

namespace treesketch {
namespace {

using namespace simd;

constexpr int kRowsPerVector = kLanes<double>;
// Conditioning on a value divides by its c. Below this share of the floor that would amplify the
// network's noise more than it informs, so the walk goes on as if the value were unobserved.
constexpr double kTrusted = 0.5;
constexpr double kRounding = 1e-9;

template <int Width>
class Sweep {
 public:
  using Reals = Pack<Doubles, Width>;
  using Indices = Pack<Longs, Width>;
  static constexpr int kRows = Width * kRowsPerVector;

  Sweep(const SweepPlan& plan, const SweepTask& task, Buffer<double>& scratch)
      : plan_(plan), task_(task) {
    const Index packs = plan.messages + 2 * plan.beliefs + 3 * plan.widest + 2 * plan.columns;
    messages_.kept = reinterpret_cast<Reals*>(scratch.reserve(packs * kRows));
    messages_.spare = messages_.kept + plan.messages;
    network_ = messages_.spare + plan.widest;
    tree_ = network_ + plan.widest;
    beliefs_ = tree_ + plan.widest;
    priors_ = beliefs_ + plan.beliefs;
    values_ = reinterpret_cast<Indices*>(priors_ + plan.beliefs);
    slices_ = values_ + plan.columns;
    TREESKETCH_EACH(v) messages_.one[v] = splat(1.0);
  }

  void run(Index row) {
    row_ = row;
    mantissa_ = messages_.one;
    exponent_ = acted_ = {};
    messages_.kept[plan_.nodes[plan_.order[0]].down] = messages_.one;
    if (task_.looks_ahead) gather_evidence();
    if (task_.question == Question::evaluate) return;
    for (Index i = 0; i < plan_.step_count; ++i) {
      const SweepNode& node = plan_.nodes[plan_.steps[i].column];
      if (!plan_.steps[i].leaves) {
        enter(node);
      } else if (task_.question != Question::posteriors) {
        messages_.send(node, node.up_axis, slices_[node.column], messages_.kept + node.up);
        if (task_.question == Question::score && filters(node.parent)) inform_parent(node);
      }
    }
    if (task_.question != Question::score) return;
    each_row([&](double* out, int v, int lane) {
      out[0] = __builtin_log(mantissa_[v][lane]) + kLn2 * exponent_[v][lane];
      out[1] = acted_[v][lane];
    });
  }

 private:
  template <class Write>
  void each_row(Write write) const {
    for (int i = 0; i < lesser(kRows, task_.codes.rows - row_); ++i) {
      write(task_.out + (row_ + i) * task_.width, i / kRowsPerVector, i % kRowsPerVector);
    }
  }

  bool any_missing(int column) const {
    return task_.codes.has_missing[column] &&
           (task_.codes.missing(column)[row_ >> 6] >> (row_ & 63) & ((Word{1} << kRows) - 1)) != 0;
  }

  void read(int column) {
    TREESKETCH_EACH(v) {
      values_[column][v] = Longs(load_codes<Word>(task_.codes, column, row_ + v * kRowsPerVector));
    }
  }

  // Sends every observed cell up the network and, for a draw, up the tree model.
  void gather_evidence() {
    const bool guards = task_.question == Question::draw && plan_.nodes[0].guard != nullptr;
    for (Index i = 0; guards && i < plan_.beliefs; ++i) beliefs_[i] = messages_.one;
    Indices exponent{};
    for (int i = plan_.columns - 1; i >= 0; --i) {
      const SweepNode& node = plan_.nodes[plan_.order[i]];
      read(node.column);
      const Indices taken =
          messages_.send(node, node.up_axis, values_[node.column], messages_.kept + node.up);
      TREESKETCH_EACH(v) exponent[v] += taken[v];
      if (!guards || node.parent < 0) continue;
      keep_observed(node, beliefs_ + node.belief);
      inform_parent(node);
    }
    if (task_.question != Question::evaluate) return;
    const Reals& total = messages_.kept[plan_.nodes[plan_.order[0]].up];
    each_row([&](double* out, int v, int lane) {
      const double value = total[v][lane];
      out[0] = (value > 0) - (value < 0);
      out[1] = __builtin_log(__builtin_fabs(value)) + kLn2 * exponent[v][lane];
    });
  }

  // Whether the tree model must weigh every value of a column, which some of these rows lack.
  bool filters(int column) const {
    return column >= 0 && plan_.nodes[column].guard != nullptr && any_missing(column);
  }

  void inform_parent(const SweepNode& node) {
    const SweepNode& parent = plan_.nodes[node.parent];
    messages_.weigh(node.guard, 1, parent.size, beliefs_ + node.belief, node.size, parent.size,
                    tree_);
    Reals* belief = beliefs_ + parent.belief;
    for (int y = 0; y < parent.size; ++y)
      TREESKETCH_EACH(v) belief[y][v] *= tree_[y][v];
    rescale(belief, parent.size);
  }

  void keep_observed(const SweepNode& node, Reals* distribution) const {
    const Indices& value = values_[node.column];
    for (int x = 0; x < node.size; ++x) {
      TREESKETCH_EACH(v)
        distribution[x][v] =
            ((value[v] == x) | (value[v] == node.size)) ? distribution[x][v] : Doubles{};
    }
  }

  void enter(const SweepNode& node) {
    if (node.parent >= 0) {
      messages_.send(plan_.nodes[node.parent], node.axis_at_parent, slices_[node.parent],
                     messages_.kept + node.down);
    }
    if (!task_.looks_ahead) read(node.column);
    slices_[node.column] = values_[node.column];
    if (task_.question == Question::posteriors) {
      if (task_.offsets[node.column] >= 0) write_posterior(node);
    } else if (task_.question == Question::score) {
      score(node);
    } else {
      if (any_missing(node.column)) fill_holes(node);
      write_drawn(node);
    }
    // Until a child is left, its siblings see it summed out.
    for (int axis = 0; !task_.looks_ahead && node.degree > 2 && axis < node.degree; ++axis) {
      if (axis == node.up_axis) continue;
      const Bond& bond = node.bonds[axis];
      for (int i = 0; i < bond.rank; ++i) {
        TREESKETCH_EACH(v)
          messages_.kept[bond.message + i][v] = splat(plan_.summed[bond.message + i]);
      }
    }
  }

  // c, not yet normalised.
  void weigh_network(const SweepNode& node) {
    if (task_.looks_ahead) {
      Index length = 0;
      const Reals* all = messages_.arriving(node, -1, length);
      messages_.weigh(node.core, 1, node.size + 1, all, length, node.size, network_);
    } else {
      const int rank = node.bonds[node.up_axis].rank;
      messages_.weigh(node.summed_by_value, rank, 1, messages_.kept + node.down, rank, node.size,
                      network_);
    }
  }

  // t. Without a guard it is uniform, and stands in only where the network has no conditional.
  void weigh_tree(const SweepNode& node) {
    if (node.guard == nullptr || node.parent < 0) {
      for (int x = 0; x < node.size; ++x) {
        TREESKETCH_EACH(v) tree_[x][v] = splat(node.guard ? node.guard[x] : 1.0 / node.size);
      }
      return;
    }
    const SweepNode& parent = plan_.nodes[node.parent];
    if (task_.question == Question::score && filters(node.parent)) {
      Reals* distribution = messages_.spare;
      for (int y = 0; y < parent.size; ++y) {
        TREESKETCH_EACH(v)
          distribution[y][v] = priors_[parent.belief + y][v] * beliefs_[parent.belief + y][v];
      }
      normalise(distribution, parent.size);
      messages_.weigh(node.guard, parent.size, 1, distribution, parent.size, node.size, tree_);
      return;
    }
    const Indices value = values_[node.parent];
    with_length(parent.size, [&]<int Length>() {
      for (int x = 0; x < node.size; ++x) {
        const LookUp<Length, PaddedTable> by_parent({node.guard + x * parent.size});
        TREESKETCH_EACH(v) tree_[x][v] = by_parent[value[v]];
      }
    });
  }

  void find_conditionals(const SweepNode& node) {
    weigh_network(node);
    weigh_tree(node);
    if (task_.looks_ahead && node.guard != nullptr) {
      for (int x = 0; x < node.size; ++x)
        TREESKETCH_EACH(v) tree_[x][v] *= beliefs_[node.belief + x][v];
      normalise(tree_, node.size);
    }
    const Indices sound = normalise(network_, node.size);
    for (int x = 0; x < node.size; ++x)
      TREESKETCH_EACH(v) network_[x][v] = sound[v] ? network_[x][v] : tree_[x][v];
  }

  Reals at_value(const SweepNode& node, const Reals* distribution) const {
    Reals chosen{};
    for (int x = 0; x < node.size; ++x) {
      TREESKETCH_EACH(v) chosen[v] = values_[node.column][v] == x ? distribution[x][v] : chosen[v];
    }
    return chosen;
  }

  Reals guarded_total(const SweepNode& node) const {
    Reals total{};
    for (int x = 0; x < node.size; ++x)
      TREESKETCH_EACH(v) total[v] += max(network_[x][v], task_.floor * tree_[x][v]);
    return total;
  }

  // Chooses the slice that later values see, given c and t at the value of the rows `among`.
  void condition(const SweepNode& node, const Reals& c, const Reals& t, const Indices& among) {
    TREESKETCH_EACH(v) {
      const Longs skips = among[v] & (magnitude(c[v]) <= kTrusted * task_.floor * t[v]);
      slices_[node.column][v] = skips ? splat<std::int64_t>(node.size) : values_[node.column][v];
    }
  }

  void score(const SweepNode& node) {
    find_conditionals(node);
    const Reals c = at_value(node, network_);
    const Reals t = at_value(node, tree_);
    const Reals total = guarded_total(node);
    Indices observed;
    TREESKETCH_EACH(v) {
      observed[v] = values_[node.column][v] != node.size;
      mantissa_[v] *= observed[v] ? max(c[v], task_.floor * t[v]) / total[v] : splat(1.0);
      const Longs exponent = exponent_of(magnitude(mantissa_[v]));
      mantissa_[v] *= inverse_power(exponent);
      exponent_[v] += exponent;
      acted_[v] -= observed[v] & (total[v] > 1 + kRounding);
    }
    condition(node, c, t, observed);
    if (!filters(node.column) && !filters(node.parent)) return;
    for (int x = 0; x < node.size; ++x) {
      priors_[node.belief + x] = tree_[x];
      beliefs_[node.belief + x] = messages_.one;
    }
    keep_observed(node, beliefs_ + node.belief);
  }

  Indices drawn_values(const SweepNode& node) const {
    const Reals total = guarded_total(node);
    const std::uint64_t key = random_bits<Word>(task_.seed, node.column);
    Indices values{};
    TREESKETCH_EACH(v) {
      const Words bits = random_bits(key, iota<Word>() + Word(row_ + v * kRowsPerVector));
      Doubles left = (Doubles(bits >> 12 | Words(splat(1.0))) - 1) * total[v];
      for (int x = 0; x + 1 < node.size; ++x) {
        left -= max(network_[x][v], task_.floor * tree_[x][v]);
        values[v] -= left >= 0;
      }
    }
    return values;
  }

  Indices likeliest_values(const SweepNode& node) const {
    Indices values{};
    Reals best{};
    for (int x = 0; x < node.size; ++x) {
      TREESKETCH_EACH(v) {
        const Doubles guarded = max(network_[x][v], task_.floor * tree_[x][v]);
        values[v] = guarded > best[v] ? splat<std::int64_t>(x) : values[v];
        best[v] = max(best[v], guarded);
      }
    }
    return values;
  }

  void fill_holes(const SweepNode& node) {
    find_conditionals(node);
    const bool draws = task_.offsets == nullptr;
    const Indices chosen = draws ? drawn_values(node) : likeliest_values(node);
    Indices missing;
    TREESKETCH_EACH(v) {
      missing[v] = values_[node.column][v] == node.size;
      values_[node.column][v] = missing[v] ? chosen[v] : values_[node.column][v];
    }
    if (draws || task_.offsets[node.column] >= 0) {
      condition(node, at_value(node, network_), at_value(node, tree_), missing);
    }
  }

  void write_drawn(const SweepNode& node) const {
    for (int bit = 0; bit < task_.drawn.bits(node.column); ++bit) {
      Word bits = 0;
      TREESKETCH_EACH(v)
        bits |= lane_bits(values_[node.column][v] & (1 << bit)) << v * kRowsPerVector;
      task_.drawn.plane(node.column, bit)[row_ >> 6] |=
          bits << (row_ & 63) & live_rows(task_.drawn, row_ >> 6);
    }
  }

  void write_posterior(const SweepNode& node) {
    weigh_network(node);
    if (!task_.ignores_own_cell) keep_observed(node, network_);
    normalise(network_, node.size);
    each_row([&](double* out, int v, int lane) {
      for (int x = 0; x < node.size; ++x)
        out[task_.offsets[node.column] + x] = network_[x][v][lane];
    });
  }

  const SweepPlan plan_;
  const SweepTask task_;
  Messages<Width> messages_;
  Reals *network_, *tree_;  // c and t at the node in hand
  // In the tree model, for each value of each column: the likelihood of the cells seen in its
  // subtree, and its distribution when it was entered.
  Reals *beliefs_, *priors_;
  Indices *values_, *slices_;
  Index row_ = 0;
  Reals mantissa_;
  Indices exponent_, acted_;
};

template <int Width>
void run_all(const SweepPlan& plan, const SweepTask& task, Index first, Index last,
             Buffer<double>& scratch) {
  Sweep<Width> walker(plan, task, scratch);
  for (Index row = first; row < last; row += walker.kRows) walker.run(row);
}

}  // namespace

template <>
void sweep<simd::kLevel>(const SweepPlan& plan, const SweepTask& task, Index first, Index last,
                         Buffer<double>& scratch) {
  // Four vectors hide the latency of a sum; one is quicker for a lone row, and leaner on huge
  // cores.
  const bool narrow = last - first <= kRowsPerVector || plan.widest > (1 << 17);
  (narrow ? run_all<1> : run_all<4>)(plan, task, first, last, scratch);
}

}  // namespace treesketch
