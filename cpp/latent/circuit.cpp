#include "latent/circuit.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <stdexcept>
#include <utility>

#include "common/parallel.hpp"

namespace treesketch {
namespace {

constexpr double kWorkspaceBudget = 1 << 23;

// Items sorted into classes.
struct Partition {
  void reset(Index items) {
    class_of.assign(items, 0);
    members.assign(1, 0);
  }
  int classes() const { return static_cast<int>(members.size()); }

  std::vector<Code> class_of;
  std::vector<Code> members;  // one of each class
};

class Compiler {
 public:
  explicit Compiler(const LatentShape& shape)
      : shape_(shape), patterns_(shape.nodes.size()), cells_(shape.nodes.size()) {}

  Circuit compile(const Codes& codes, const double* weights, Index first, Index rows) {
    circuit_ = {};
    circuit_.plans.resize(shape_.nodes.size() + 1);
    for (int i = shape_.tree.size() - 1; i >= 0; --i) {
      const LatentNode& node = shape_.nodes[i];
      cells_[node.column].resize(round_up(rows, 64));
      codes.unpack(node.column, first, rows, cells_[node.column].data());
      add_node(circuit_.plans[i], node.size, node.states, cells_[node.column].data(), rows,
               shape_.tree.children[node.column], patterns_[node.column]);
    }
    const std::vector<Code> zeros(rows);
    const int root = shape_.tree.root();
    Partition whole_rows;
    add_node(circuit_.plans.back(), 1, 1, zeros.data(), rows, {&root, 1}, whole_rows);
    circuit_.weights.resize(whole_rows.classes());
    for (Index row = 0; row < rows; ++row) {
      const double weight = weights == nullptr ? 1 : weights[first + row];
      circuit_.weights[whole_rows.class_of[row]] += static_cast<float>(weight);
    }
    circuit_.pattern_of_row = std::move(whole_rows.class_of);
    return std::move(circuit_);
  }

 private:
  // Splits the classes by key_of(item), which is below `keys`.
  template <class Key>
  void refine(Partition& partition, int keys, Key key_of) {
    const Index items = std::ssize(partition.class_of);
    if (partition.classes() == items) return;
    Code* seen = seen_.reserve(Index{partition.classes()} * keys);
    Code* class_of = partition.class_of.data();
    Code members[kMaxCircuitRows + 1];
    int slots[kMaxCircuitRows + 1];
    int found = 0;
    for (Index item = 0; item < items; ++item) {  // Branches here would be unpredictable.
      const int slot = class_of[item] * keys + key_of(item);
      const int known = seen[slot], is_new = known == 0 ? 1 : 0;
      members[found] = static_cast<Code>(item);
      slots[found] = slot;
      found += is_new;
      seen[slot] = static_cast<Code>(known + (found & -is_new));
      class_of[item] = seen[slot] - 1;
    }
    for (int i = 0; i < found; ++i) seen[slots[i]] = 0;
    partition.members.assign(members, members + found);
  }

  Offset allocate(Index length) {
    circuit_.workspace += length;
    if (circuit_.workspace > std::numeric_limits<Offset>::max()) {
      throw std::length_error("a batch of rows is too large for these tables");
    }
    return static_cast<Offset>(circuit_.workspace - length);
  }

  void add_node(NodePlan& plan, int size, int states, const Code* cells, Index rows,
                std::span<const int> children, Partition& patterns) {
    patterns.reset(rows);
    refine(patterns, size + 1, [&](Index row) { return cells[row]; });
    for (const int child : children) {
      const Code* below = patterns_[child].class_of.data();
      refine(patterns, patterns_[child].classes(), [&](Index row) { return below[row]; });
    }
    plan.patterns = patterns.classes();
    plan.children = children.size();
    plan.first_factor = circuit_.factors.size();
    circuit_.factors.resize(plan.first_factor + Index{plan.patterns} * plan.children);
    plan.inbox = allocate(0);
    for (Offset c = 0; c < plan.children; ++c) {
      add_links(children[c], patterns.members, cells, &circuit_.factors[plan.first_factor + c],
                plan.children);
    }
    plan.beliefs = allocate(0);
    plan.first_pattern = circuit_.patterns.size();
    for (const Code row : patterns.members) {
      const Offset length = pitch(states) * (cells[row] == size ? size : 1);
      circuit_.patterns.push_back({allocate(length), length});
    }
    plan.end = allocate(0);
    circuit_.largest_node = greater(circuit_.largest_node, plan.end - plan.inbox);
  }

