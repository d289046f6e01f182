#include "latent/sweeps.hpp"

#include <algorithm>
#include <numeric>

#include "common/parallel.hpp"

namespace treesketch {
namespace {

constexpr Index kBeliefsPerBatch = Index{1} << 20;

// Sums a row's belief over the hidden states, into the distribution of the column's value.
void write_distribution(const SweepBatch& batch, const LatentNode& node, int row,
                        double* distribution) {
  const Index start = batch.starts[node.column], length = batch.starts[node.column + 1] - start;
  const double* belief = batch.beliefs + start * batch.count + row * length;
  for (int value = 0; value < node.size; ++value, belief += node.states) {
    distribution[value] = std::accumulate(belief, belief + node.states, 0.0);
  }
}

}  // namespace

Sweeps::Sweeps(const LatentShape& shape, const double* tables)
    : shape_(shape), tables_(tables), transposed_(shape.entries + kOverread) {
  for (const LatentNode& node : shape.nodes) {
    for (Index i = 0; i < node.height(); ++i) {
      for (Index j = 0; j < node.width(); ++j) {
        transposed_[node.table + j * node.height() + i] = tables[node.table + i * node.width() + j];
      }
    }
  }
}

template <class Visit>
void Sweeps::for_each_batch(const Codes& codes, Codes* changed, Visit visit) const {
  const int columns = codes.columns();
  std::vector<Index> starts(columns + 1);
  double work_per_row = 0;
  for (int column = 0; column < columns; ++column) {
    const LatentNode& node = shape_.nodes[shape_.position[column]];
    const Index length = codes.has_missing(column) ? node.width() : node.states;
    starts[column + 1] = starts[column] + length;
    work_per_row += 20 + 0.25 * length * node.parent_states;
  }
  const Index batch_rows =
      std::clamp<Index>(lesser(kBeliefsPerBatch / starts.back(), codes.rows()), 1, 64);
  const Index spare = 2 * kTeam * (shape_.widest + kOverread);
  std::vector<Buffer<double>> numbers(thread_count());
  std::vector<Buffer<Code>> unpacked(thread_count());
  parallel_for(
      ceil_div(codes.rows(), 64), work_per_row * codes.rows(), [&](Index word, int worker) {
        const Index first = word * 64, rows = lesser(64, codes.rows() - first);
        double* scratch = numbers[worker].reserve(spare + batch_rows * starts.back());
        Code* cells = unpacked[worker].reserve(Index{columns} * 64);
        for (int k = 0; k < columns; ++k) codes.unpack(k, first, rows, cells + k * 64);
        for (Index done = 0; done < rows; done += batch_rows) {
          const SweepBatch batch = {.tree = shape_.view(),
                                    .tables = tables_,
                                    .transposed = transposed_.data(),
                                    .first = first + done,
                                    .count = static_cast<int>(lesser(batch_rows, rows - done)),
                                    .cells = cells + done,
                                    .beliefs = scratch + spare,
                                    .starts = starts.data(),
                                    .spare = scratch};
          double log_probs[64];
          TREESKETCH_KERNEL(sweep_up)(batch, log_probs);
          visit(batch, log_probs, worker);
        }
        if (changed == nullptr) return;
        for (int k = 0; k < columns; ++k) changed->pack(k, first, rows, cells + k * 64);
      });
}

void Sweeps::log_prob(const Codes& codes, double* out) const {
  for_each_batch(codes, nullptr, [&](const SweepBatch& batch, const double* log_probs, int) {
    std::copy_n(log_probs, batch.count, out + batch.first);
  });
}

void Sweeps::posteriors(const Codes& codes, std::span<const int> columns, double* out) const {
  std::vector<std::uint8_t> wanted(codes.columns());
  Index width = 0;
  for (const int column : columns) {
    width += shape_.sizes[column];
    if (!codes.has_missing(column)) continue;
    for (int k = column; k >= 0 && wanted[k] == 0; k = shape_.tree.parents[k]) wanted[k] = 1;
  }
  for_each_batch(codes, nullptr, [&](const SweepBatch& batch, const double* log_probs, int) {
    TREESKETCH_KERNEL(sweep_down)(batch, wanted.data(), log_probs);
    double* distribution = out + batch.first * width;
    std::fill_n(distribution, batch.count * width, 0.0);
    for (int row = 0; row < batch.count; ++row) {
      for (const int column : columns) {
        const LatentNode& node = shape_.nodes[shape_.position[column]];
        const Code cell = batch.cells[column * 64 + row];
        if (cell == node.size) {
          write_distribution(batch, node, row, distribution);
        } else {
          distribution[cell] = log_probs[row] > -std::numeric_limits<double>::infinity() ? 1 : 0;
        }
        distribution += node.size;
      }
    }
  });
}

Codes Sweeps::complete(const Codes& codes, std::uint64_t seed) const {
  Codes completed(codes.sizes(), codes.rows());
  std::vector<Buffer<Index>> slots(thread_count());
  for_each_batch(codes, &completed, [&](const SweepBatch& batch, const double*, int worker) {
    TREESKETCH_KERNEL(draw_down)(batch, seed, slots[worker].reserve(Index{shape_.slots} * 64));
  });
  return completed;
}

}  // namespace treesketch
