#include "sketch/recursive.hpp"

#include <algorithm>
#include <deque>
#include <stdexcept>
#include <utility>

#include "common/parallel.hpp"
#include "sketch/block.hpp"
#include "sketch/pairs.hpp"

namespace treesketch {
namespace {

// Long blocks repay the reading of each core; short ones hold fewer messages.
constexpr Index kLongBlock = 256;
constexpr Index kShortBlock = 64;
constexpr Index kCachedMessages = 1 << 20;
constexpr Index kMostChunks = 16;
// Within a pair of nodes, the rows of the Gram matrices still go one node at a time.
constexpr int kPairsFromGramStep = 4;
// Pairs double the memory that the cores take, so larger networks go without.
constexpr Index kMostPairedEntries = 1 << 23;

// Where a block keeps its messages.
struct Storage {
  double* data;
  Index rows;
};

// One message for each edge: where a block keeps it, and the matrices that make it.
struct EdgeMessages {
  EdgeMessages(const Tensors& cores, bool downward, const std::vector<bool>& needed, Index& room)
      : widths(cores.below), places(cores.size()), starts(cores.size()) {
    std::vector<double> all;
    for (const int edge : std::span(cores.tree.order).subspan(1)) {
      if (!needed[edge]) continue;
      const int sender = downward ? cores.tree.parents[edge] : edge;
      starts[edge] = std::ssize(all);
      append_padded(cores.at(sender).unfolding(cores.axis(sender, edge)), all);
      if (!downward) places[edge] = std::exchange(room, room + padded(widths[edge]));
    }
    if (downward) place_on_a_stack(cores.tree, room);
    matrices = aligned(all);
  }

  // A message down is spent once the node after its own is visited, so few are alive and they stay
  // in the cache.
  void place_on_a_stack(const Tree& tree, Index& room) {
    const Index stride = padded(*std::ranges::max_element(widths));
    std::vector<Index> vacant;
    int previous = tree.root();
    for (const int node : tree.order) {
      for (const int child : tree.children[node]) {
        if (vacant.empty()) vacant.push_back(std::exchange(room, room + stride));
        places[child] = vacant.back();
        vacant.pop_back();
      }
      if (previous != tree.root()) vacant.push_back(places[previous]);
      previous = node;
    }
  }

  Features of(Storage storage, int edge) const {
    return {storage.data + places[edge] * storage.rows, widths[edge], padded(widths[edge])};
  }

  std::vector<int> widths;
  std::vector<Index> places, starts;
  Buffer<double> matrices;
};

// T_k holds the right cores of its siblings' subtrees too. Those edges' messages are needed.
std::vector<bool> beside_a_sibling(const Tree& tree, bool ever) {
  std::vector<bool> needed(tree.size());
  for (const int node : std::span(tree.order).subspan(1)) {
    needed[node] =
        ever && (needed[tree.parents[node]] || tree.children.length(tree.parents[node]) > 1);
  }
  return needed;
}

class Sketcher {
 public:
  Sketcher(const Tensors& left, const Tensors& right, int gram_step)
      : shapes(left.tree, left.sizes, left.below, right.below),
        gram_step_(gram_step),
        is_symmetric_(&left == &right),
        beside_(beside_a_sibling(left.tree, !is_symmetric_)),
        left_up_(left, false, std::vector(left.size(), true), room),
        right_up_(right, false, beside_, room),
        right_down_(right, true, std::vector(left.size(), true), room),
        pair_of_(left.size()) {
    const bool may_pair = is_symmetric_ && gram_step >= kPairsFromGramStep &&
                          std::ssize(left.values.values) <= kMostPairedEntries;
    for (const int node : left.tree.order) {
      if (!may_pair || pair_of_[node] || !NodePair::starts_at(left, node)) continue;
      const NodePair& pair = pairs_.emplace_back(left, node);
      pair_of_[pair.upper] = pair_of_[pair.lower] = &pair;
    }
    for (int node = 0; node < left.size(); ++node) {
      const NodePair* pair = pair_of_[node];
      const Index own = !pair                 ? padded_length(shapes.shape(node))
                        : node == pair->upper ? pair->sums_length()
                                              : 0;
      for (const Index length : {own, shapes.below[node] * padded(shapes.below[node]),
                                 shapes.above[node] * padded(shapes.above[node])}) {
        places.push_back(places.back() + length);
      }
    }
  }

