#include "ttns/engine.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "common/parallel.hpp"

namespace treesketch {
namespace {

std::vector<SweepStep> walk(const Tree& tree) {
  std::vector<SweepStep> steps;
  int current = -1;
  for (const int node : tree.order) {
    for (; current != tree.parents[node]; current = tree.parents[current]) {
      steps.push_back({current, true});
    }
    steps.push_back({node, false});
    current = node;
  }
  return steps;
}

bool any_observed(const Codes& codes) {
  const CodesView& view = codes.view();
  for (int column = 0; column < view.columns; ++column) {
    Index missing = 0;
    for (Index word = 0; word < ceil_div(view.rows, 64); ++word) {
      missing +=
          view.missing(column)[word] == ~Word{0} ? 64 : std::popcount(view.missing(column)[word]);
    }
    if (missing < view.rows) return true;
  }
  return false;
}

}  // namespace

TtnsEngine::TtnsEngine(const Tensors& cores, std::span<const double> guard)
    : sizes_(cores.sizes),
      order_(cores.tree.order),
      nodes_(cores.size()),
      steps_(walk(cores.tree)) {
  if (cores.below != cores.above) throw std::invalid_argument("the ends of an edge differ in rank");
  lay_out(cores);
  copy_tables(cores, guard);
  plan_.nodes = nodes_.data();
  plan_.order = order_.data();
  plan_.columns = cores.size();
  plan_.steps = steps_.data();
  plan_.step_count = std::ssize(steps_);
  plan_.summed = summed_.data();
}

void TtnsEngine::lay_out(const Tensors& cores) {
  const int root = cores.tree.root();
  for (const int k : order_) {
    SweepNode& node = nodes_[k];
    node.column = k;
    node.parent = cores.tree.parents[k];
    node.size = sizes_[k];
    node.up_axis = cores.axis(k, k) - 1;  // Last, for the root.
    node.axis_at_parent = k == root ? 0 : cores.axis(node.parent, k) - 1;
    node.up = plan_.messages;
    node.down = node.up + (k == root ? 1 : cores.below[k]);
    plan_.messages = 2 * node.down - node.up;
    node.belief = plan_.beliefs;
    plan_.beliefs += node.size;
    plan_.widest = std::max({plan_.widest, Index{node.size}, cores.values.length(k) / node.size});
  }
  for (int k = 0; k < cores.size(); ++k) {
    std::vector<Bond> around;
    for (const int edge : cores.edges[k]) {
      around.push_back({cores.below[edge], edge == k ? nodes_[k].down : nodes_[edge].up});
    }
    if (k == root) around.push_back({1, nodes_[k].down});
    bonds_.append(around);
  }
  for (int k = 0; k < cores.size(); ++k) {
    nodes_[k].degree = static_cast<int>(bonds_.length(k));
    nodes_[k].bonds = bonds_[k].data();
  }
}

void TtnsEngine::copy_tables(const Tensors& cores, std::span<const double> guard) {
  const auto rank = [&](Index k) { return nodes_[k].down - nodes_[k].up; };
  const auto parent_size = [&](Index k) {
    return nodes_[k].parent < 0 ? 1 : sizes_[nodes_[k].parent];
  };
  cores_ = Ragged<double>::zeros(
      cores.size(), [&](Index k) { return cores.values.length(k) / sizes_[k] * (sizes_[k] + 1); });
  summed_by_value_ =
      Ragged<double>::zeros(cores.size(), [&](Index k) { return sizes_[k] * rank(k); });
  guards_ = Ragged<double>::zeros(
      cores.size(), [&](Index k) { return guard.empty() ? 0 : sizes_[k] * parent_size(k); });
  if (guards_.values.size() != guard.size()) throw std::invalid_argument("the guard does not fit");
  cores_.values.resize(cores_.values.size() + kLookupSlack);
  guards_.values.resize(guard.size() + kLookupSlack);
  summed_.resize(plan_.messages);

  for (int i = cores.size() - 1; i >= 0; --i) {
    const int k = order_[i];
    SweepNode& node = nodes_[k];
    Tensor core = cores.at(k);
    MatrixView by_entry(cores_[k].data(), cores.values.length(k) / node.size, node.size + 1);
    by_entry.leftCols(node.size) = core.unfolding(0);
    by_entry.col(node.size) = by_entry.leftCols(node.size).rowwise().sum();
    node.core = cores_[k].data();

    for (const int child : cores.tree.children[k]) {
      core = core.mapped(cores.axis(k, child),
                         ConstMatrixView(&summed_[nodes_[child].up], rank(child), 1));
    }
    MatrixView by_value(summed_by_value_[k].data(), node.size, rank(k));
    by_value = ConstMatrixView(core.values.data(), node.size, rank(k));
    const double largest = by_value.cwiseAbs().maxCoeff();
    if (largest > 0) by_value /= largest;
    MatrixView(&summed_[node.up], 1, rank(k)) = by_value.colwise().sum();
    node.summed_by_value = by_value.data();

    if (guard.empty()) continue;
    MatrixView(guards_[k].data(), node.size, parent_size(k)) =
        ConstMatrixView(&guard[guards_.starts[k]], parent_size(k), node.size).transpose();
    node.guard = guards_[k].data();
  }
}

void TtnsEngine::run(const Codes& codes, SweepTask task) const {
  if (codes.sizes() != sizes_) throw std::invalid_argument("the rows are of another table");
  task.codes = codes.view();
  const auto entries = static_cast<double>(cores_.values.size());
  const Index step = entries > 1e5 ? 64 : kTileRows;
  std::vector<Buffer<double>> scratch(thread_count());
  parallel_for(
      ceil_div(codes.rows(), step), 0.5 * entries * codes.rows(), [&](Index block, int worker) {
        TREESKETCH_KERNEL(sweep)(plan_, task, block * step,
                                 lesser((block + 1) * step, codes.rows()), scratch[worker]);
      });
}

void TtnsEngine::evaluate(const Codes& codes, double* out) const {
  run(codes, {.question = Question::evaluate, .looks_ahead = true, .out = out, .width = 2});
}

void TtnsEngine::score(const Codes& codes, double floor, double* out) const {
  run(codes, {.question = Question::score, .floor = floor, .out = out, .width = 2});
}

std::vector<Index> TtnsEngine::offsets_of(std::span<const int> columns) const {
  std::vector<Index> offsets(sizes_.size(), -1);
  Index width = 0;
  for (const int column : columns) {
    offsets.at(column) = width;
    width += sizes_[column];
  }
  offsets.push_back(width);
  return offsets;
}

void TtnsEngine::posteriors(const Codes& codes, std::span<const int> columns, bool ignores_own_cell,
                            double* out) const {
  const auto offsets = offsets_of(columns);
  run(codes, {.question = Question::posteriors,
              .looks_ahead = true,
              .ignores_own_cell = ignores_own_cell,
              .out = out,
              .width = offsets.back(),
              .offsets = offsets.data()});
}

Codes TtnsEngine::fill(const Codes& codes, double floor, std::span<const int> columns) const {
  const auto offsets = offsets_of(columns);
  Codes filled(sizes_, codes.rows());
  run(codes, {.question = Question::draw,
              .looks_ahead = true,
              .floor = floor,
              .offsets = offsets.data(),
              .drawn = filled.view()});
  return filled;
}

Codes TtnsEngine::complete(const Codes& codes, double floor, std::uint64_t seed) const {
  Codes drawn(sizes_, codes.rows());
  run(codes, {.question = Question::draw,
              .looks_ahead = any_observed(codes),
              .floor = floor,
              .drawn = drawn.view(),
              .seed = seed});
  return drawn;
}

}  // namespace treesketch
