#include "latent/trainer.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "common/parallel.hpp"

namespace treesketch {
namespace {

constexpr Index kCircuitsPerWave = 4;
constexpr double kProductsPerOperation = 8;

template <class T>
void grow_to(std::vector<T>& items, Index count) {
  items.resize(greater(std::ssize(items), count));
}

}  // namespace

LatentTrainer::LatentTrainer(LatentShape shape, std::span<const double> start,
                             std::span<const double> base)
    : shape_(std::move(shape)),
      starts_(block_starts(shape_)),
      base_starts_(shape_.nodes.size()),
      base_(base.begin(), base.end()) {
  Index base_entries = 0;
  for (const int k : shape_.position) {
    const LatentNode& node = shape_.nodes[k];
    base_starts_[k] = base_entries;
    base_entries += Index{node.parent_size} * node.size;
    largest_table_ = greater(largest_table_, starts_[k + 1] - starts_[k]);
    largest_pitch_ = greater(largest_pitch_, pitch(node.states));
  }
  if (std::ssize(start) != shape_.entries || std::ssize(base) != base_entries) {
    throw std::invalid_argument("the tables do not match the sizes and states");
  }
  for (auto* buffer : {&prior_, &tables_, &running_, &average_, &kept_, &averaged_tables_}) {
    *buffer = Buffer<float>(starts_.back());
  }
  for (float& entry : base_) entry = std::max(entry, kSmallestEntry);
  for_each_entry(shape_, starts_, [&](Index plain, Index blocked) {
    tables_[blocked] = std::max(static_cast<float>(start[plain]), kSmallestEntry);
  });
  for (int k = 0; k < shape_.tree.size(); ++k) {
    const Index block = block_size(shape_.nodes[k]);
    const float* divisor = &base_[base_starts_[k]];
    for (Index first = starts_[k]; first < starts_[k + 1]; first += block, ++divisor) {
      for (Index i = first; i < first + block; ++i) prior_[i] = tables_[i] / *divisor;
    }
  }
}

BlockedTables<float> LatentTrainer::blocked(const Buffer<float>& entries) const {
  return {shape_.view(), starts_.data(), entries.data()};
}

std::vector<Circuit> LatentTrainer::compile(const Codes& codes, const double* weights,
                                            Runs runs) const {
  std::vector<Circuit> circuits(ceil_div(runs.count, greater(runs.each, 1)));
  for_each_circuit(shape_, codes, weights, runs,
                   [&](Index i, Circuit& circuit, int) { circuits[i] = std::move(circuit); });
  return circuits;
}

double LatentTrainer::evaluate(const Buffer<float>& tables, const Circuit& circuit,
                               Index workspace) {
  double log_probs[kMaxCircuitRows];
  const auto memory = workspaces_[workspace].fit(circuit);
  TREESKETCH_KERNEL(send_up)(blocked(tables), circuit.view(), memory, log_probs);
  return std::inner_product(circuit.weights.begin(), circuit.weights.end(), log_probs, 0.0);
}

void LatentTrainer::shrink(float strength, float tie) {
  strength_ = strength;
  tie_ = tie;
}

void LatentTrainer::estimate(Index k, int worker, const Buffer<float>& counts,
                             Buffer<float>& tables) {
  const LatentNode& node = shape_.nodes[k];
  const Index at = starts_[k];
  const float* base = &base_[base_starts_[k]];
  if (tie_ == 0) {
    TREESKETCH_KERNEL(estimate_table)(node, &counts[at], &prior_[at], base, strength_, &tables[at]);
  } else {
    float* scratch = scratch_[worker].reserve((2 * node.size + 1) * block_size(node) + node.size);
    const auto estimate_tied = TREESKETCH_KERNEL(estimate_tied_table);
    estimate_tied(node, &counts[at], &prior_[at], base, strength_, tie_, scratch, &tables[at]);
  }
}

void LatentTrainer::estimate_all(const Buffer<float>& counts, Buffer<float>& tables) {
  grow_to(scratch_, thread_count());
  parallel_for(shape_.tree.size(), 0.5 * starts_.back(),
               [&](Index k, int worker) { estimate(k, worker, counts, tables); });
}

template <class Use>
double LatentTrainer::differentiate(std::span<const Circuit* const> circuits, Use use) {
  grow_to(workspaces_, std::ssize(circuits));
  grow_to(scratch_, thread_count());
  grow_to(gradients_, thread_count());
  double work = 0;
  for (const Circuit* circuit : circuits) work += circuit->products / kProductsPerOperation;

  std::vector<double> log_likelihoods(circuits.size());
  parallel_for(std::ssize(circuits), 2 * work, [&](Index i, int worker) {
    const Circuit& circuit = *circuits[i];
    log_likelihoods[i] = evaluate(tables_, circuit, i);
    float* scratch =
        scratch_[worker].reserve(circuit.largest_node + largest_pitch_ * largest_pitch_);
    TREESKETCH_KERNEL(send_down)(blocked(tables_), circuit.view(), workspaces_[i].numbers(),
                                 scratch);
  });
  parallel_for(shape_.tree.size(), work + starts_.back(), [&](Index k, int worker) {
    float* gradient = gradients_[worker].reserve(largest_table_);
    for (Index i = 0; i < std::ssize(circuits); ++i) {
      // Meanwhile, fetch the next circuit's vectors, and this circuit's share of what `use` reads.
      const Index count = std::ssize(circuits), next = (i + 1) % count;
      const NodePlan& plan = circuits[next]->plans[next == 0 ? k + 1 : k];
      const float* numbers = workspaces_[next].numbers();
      const Index share = (starts_[k + 1] - starts_[k]) / count, at = starts_[k] + i * share;
      Lookahead ahead;
      ahead.add(numbers + plan.beliefs, numbers + plan.end);
      ahead.add(numbers + plan.outbox, numbers + plan.outbox_end);
      for (const auto* held : {&tables_, &running_, &average_, &prior_}) {
        ahead.add(held->data() + at, held->data() + at + share);
      }
      const auto add = TREESKETCH_KERNEL(add_gradient);
      add(shape_.nodes[k], circuits[i]->plans[k], circuits[i]->view(), workspaces_[i].numbers(),
          gradient, ahead);
    }
    use(k, worker, gradient);
  });
  return std::accumulate(log_likelihoods.begin(), log_likelihoods.end(), 0.0);
}

double LatentTrainer::step(std::span<const Circuit* const> picked, StepSizes sizes) {
  return differentiate(picked, [&](Index k, int worker, float* gradient) {
    const Index at = starts_[k];
    const auto blend = TREESKETCH_KERNEL(blend_counts);
    blend(starts_[k + 1] - at, sizes, &tables_[at], gradient, &running_[at], &average_[at]);
    estimate(k, worker, running_, tables_);
  });
}

double LatentTrainer::score(std::span<const Circuit> circuits) {
  estimate_all(average_, averaged_tables_);
  grow_to(workspaces_, thread_count());
  double work = 0;
  for (const Circuit& circuit : circuits) work += circuit.products / kProductsPerOperation;
  std::vector<double> log_likelihoods(circuits.size());
  parallel_for(std::ssize(circuits), work, [&](Index i, int worker) {
    log_likelihoods[i] = evaluate(averaged_tables_, circuits[i], worker);
  });
  return std::accumulate(log_likelihoods.begin(), log_likelihoods.end(), 0.0);
}

void LatentTrainer::keep() { std::copy_n(average_.data(), average_.size(), kept_.data()); }

void LatentTrainer::restore() { std::copy_n(kept_.data(), kept_.size(), average_.data()); }

void LatentTrainer::kept_counts(double* out) const {
  for_each_entry(shape_, starts_, [&](Index plain, Index blocked) { out[plain] = kept_[blocked]; });
}

void LatentTrainer::expect(const Codes& codes, const double* weights, double* out) {
  const Index rows_each = greater(affordable_rows(shape_, codes), 64);
  const Buffer<double> counts(starts_.back());
  const Index wave = kCircuitsPerWave * rows_each;
  for (Index first = 0; first < codes.rows(); first += wave) {
    const Index rows = lesser(wave, codes.rows() - first);
    const auto circuits = compile(codes, weights, {first, rows, rows_each});
    std::vector<const Circuit*> all(circuits.size());
    std::iota(all.begin(), all.end(), circuits.data());
    differentiate(all, [&](Index k, int, float* gradient) {
      for (Index i = starts_[k]; i < starts_[k + 1]; ++i, ++gradient) {
        counts[i] += std::exchange(*gradient, 0.0F) * tables_[i];
      }
    });
  }
  for_each_entry(shape_, starts_,
                 [&](Index plain, Index blocked) { out[plain] = counts[blocked]; });
}

void LatentTrainer::maximise(std::span<const double> counts) {
  if (std::ssize(counts) != shape_.entries) {
    throw std::invalid_argument("the counts do not match the tables");
  }
  for_each_entry(shape_, starts_, [&](Index plain, Index blocked) {
    running_[blocked] = static_cast<float>(counts[plain]);
  });
  estimate_all(running_, tables_);
}

void LatentTrainer::tables(double* out) const {
  for_each_entry(shape_, starts_,
                 [&](Index plain, Index blocked) { out[plain] = tables_[blocked]; });
  // Rows must sum to 1 in float64 too.
  for (const LatentNode& node : shape_.nodes) {
    for (Index row = 0; row < node.height(); ++row) {
      const std::span distribution(out + node.table + row * node.width(), node.width());
      const double scale = 1 / std::reduce(distribution.begin(), distribution.end());
      for (double& entry : distribution) entry *= scale;
    }
  }
}

}  // namespace treesketch
