#include "factored/engine.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "common/matrix.hpp"
#include "common/parallel.hpp"

namespace treesketch {
namespace {

// Numbers that one thread's batch may hold. Fewer rows at once read the transitions more often.
constexpr double kBatchNumbers = 1 << 24;

auto padded_map(double* data, Index height, Index width) {
  return Eigen::Map<Matrix, 0, Eigen::OuterStride<>>(data, height, width,
                                                     Eigen::OuterStride<>(padded(width)));
}

// A factor as it was given, in float64.
Matrix widened(std::span<const float> flat, Index start, Index height, Index width) {
  using Narrow = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  return Eigen::Map<const Narrow>(&flat[start], height, width).cast<double>();
}

Index link_rows(const FactoredNode& node) { return greater(node.link_values, 1); }

Index shared_numbers(const FactoredNode& node) {
  const Index pitch = padded(node.states);
  const Index moves = node.parent_states * pitch + node.states * padded(node.parent_states);
  return (node.has_transition ? moves : 0) + (node.size + link_rows(node)) * pitch +
         node.states * padded(node.size);
}

void copy_factors(FlatFactors<const float> factors, double* numbers, double* link,
                  QueryNode& node) {
  const auto take = [&](const double*& array, Index height, Index width) {
    array = numbers;
    return padded_map(std::exchange(numbers, numbers + height * padded(width)), height, width);
  };
  if (node.has_transition) {
    const Matrix given =
        widened(factors.transitions, node.transition_start, node.parent_states, node.states);
    auto transition = take(node.transition, node.parent_states, node.states);
    for (Index h = 0; h < given.rows(); ++h) transition.row(h) = given.row(h) / given.row(h).sum();
    take(node.transposed, node.states, node.parent_states) = transition.transpose();
  }
  const Matrix emission = widened(factors.emissions, node.emission_start, node.size, node.states);
  take(node.emission, node.size, node.states) = emission;
  take(node.emitted, node.states, node.size) = emission.transpose();
  auto links = padded_map(link, link_rows(node), node.size);
  if (node.link_values > 0) {
    links = widened(factors.links, node.link_start, node.link_values, node.size);
  } else {
    links.setOnes();
  }
  node.link = link;
  take(node.reciprocal, link_rows(node), node.states) = (links * emission).cwiseInverse();
}

// Depth first with the largest subtree last, so that few nodes wait for their children at once.
std::vector<int> heaviest_last(const Tree& tree, std::vector<QueryNode>& nodes) {
  std::vector<int> weights(tree.size(), 1), order, stack{tree.root()};
  for (int i = tree.size() - 1; i > 0; --i) {
    weights[tree.parents[tree.order[i]]] += weights[tree.order[i]];
  }
  while (!stack.empty()) {
    const int k = stack.back();
    stack.pop_back();
    order.push_back(k);
    std::vector<int> children(tree.children[k].begin(), tree.children[k].end());
    std::ranges::sort(children, {}, [&](int child) { return std::pair(-weights[child], child); });
    for (const int child : children) {
      nodes[child].slot = nodes[k].slot + (child == children.front() ? 0 : 1);
      stack.push_back(child);
    }
  }
  return order;
}

// The columns that a query asks about.
struct Request {
  Request(const FactoredShape& shape, std::span<const int> columns)
      : places(shape.nodes.size(), -1), is_visited(shape.nodes.size()) {
    for (const int column : columns) {
      if (places.at(column) >= 0) throw std::invalid_argument("a column is asked for twice");
      places[column] = std::exchange(width, width + shape.sizes[column]);
      for (int k = column; k >= 0 && is_visited[k] == 0; k = shape.nodes[k].parent)
        is_visited[k] = 1;
    }
  }

  AskedNodes view() const { return {places.data(), is_visited.data(), width}; }

  std::vector<Index> places;
  std::vector<std::uint8_t> is_visited;
  Index width = 0;
};

bool rows_are_identical(const Codes& codes) {
  const auto is_constant = [&](const Word* plane) {
    const Word all = (plane[0] & 1) == 0 ? 0 : ~Word{0};
    const Index whole = codes.rows() / 64;
    const Word rest = (Word{1} << codes.rows() % 64) - 1;
    return std::all_of(plane, plane + whole, [&](Word word) { return word == all; }) &&
           (rest == 0 || (plane[whole] & rest) == (all & rest));
  };
  for (int k = 0; k < codes.columns(); ++k) {
    if (!is_constant(codes.view().missing(k))) return false;
    for (int bit = 0; bit < codes.view().bits(k); ++bit) {
      if (!is_constant(codes.view().plane(k, bit))) return false;
    }
  }
  return true;
}

}  // namespace

// One thread's cells and vectors, for the 64 rows of a word of the bit planes.
class FactoredEngine::Workspace {
 public:
  void read(const FactoredEngine& engine, const Codes& codes, Index first, int count) {
    cells_.reserve(Index{kBatchRows} * std::ssize(engine.nodes_));
    for (int k = 0; k < codes.columns(); ++k) codes.unpack(k, first, count, cells(k));
  }