  // Adds the messages that `child` sends to the parent's patterns, of which `rows` has one row
  // each, and writes where each pattern finds its message to every stride-th of `factors`.
  void add_links(int child, const std::vector<Code>& rows, const Code* parent_cells,
                 Offset* factors, Index stride) {
    const LatentNode& node = shape_.nodes[shape_.position[child]];
    NodePlan& plan = circuit_.plans[shape_.position[child]];
    const Partition& below = patterns_[child];
    const Code* cells = cells_[child].data();

    links_.reset(std::ssize(rows));
    refine(links_, below.classes(), [&](Index i) { return below.class_of[rows[i]]; });
    refine(links_, node.parent_size + 1, [&](Index i) { return parent_cells[rows[i]]; });
    const auto row_of = [&](Index link) { return rows[links_.members[link]]; };
    groups_.reset(links_.classes());
    refine(groups_, node.size + 1, [&](Index link) { return cells[row_of(link)]; });
    refine(groups_, node.parent_size + 1, [&](Index link) { return parent_cells[row_of(link)]; });

    Offset filled[kMaxCircuitRows], lengths[kMaxCircuitRows], messages[kMaxCircuitRows];
    std::fill_n(filled, groups_.classes(), 0);
    for (const Code group : groups_.class_of) ++filled[group];
    plan.first_group = circuit_.groups.size();
    plan.groups = groups_.classes();
    plan.outbox = allocate(0);
    Offset next_link = circuit_.sources.size();
    for (Offset g = 0; g < plan.groups; ++g) {
      const Code row = row_of(groups_.members[g]);
      const Offset count = std::exchange(filled[g], 0);
      lengths[g] = pitch(node.parent_states) *
                   (parent_cells[row] == node.parent_size ? node.parent_size : 1);
      circuit_.groups.push_back(
          {parent_cells[row], cells[row], next_link, count, allocate(Index{count} * lengths[g])});
      next_link += count;
      circuit_.products +=
          1.0 * count * lengths[g] * node.states * (cells[row] == node.size ? node.size : 1);
    }
    plan.outbox_end = allocate(0);
    circuit_.sources.resize(next_link);
    for (int link = 0; link < links_.classes(); ++link) {
      const Code g = groups_.class_of[link];
      const LinkGroup& group = circuit_.groups[plan.first_group + g];
      circuit_.sources[group.first_link + filled[g]] =
          circuit_.patterns[plan.first_pattern + below.class_of[row_of(link)]].belief;
      messages[link] = group.messages + filled[g]++ * lengths[g];
    }
    for (Index i = 0; i < std::ssize(rows); ++i) factors[i * stride] = messages[links_.class_of[i]];
  }

  const LatentShape& shape_;
  std::vector<Partition> patterns_;       // per column, the rows by what its subtree holds
  std::vector<std::vector<Code>> cells_;  // per column
  Partition links_, groups_;
  Buffer<Code> seen_;  // all zero between refinements
  Circuit circuit_;
};

}  // namespace

void for_each_circuit(const LatentShape& shape, const Codes& codes, const double* weights,
                      Runs runs, const std::function<void(Index, Circuit&, int)>& use) {
  shape.check(codes.sizes());
  if (runs.each < 64 || runs.each > kMaxCircuitRows || runs.each % 64 != 0) {
    throw std::invalid_argument("a circuit's number of rows is out of range");
  }
  std::vector<Compiler> compilers;
  compilers.reserve(thread_count());
  while (std::ssize(compilers) < thread_count()) compilers.emplace_back(shape);
  const double work = 20.0 * runs.count * codes.columns();
  parallel_for(ceil_div(runs.count, runs.each), work, [&](Index i, int worker) {
    const Index rows = lesser(runs.each, runs.count - i * runs.each);
    Circuit circuit = compilers[worker].compile(codes, weights, runs.first + i * runs.each, rows);
    use(i, circuit, worker);
  });
}

Index affordable_rows(const LatentShape& shape, const Codes& codes) {
  shape.check(codes.sizes());
  double per_row = 0;
  for (const LatentNode& node : shape.nodes) {
    Index missing = 0;
    for (Index word = 0; codes.has_missing(node.column) && word * 64 < codes.rows(); ++word) {
      missing += std::popcount(codes.view().missing(node.column)[word]);
    }
    const double values = 1 + (node.size - 1.0) * missing / greater(codes.rows(), 1);
    per_row += values * pitch(node.states) * (1 + shape.tree.children.length(node.column));
  }
  return lesser(static_cast<Index>(kWorkspaceBudget / per_row) / 64 * 64, kMaxCircuitRows);
}

}  // namespace treesketch
