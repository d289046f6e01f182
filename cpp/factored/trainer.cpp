#include "factored/trainer.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "common/parallel.hpp"
#include "common/random.hpp"

namespace treesketch {
namespace {

// States that start from equal rows differ by up to this share, so that EM can part them.
constexpr float kStartNoise = 0.2F;

// With fewer states, rounding to bfloat16 costs as much as it saves.
constexpr int kFewestPairedStates = 64;

// Intel's processors have the instruction too, but at no higher rate than float32's.
bool multiplies_pairs_faster() {
#ifdef __x86_64__
  return active_level() == Level::avx512 && __builtin_cpu_is("amd") &&
         __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

void start_transition(const TrainingNode& node, float stay) {
  const int shared = std::min(node.parent_states, node.states);
  for (int above = 0; above < node.parent_states; ++above) {
    const auto copies = static_cast<float>(ceil_div(node.states - above % shared, shared));
    for (int h = 0; h < node.states; ++h) {
      node.factors.transition[above * padded(node.states) + h] =
          (1 - stay) / node.states + (h % shared == above % shared ? stay / copies : 0);
    }
  }
}

void start_emission(const TrainingNode& node, int state, int favoured, float pull, float radius,
                    std::uint64_t key) {
  const auto is_near = [&](int x) {
    return node.ranks != nullptr && favoured < node.size
               ? std::abs(node.ranks[x] - node.ranks[favoured]) < radius
               : x == favoured;
  };
  float near = 1e-9F, total = 0;
  for (int x = 0; x < node.size; ++x) near += is_near(x) ? node.margin[x] : 0;
  float* column = node.factors.emission + state;
  const Index pitch = padded(node.states);
  for (int x = 0; x < node.size; ++x) {
    const auto noise = static_cast<float>(1 + kStartNoise * (2 * random_unit(key, x) - 1));
    total += column[x * pitch] =
        noise * node.margin[x] * (1 - pull + (is_near(x) ? pull / near : 0));
  }
  for (int x = 0; x < node.size; ++x) column[x * pitch] /= total;
}

void copy_unpadded(const float* from, Index height, Index width, float* to) {
  for (Index row = 0; row < height; ++row) {
    std::copy_n(from + row * padded(width), width, to + row * width);
  }
}

}  // namespace

FactoredTrainer::FactoredTrainer(FactoredShape shape, std::span<const float> margins,
                                 std::span<const float> ranks, std::uint64_t seed)
    : shape_(std::move(shape)),
      seed_(seed),
      margins_(margins.begin(), margins.end()),
      ranks_(ranks.begin(), ranks.end()),
      ones_(kMaxFactoredStates, 1),
      uniforms_(kUniforms + kMaxFactoredStates),
      nodes_(shape_.nodes.size()) {
  const Index categories = std::reduce(shape_.sizes.begin(), shape_.sizes.end(), Index{0});
  if (std::ssize(margins) != categories || std::ssize(ranks) != categories) {
    throw std::invalid_argument("each category needs a probability and a rank");
  }
  for (Index i = 0; i < std::ssize(uniforms_); ++i) {
    uniforms_[i] = static_cast<float>(random_unit(~seed, i) + 0x1p-30);
  }
  for (Index k = 0, first = 0; k < std::ssize(nodes_); first += shape_.sizes[k++]) {
    TrainingNode& node = nodes_[k];
    static_cast<FactoredNode&>(node) = shape_.nodes[k];
    node.margin = &margins_[first];
    node.ranks = std::isnan(ranks_[first]) ? nullptr : &ranks_[first];
    if (node.ranks != nullptr && node.size > kMostOrderedCategories) {
      throw std::invalid_argument("an ordered column has too many categories");
    }
    node.uses_pairs = node.states >= kFewestPairedStates && multiplies_pairs_faster();
    node.children = shape_.tree.children[k].data();
    node.child_count = static_cast<int>(shape_.tree.children.length(k));
    scratch_size_ = greater(scratch_size_, scratch_size(node));
  }
  for (TrainingNode& node : nodes_) {
    node.parent_ranks = node.link_values > 0 ? nodes_[node.parent].ranks : nullptr;
  }
  group_nodes();
  lay_out_factors();
}

void FactoredTrainer::group_nodes() {
  std::vector<std::vector<int>> columns, children;
  for (const int k : shape_.tree.order) {
    TrainingNode& node = nodes_[k];
    const int above = node.parent < 0 ? -1 : nodes_[node.parent].group;
    node.group = node.has_transition ? static_cast<int>(groups_.size()) : above;
    if (node.has_transition) {
      groups_.push_back({k, above, nullptr, 0, nullptr, 0, belief_size_, message_size_});
      belief_size_ += padded(node.states);
      message_size_ += padded(node.parent_states);
      columns.emplace_back();
      children.emplace_back();
      if (above >= 0) children[above].push_back(node.group);
    }
    if (node.size > 1) columns[node.group].push_back(k);
  }
  for (const auto& list : columns) group_columns_.append(list);
  for (const auto& list : children) group_children_.append(list);
  for (Index g = 0; g < std::ssize(groups_); ++g) {
    groups_[g].columns = group_columns_[g].data();
    groups_[g].column_count = static_cast<int>(group_columns_.length(g));
    groups_[g].children = group_children_[g].data();
    groups_[g].child_count = static_cast<int>(group_children_.length(g));
  }
}

void FactoredTrainer::lay_out_factors() {
  const auto for_each_array = [&](auto visit) {
    for (TrainingNode& node : nodes_) {
      const Index pitch = padded(node.states), link_rows = node.link_values + 1;
      visit(node.transposed, node.has_transition ? pitch * spread_pitch(node.parent_states) : 0);
      for (Factors* arrays : {&node.factors, &node.counts}) {
        visit(arrays->transition, node.has_transition ? node.parent_states * pitch : 0);
        visit(arrays->emission, node.size * pitch);
        visit(arrays->link, link_rows * padded(node.size));
        visit(arrays->reciprocal, link_rows * pitch);
      }
    }
  };
  Index total = 0;
  for_each_array([&](float*&, Index size) { total += size; });
  numbers_ = Buffer<float>(total);
  float* next = numbers_.data();
  for_each_array([&](float*& array, Index size) { array = std::exchange(next, next + size); });
}

TrainingTree FactoredTrainer::view() const {
  return {nodes_.data(), shape_.tree.size(), groups_.data(),  static_cast<int>(groups_.size()),
          message_size_, ones_.data(),       uniforms_.data()};
}

Index FactoredTrainer::add_rows(const Codes& codes, const double* weights) {
  shape_.check(codes.sizes());
  const Index before = std::ssize(blocks_), added = ceil_div(codes.rows(), kRowsPerBlock);
  blocks_.resize(before + added);
  parallel_for(added, 1.0 * codes.rows() * codes.columns(), [&](Index i, int) {
    constexpr Index kWords = kRowsPerBlock / 64;
    const Index first = i * kRowsPerBlock;
    StoredBlock& block = blocks_[before + i];
    block.count = lesser(kRowsPerBlock, codes.rows() - first);
    block.cells = Buffer<Code>(codes.columns() * kRowsPerBlock);
    block.weights.assign(block.count, 1);
    if (weights != nullptr) std::copy_n(weights + first, block.count, block.weights.begin());
    for (int k = 0; k < codes.columns(); ++k) {
      codes.unpack(k, first, block.count, &block.cells[k * kRowsPerBlock]);
      if (!codes.has_missing(k) || !nodes_[k].links_children) continue;
      block.holes.resize(codes.columns() * kWords);
      std::copy_n(codes.view().missing(k) + i * kWords, kWords, &block.holes[k * kWords]);
    }
  });
  return before + added;
}

template <class Task>
void FactoredTrainer::for_each_node(std::size_t blocks, Task task) {
  scratch_.resize(thread_count());
  const double work = 1.0 * numbers_.size() + 64.0 * kRowsPerBlock * blocks * nodes_.size();
  // In the tree's order, so that a group's nodes find its kept states in the cache.
  parallel_for(std::ssize(nodes_), work, [&](Index i, int worker) {
    task(shape_.tree.order[i], scratch_[worker].reserve(scratch_size_));
  });
}

void FactoredTrainer::start(float pull, float radius, float stay) {
  if (blocks_.empty()) throw std::invalid_argument("there are no rows to start from");
  for_each_node(1, [&](Index k, float* scratch) {
    const TrainingNode& node = nodes_[k];
    if (node.has_transition) {
      start_transition(node, stay);
      TREESKETCH_KERNEL(prepare_messages)(node, scratch);
    }
    for (int h = 0; h < node.states; ++h) {
      const StoredBlock& block = blocks_[h / kRowsPerBlock % blocks_.size()];
      start_emission(node, h, block.cells[k * kRowsPerBlock + h % block.count], pull, radius,
                     random_bits<std::uint64_t>(seed_ + 1, k * kMaxFactoredStates + h));
    }
    std::fill_n(node.factors.link, (node.link_values + 1) * padded(node.size), 1.0F);
    std::fill_n(node.factors.reciprocal, (node.link_values + 1) * padded(node.states), 1.0F);
  });
}

void FactoredTrainer::smooth(std::span<const Smoothing> settings) {
  if (settings.size() != nodes_.size()) throw std::invalid_argument("each node needs its settings");
  for (std::size_t k = 0; k < nodes_.size(); ++k) nodes_[k].smoothing = settings[k];
}

RowBlock FactoredTrainer::placed(Index block, Index place) {
  const StoredBlock& stored = blocks_.at(block);
  return {stored.count,
          stored.cells.data(),
          stored.weights.data(),
          stored.holes.empty() ? nullptr : stored.holes.data(),
          beliefs_[place].reserve(belief_size_ * kRowsPerBlock),
          kept_[place].reserve(std::ssize(groups_) * kRowsPerBlock),
          random_bits<std::uint64_t>(seed_, draws_ + place)};
}

float* FactoredTrainer::messages(int worker) {
  return messages_[worker].reserve((message_size_ + kMaxFactoredStates) * kRowsPerBlock);
}

std::vector<RowBlock> FactoredTrainer::sweep(std::span<const Index> blocks) {
  beliefs_.resize(std::max(beliefs_.size(), blocks.size()));
  kept_.resize(beliefs_.size());
  messages_.resize(thread_count());
  std::vector<RowBlock> swept(blocks.size());
  const double work = 1.0 * kRowsPerBlock * (0.125 * shape_.transitions + 64 * nodes_.size());
  parallel_for(std::ssize(blocks), work * blocks.size(), [&](Index i, int worker) {
    swept[i] = placed(blocks[i], i);
    TREESKETCH_KERNEL(sweep_block)
    (view(), swept[i], messages(worker), true);
  });
  draws_ += blocks.size();
  return swept;
}

void FactoredTrainer::step(std::span<const Index> blocks, float decay) {
  const std::vector<RowBlock> swept = sweep(blocks);
  for_each_node(swept.size(), [&](int k, float* scratch) {
    TREESKETCH_KERNEL(update_node)(view(), k, swept.data(), std::ssize(swept), decay, scratch);
  });
  const double work = 1.0 * kRowsPerBlock * belief_size_ * swept.size();
  parallel_for(std::ssize(swept), swept[0].holes == nullptr ? 0 : work, [&](Index i, int) {
    if (swept[i].holes == nullptr) return;
    std::vector<int> path(groups_.size());
    TREESKETCH_KERNEL(redraw_holes)(view(), swept[i], path.data());
  });
}

double FactoredTrainer::score(std::span<const Index> blocks) {
  beliefs_.resize(std::max<std::size_t>(beliefs_.size(), thread_count()));
  kept_.resize(beliefs_.size());
  messages_.resize(thread_count());
  double total = 0;
  const double work = 1.0 * kRowsPerBlock * (0.125 * shape_.transitions + 16 * nodes_.size());
  parallel_sum(std::ssize(blocks), work * blocks.size(), &total, 1,
               [&](Index i, int worker, double* partial) {
                 *partial = TREESKETCH_KERNEL(sweep_block)(view(), placed(blocks[i], worker),
                                                           messages(worker), false);
               });
  return total;
}

void FactoredTrainer::try_out(std::span<const Index> blocks, std::span<const Smoothing> proposed,
                              double* gains) {
  if (proposed.size() != nodes_.size()) throw std::invalid_argument("each node needs its settings");
  const std::vector<RowBlock> swept = sweep(blocks);
  for_each_node(swept.size(), [&](int k, float* scratch) {
    TREESKETCH_KERNEL(try_smoothing)
    (view(), k, swept.data(), std::ssize(swept), proposed[k], scratch,
     gains + k * Index{kSettings});
  });
}

void FactoredTrainer::write_factors(FlatFactors<float> out) const {
  parallel_for(std::ssize(nodes_), 1.0 * numbers_.size(), [&](Index k, int) {
    const TrainingNode& node = nodes_[k];
    copy_unpadded(node.factors.emission, node.size, node.states,
                  out.emissions.data() + node.emission_start);
    copy_unpadded(node.factors.link, node.link_values, node.size,
                  out.links.data() + node.link_start);
    if (!node.has_transition) return;
    copy_unpadded(node.factors.transition, node.parent_states, node.states,
                  out.transitions.data() + node.transition_start);
  });
}

}  // namespace treesketch