  void write(Codes& codes, Index first, int count) const {
    for (int k = 0; k < codes.columns(); ++k) codes.pack(k, first, count, cells(k));
  }

  QueryBatch ascend(const FactoredEngine& engine, int first, int count, bool keep) {
    const Model& model = *engine.model_;
    vectors_.resize(keep ? engine.nodes_.size() : model.slots);
    const QueryBatch batch{engine.nodes_.data(),
                           model.order.data(),
                           model.shape.tree.size(),
                           count,
                           cells(0) + first,
                           vectors_.data(),
                           spare_,
                           log_probs_};
    TREESKETCH_KERNEL(ascend_factored)(batch, keep);
    return batch;
  }

  Code* cells(int node) const { return &cells_[Index{node} * kBatchRows]; }
  Code* states() { return states_.reserve(cells_.size()); }

 private:
  Buffer<Code> cells_, states_;
  std::vector<NodeVectors> vectors_;
  NodeVectors spare_[3];
  double log_probs_[kBatchRows] = {};
};

FactoredEngine::FactoredEngine(FactoredShape shape, FlatFactors<const float> factors)
    : nodes_(shape.nodes.size()) {
  if (std::ssize(factors.transitions) != shape.transitions ||
      std::ssize(factors.emissions) != shape.emissions ||
      std::ssize(factors.links) != shape.links) {
    throw std::invalid_argument("the factors do not match the sizes and states");
  }
  auto model = std::make_shared<Model>(Model{std::move(shape), {}, {}});
  const Tree& tree = model->shape.tree;
  std::vector<Index> starts{0}, link_starts{0};
  for (int k = 0; k < tree.size(); ++k) {
    QueryNode& node = nodes_[k];
    static_cast<FactoredNode&>(node) = model->shape.nodes[k];
    node.children = tree.children[k].data();
    node.child_count = static_cast<int>(tree.children.length(k));
    starts.push_back(starts.back() + shared_numbers(node));
    link_starts.push_back(link_starts.back() + link_rows(node) * padded(node.size));
  }
  model->numbers = Buffer<double>(starts.back());
  links_ = Buffer<double>(link_starts.back());
  parallel_for(tree.size(), 4.0 * starts.back(), [&](Index k, int) {
    copy_factors(factors, &model->numbers[starts[k]], &links_[link_starts[k]], nodes_[k]);
  });
  model->order = heaviest_last(tree, nodes_);
  model->slots = 1 + std::ranges::max(nodes_, {}, &QueryNode::slot).slot;
  model_ = std::move(model);
}

std::pair<FactoredEngine, double> FactoredEngine::restricted(
    std::span<const double> weights) const {
  if (std::ssize(weights) != std::reduce(shape().sizes.begin(), shape().sizes.end(), Index{0})) {
    throw std::invalid_argument("each value of each node needs a weight");
  }
  FactoredEngine engine;
  engine.model_ = model_;
  engine.nodes_ = nodes_;
  engine.links_ = Buffer<double>(links_.size());
  for (QueryNode& node : engine.nodes_) {
    const std::span<const double> own = weights.first(node.size);
    weights = weights.subspan(node.size);
    double* link = &engine.links_[node.link - links_.data()];
    for (Index above = 0; above < link_rows(node); ++above) {
      const Index start = above * padded(node.size);
      std::transform(own.begin(), own.end(), node.link + start, link + start, std::multiplies{});
    }
    node.link = link;
    node.is_weighted |= std::ranges::any_of(own, [](double weight) { return weight != 1; });
  }
  double log_total = 0;
  engine.log_prob(Codes::all_missing(shape().sizes, 1), &log_total);
  engine.log_total_ = std::isfinite(log_total) ? log_total : 0;
  return {std::move(engine), log_total - log_total_};
}

int FactoredEngine::batch_rows(const Codes& codes, bool keep, bool leaves_one_out) const {
  double largest = 0, total = 0;
  for (int k = 0; k < codes.columns(); ++k) {
    const QueryNode& node = nodes_[k];
    const double pitch = padded(greater(node.states, node.parent_states));
    const bool spans_parent = node.link_values > 0 && codes.has_missing(node.parent);
    const double numbers =
        2 * pitch *
        ((codes.has_missing(k) ? node.size : 1) + (spans_parent ? node.link_values : 1));
    total += numbers;
    largest = std::max({largest, numbers, leaves_one_out ? 2 * pitch * node.size : 0});
  }
  const double each = 3 * largest + (keep ? total : largest * model_->slots);
  return static_cast<int>(std::clamp<double>(kBatchNumbers / each, 1, kBatchRows));
}

template <class Visit>
void FactoredEngine::for_each_batch(const Codes& codes, int rows_each, bool keep, Codes* changed,
                                    Visit visit) const {
  shape().check(codes.sizes());
  std::vector<Workspace> workspaces(thread_count());
  const double work = 1.0 * codes.rows() * (0.25 * shape().transitions + shape().emissions);
  parallel_for(ceil_div(codes.rows(), kBatchRows), work, [&](Index word, int worker) {
    Workspace& workspace = workspaces[worker];
    const Index first = word * kBatchRows;
    const auto count = static_cast<int>(lesser(kBatchRows, codes.rows() - first));
    workspace.read(*this, codes, first, count);
    for (int row = 0; row < count; row += rows_each) {
      visit(workspace.ascend(*this, row, std::min(rows_each, count - row), keep), first + row,
            workspace);
      poll_interrupt();
    }
    if (changed != nullptr) workspace.write(*changed, first, count);
  });
}

void FactoredEngine::log_prob(const Codes& codes, double* out) const {
  for_each_batch(codes, batch_rows(codes, false, false), false, nullptr,
                 [&](const QueryBatch& batch, Index first, Workspace&) {
                   for (int row = 0; row < batch.count; ++row) {
                     out[first + row] = batch.log_probs[row] - log_total_;
                   }
                 });
}

void FactoredEngine::distributions(const Codes& codes, std::span<const int> columns,
                                   bool leaves_one_out, double* out) const {
  const Request request(shape(), columns);
  std::fill_n(out, codes.rows() * request.width, 0.0);
  for_each_batch(codes, batch_rows(codes, true, leaves_one_out), true, nullptr,
                 [&](const QueryBatch& batch, Index first, Workspace&) {
                   TREESKETCH_KERNEL(infer_factored)
                   (batch, request.view(), leaves_one_out, out + first * request.width);
                 });
}

Codes FactoredEngine::fill(const Codes& codes, std::span<const int> columns) const {
  const Request request(shape(), columns);
  Codes filled(codes.sizes(), codes.rows());
  for_each_batch(codes, batch_rows(codes, true, false), true, &filled,
                 [&](const QueryBatch& batch, Index, Workspace&) {
                   TREESKETCH_KERNEL(fill_factored)(batch, request.view());
                 });
  return filled;
}

Codes FactoredEngine::complete(const Codes& codes, std::uint64_t seed) const {
  if (codes.rows() > 1 && rows_are_identical(codes)) return complete_identical(codes, seed);
  Codes drawn(codes.sizes(), codes.rows());
  for_each_batch(codes, batch_rows(codes, true, false), true, &drawn,
                 [&](const QueryBatch& batch, Index first, Workspace& workspace) {
                   TREESKETCH_KERNEL(draw_factored)
                   (batch, seed, first, batch.count, batch.cells, workspace.states());
                 });
  return drawn;
}

// Sampling: one sweep up serves every row.
Codes FactoredEngine::complete_identical(const Codes& codes, std::uint64_t seed) const {
  shape().check(codes.sizes());
  Workspace evidence;
  evidence.read(*this, codes, 0, 1);
  const QueryBatch batch = evidence.ascend(*this, 0, 1, true);
  Codes drawn(codes.sizes(), codes.rows());
  std::vector<Workspace> workspaces(thread_count());
  const double work = 100.0 * codes.rows() * codes.columns();
  parallel_for(ceil_div(codes.rows(), kBatchRows), work, [&](Index word, int worker) {
    Workspace& workspace = workspaces[worker];
    const Index first = word * kBatchRows;
    const auto count = static_cast<int>(lesser(kBatchRows, codes.rows() - first));
    workspace.read(*this, codes, first, count);
    TREESKETCH_KERNEL(draw_factored)(batch, seed, first, count, workspace.cells(0),
                                     workspace.states());
    workspace.write(drawn, first, count);
  });
  return drawn;
}

}  // namespace treesketch
