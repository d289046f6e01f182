#include "latent/trainer.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "common/parallel.hpp"

namespace treesketch {
namespace {

constexpr Index kCircuitsPerWave = 8;
constexpr double kProductsPerOperation = 8;

// Grows with room to spare, since circuits differ a little in size.
float* room(Buffer<float>& buffer, Index size) {
  return buffer.reserve(size > buffer.size() ? size + size / 4 : size);
}

void have(std::vector<Buffer<float>>& buffers, Index count) {
  buffers.resize(greater(std::ssize(buffers), count));
}

}  // namespace

template <class Visit>
void LatentTrainer::for_each_entry(Visit visit) const {
  parallel_for(shape_.tree.size(), 2.0 * shape_.entries, [&](Index k, int) {
    const LatentNode node = shape_.nodes[k];
    const Index stride = pitch(node.parent_states);
    Index plain = node.table;
    for (Index above = 0; above < node.parent_size; ++above) {
      for (Index hidden = 0; hidden < node.parent_states; ++hidden) {
        Index blocked = starts_[k] + above * node.width() * stride + hidden;
        for (Index s = 0; s < node.width(); ++s, blocked += stride) visit(plain++, blocked);
      }
    }
  });
}

LatentTrainer::LatentTrainer(LatentShape shape, std::span<const double> start,
                             std::span<const double> base, double strength)
    : shape_(std::move(shape)),
      strength_(static_cast<float>(strength)),
      starts_(1),
      base_starts_(shape_.nodes.size()),
      base_(base.begin(), base.end()) {
  for (const LatentNode& node : shape_.nodes) {
    starts_.push_back(starts_.back() + blocked_size(node));
    largest_table_ = greater(largest_table_, blocked_size(node));
    largest_pitch_ = greater(largest_pitch_, pitch(node.states));
  }
  Index base_entries = 0;
  for (const int k : shape_.position) {
    base_starts_[k] = base_entries;
    base_entries += Index{shape_.nodes[k].parent_size} * shape_.nodes[k].size;
  }
  if (std::ssize(start) != shape_.entries || std::ssize(base) != base_entries) {
    throw std::invalid_argument("the tables do not match the sizes and states");
  }
  for (auto* buffer : {&prior_, &tables_, &running_, &average_, &kept_, &averaged_tables_}) {
    *buffer = Buffer<float>(starts_.back());
  }
  for (float& entry : base_) entry = std::max(entry, kSmallestEntry);
  for_each_entry([&](Index plain, Index blocked) {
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

BlockedTables LatentTrainer::blocked(const Buffer<float>& entries) const {
  return {shape_.view(), starts_.data(), entries.data()};
}

void LatentTrainer::estimate(Index k, const Buffer<float>& counts, Buffer<float>& tables) const {
  const auto estimate_one = TREESKETCH_KERNEL(estimate_table);
  estimate_one(shape_.nodes[k], &counts[starts_[k]], &prior_[starts_[k]], &base_[base_starts_[k]],
               strength_, &tables[starts_[k]]);
}

template <class Use>
double LatentTrainer::differentiate(std::span<const Circuit* const> circuits, Use use) {
  have(workspaces_, std::ssize(circuits));
  have(scratch_, thread_count());
  have(gradients_, thread_count());
  double work = 0;
  for (const Circuit* circuit : circuits) work += circuit->products / kProductsPerOperation;

  std::vector<double> log_likelihoods(circuits.size());
  parallel_for(std::ssize(circuits), 2 * work, [&](Index i, int worker) {
    const Circuit& circuit = *circuits[i];
    float* workspace = room(workspaces_[i], circuit.workspace);
    float* scratch = room(scratch_[worker], circuit.largest_node + largest_pitch_ * largest_pitch_);
    log_likelihoods[i] = TREESKETCH_KERNEL(send_up)(blocked(tables_), circuit.view(), workspace);
    TREESKETCH_KERNEL(send_down)(blocked(tables_), circuit.view(), workspace, scratch);
  });
  parallel_for(shape_.tree.size(), work + starts_.back(), [&](Index k, int worker) {
    float* gradient = gradients_[worker].reserve(largest_table_);
    for (Index i = 0; i < std::ssize(circuits); ++i) {
      const auto add = TREESKETCH_KERNEL(add_gradient);
      add(shape_.nodes[k], circuits[i]->plans[k], circuits[i]->view(), workspaces_[i].data(),
          gradient);
    }
    use(k, gradient);
  });
  return std::accumulate(log_likelihoods.begin(), log_likelihoods.end(), 0.0);
}

double LatentTrainer::step(std::span<const Circuit* const> picked, StepSizes sizes) {
  return differentiate(picked, [&](Index k, float* gradient) {
    const Index at = starts_[k];
    const auto blend = TREESKETCH_KERNEL(blend_counts);
    blend(starts_[k + 1] - at, sizes, &tables_[at], gradient, &running_[at], &average_[at]);
    estimate(k, running_, tables_);
  });
}

double LatentTrainer::score(std::span<const Circuit> circuits) {
  parallel_for(shape_.tree.size(), 0.5 * starts_.back(),
               [&](Index k, int) { estimate(k, average_, averaged_tables_); });
  have(workspaces_, thread_count());
  double work = 0;
  for (const Circuit& circuit : circuits) work += circuit.products / kProductsPerOperation;
  std::vector<double> log_likelihoods(circuits.size());
  parallel_for(std::ssize(circuits), work, [&](Index i, int worker) {
    float* workspace = room(workspaces_[worker], circuits[i].workspace);
    log_likelihoods[i] =
        TREESKETCH_KERNEL(send_up)(blocked(averaged_tables_), circuits[i].view(), workspace);
  });
  return std::accumulate(log_likelihoods.begin(), log_likelihoods.end(), 0.0);
}

void LatentTrainer::keep() { std::copy_n(average_.data(), average_.size(), kept_.data()); }

void LatentTrainer::kept_counts(double* out) const {
  for_each_entry([&](Index plain, Index blocked) { out[plain] = kept_[blocked]; });
}

void LatentTrainer::expect(const Codes& codes, const double* weights, Index rows_each,
                           double* out) {
  const Buffer<double> counts(starts_.back());
  const Index wave = kCircuitsPerWave * rows_each;
  for (Index first = 0; first < codes.rows(); first += wave) {
    const Index rows = lesser(wave, codes.rows() - first);
    const auto circuits = compile_circuits(shape_, codes, weights, first, rows, rows_each);
    std::vector<const Circuit*> all(circuits.size());
    std::iota(all.begin(), all.end(), circuits.data());
    differentiate(all, [&](Index k, float* gradient) {
      for (Index i = starts_[k]; i < starts_[k + 1]; ++i, ++gradient) {
        counts[i] += std::exchange(*gradient, 0.0F) * tables_[i];
      }
    });
  }
  for_each_entry([&](Index plain, Index blocked) { out[plain] = counts[blocked]; });
}

void LatentTrainer::maximise(std::span<const double> counts) {
  if (std::ssize(counts) != shape_.entries) {
    throw std::invalid_argument("the counts do not match the tables");
  }
  for_each_entry(
      [&](Index plain, Index blocked) { running_[blocked] = static_cast<float>(counts[plain]); });
  parallel_for(shape_.tree.size(), 0.5 * starts_.back(),
               [&](Index k, int) { estimate(k, running_, tables_); });
}

void LatentTrainer::tables(double* out) const {
  for_each_entry([&](Index plain, Index blocked) { out[plain] = tables_[blocked]; });
  // Rows must sum to 1 in float64 too.
  for (const LatentNode& node : shape_.nodes) {
    for (Index row = 0; row < node.height(); ++row) {
      const std::span law(out + node.table + row * node.width(), node.width());
      const double scale = 1 / std::reduce(law.begin(), law.end());
      for (double& entry : law) entry *= scale;
    }
  }
}

}  // namespace treesketch