  void add_block(Block& block, Storage storage, double* sums) const {
    const Tree& tree = shapes.tree;
    std::vector<Features> features;
    // The messages that arrive at a node along every edge but `open`.
    const auto arriving = [&](int node, int open, const EdgeMessages& up) {
      features.clear();
      for (const int edge : shapes.edges[node]) {
        if (edge != open) features.push_back((edge == node ? right_down_ : up).of(storage, edge));
      }
      return std::span(features);
    };
    const auto send = [&](int node, int edge, const EdgeMessages& up, const EdgeMessages& sent) {
      block.pass(arriving(node, edge, up), &sent.matrices[sent.starts[edge]],
                 sent.of(storage, edge));
    };
    const auto add_grams = [&](int edge) {
      block.add_gram(left_up_.of(storage, edge), gram_step_, sums + places[3 * edge + 1]);
      block.add_gram(right_down_.of(storage, edge), gram_step_, sums + places[3 * edge + 2]);
    };
    for (int i = tree.size() - 1; i > 0; --i) {  // Equation 24.
      const int node = tree.order[i];
      if (const NodePair* pair = pair_of_[node]; !pair) {
        block.group_by(node);
        send(node, node, left_up_, left_up_);
        if (beside_[node]) send(node, node, right_up_, right_up_);
      } else if (node == pair->lower) {
        block.group_some_by(node, gram_step_);
        send(node, node, left_up_, left_up_);
      } else {
        const Features below[] = {left_up_.of(storage, pair->edge_below)};
        block.group_by_both(node, pair->lower);
        block.pass(below, pair->upward.data(), left_up_.of(storage, node));
      }
    }
    for (const int node : tree.order) {  // Equation 19.
      if (const NodePair* pair = pair_of_[node]; !pair) {
        block.group_by(node);
        block.accumulate(arriving(node, -1, left_up_), shapes.sizes[node], sums + places[3 * node]);
        for (const int child : tree.children[node]) {
          send(node, child, is_symmetric_ ? left_up_ : right_up_, right_down_);
          add_grams(child);
        }
      } else if (node == pair->upper) {
        block.group_some_by(node, gram_step_);
        send(node, pair->lower, left_up_, right_down_);
        add_grams(pair->lower);
        const Features ends[] = {right_down_.of(storage, node),
                                 left_up_.of(storage, pair->edge_below)};
        block.group_by_both(node, pair->lower);
        block.accumulate(ends, pair->values(), sums + places[3 * node]);
        block.pass(std::span(ends, 1), pair->downward.data(),
                   right_down_.of(storage, pair->edge_below));
        add_grams(pair->edge_below);
      }
    }
  }

  // Moves each node's tensor from the sums into `shapes`.
  void read_nodes(const double* sums) {
    for (int k = 0; k < shapes.size(); ++k) {
      if (pair_of_[k]) continue;
      const Index width = shapes.size() > 1 ? shapes.shape(k).back() : 1;
      strip_padding(sums + places[3 * k], width, shapes.values[k]);
    }
    for (const NodePair& pair : pairs_) pair.split(sums + places[3 * pair.upper], shapes);
  }

  Tensors shapes;
  Index room = 0;                   // for one row's messages
  std::vector<Index> places = {0};  // of each node's tensor and two Gram matrices among the sums

 private:
  int gram_step_;
  bool is_symmetric_;
  std::vector<bool> beside_;
  EdgeMessages left_up_, right_up_, right_down_;
  std::deque<NodePair> pairs_;
  std::vector<const NodePair*> pair_of_;
};

}  // namespace

RecursiveSums sketch_recursively(const Codes& codes, const double* weights, const Tensors& left,
                                 const Tensors& right, int gram_step) {
  std::vector<int> slices = codes.sizes();
  for (int& size : slices) ++size;
  if (left.sizes != slices || right.sizes != slices || left.tree.parents != right.tree.parents ||
      left.below != left.above || right.below != right.above || gram_step < 1) {
    throw std::invalid_argument("the sketch cores do not fit the rows");
  }
  Sketcher sketcher(left, right, gram_step);
  Buffer<double> sums(sketcher.places.back());
  const Index block_rows = sketcher.room * kLongBlock <= kCachedMessages ? kLongBlock : kShortBlock;
  const Index chunk_rows =
      round_up(greater(ceil_div(codes.rows(), kMostChunks), 4 * kLongBlock), block_rows);
  std::vector<Buffer<double>> storage(thread_count());
  parallel_sum(ceil_div(codes.rows(), chunk_rows), 0.1 * codes.rows() * sums.size(), sums.data(),
               sums.size(), [&](Index chunk, int worker, double* partial) {
                 Block block(codes, weights, block_rows);
                 const Storage messages{storage[worker].reserve(sketcher.room * block_rows),
                                        block_rows};
                 const Index last = lesser((chunk + 1) * chunk_rows, codes.rows());
                 for (Index row = chunk * chunk_rows; row < last; row += block_rows) {
                   block.move_to(row, lesser(row + block_rows, last));
                   sketcher.add_block(block, messages, partial);
                   poll_interrupt();
                 }
               });

  Tensors& nodes = sketcher.shapes;
  const auto grams = [&](const std::vector<int>& widths, int part) {
    auto matrices =
        Ragged<double>::zeros(nodes.size(), [&](Index k) { return widths[k] * widths[k]; });
    for (int k = 0; k < nodes.size(); ++k)
      strip_padding(&sums[sketcher.places[3 * k + part]], widths[k], matrices[k]);
    return matrices;
  };
  sketcher.read_nodes(sums.data());
  return {std::move(nodes.values), grams(nodes.below, 1), grams(nodes.above, 2)};
}

}  // namespace treesketch
