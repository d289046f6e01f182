#include "latent/sweeps.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/parallel.hpp"

namespace treesketch {
namespace {

// A batch's vectors may take this many numbers, or twice as many as the tables. Fewer rows at once
// would stay in the cache, but would share fewer reads of each table.
constexpr Index kNumbersPerBatch = Index{1} << 21;

}  // namespace

// The vectors that one query keeps. It starts with what the sweep up needs.
class Sweeps::Plan {
 public:
  Plan(const LatentShape& shape, const Codes& codes) : shape_(shape), places_(codes.columns() + 1) {
    for (const LatentNode& node : shape.nodes) {
      places_[node.column].wide = codes.has_missing(node.column);
      places_[node.column].belief = reserve(length(node));
    }
    places_.back().belief = reserve(1);
  }

  const NodePlaces* places() const { return places_.data(); }
  Index numbers_per_row() const { return numbers_; }

  // Has the sweep down reach a column.
  void visit(int column) {
    for (int k = column; k >= 0 && !places_[k].visited; k = shape_.tree.parents[k]) {
      places_[k].visited = true;
    }
  }

  void visit_missing(std::span<const int> columns) {
    for (const int column : columns) {
      if (places_[column].wide) visit(column);
    }
  }

  // Places the columns' distributions side by side, and returns their total length.
  Index answer(std::span<const int> columns) {
    Index width = 0;
    for (const int column : columns) {
      places_[column].answer = width;
      width += shape_.sizes[column];
    }
    return width;
  }

  void keep_any_value(int column) {
    places_[column].any_value = reserve(shape_.nodes[shape_.position[column]].width());
  }

  // Keeps what a visited node's children need to know of one another.
  void keep_siblings() {
    for (const LatentNode& node : shape_.nodes) {
      if (node.is_last_child || !places_[node.parent].visited) continue;
      NodePlaces& own = places_[node.column];
      own.message = reserve(parent_length(node));
      if (own.visited) own.later = reserve(parent_length(node));
    }
  }

  // Keeps what is needed to pass fills on to the nodes that are visited after them.
  void keep_refills() {
    for (const LatentNode& node : shape_.nodes) {
      if (node.parent < 0) continue;
      NodePlaces& own = places_[node.column];
      const bool parent_needs_it = places_[node.parent].refilled >= 0;
      if (parent_needs_it && own.message < 0) own.message = reserve(parent_length(node));
      if (own.visited && own.message >= 0) own.refilled = reserve(length(node));
    }
  }

 private:
  Index length(const LatentNode& node) const {
    return places_[node.column].wide ? node.width() : node.states;
  }
  Index parent_length(const LatentNode& node) const {
    return places_[node.parent].wide ? node.height() : node.parent_states;
  }
  Index reserve(Index numbers) {
    numbers_ += numbers;
    return numbers_ - numbers;
  }

  const LatentShape& shape_;
  std::vector<NodePlaces> places_;
  Index numbers_ = 0;
};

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
void Sweeps::for_each_batch(const Codes& codes, const Plan& plan, Codes* changed,
                            Visit visit) const {
  const int columns = codes.columns();
  const Index spare = shape_.widest + kOverread, per_row = plan.numbers_per_row() + spare;
  const Index affordable = greater(kNumbersPerBatch, 2 * shape_.entries) / per_row;
  const Index batch_rows = std::clamp<Index>(lesser(affordable, codes.rows()), 1, kBatchRows);
  double work_per_row = per_row;
  for (const LatentNode& node : shape_.nodes) {
    work_per_row += 20 + 0.25 * node.states * node.parent_states;
  }
  std::vector<Buffer<double>> numbers(thread_count());
  std::vector<Buffer<Code>> unpacked(thread_count());
  std::vector<Buffer<Word>> reached(thread_count());
  const auto sweep_word = [&](Index word, int worker) {
    const Index first = word * kBatchRows, rows = lesser(kBatchRows, codes.rows() - first);
    double* scratch = numbers[worker].reserve(batch_rows * per_row);
    Code* cells = unpacked[worker].reserve((columns + Index{1}) * kBatchRows);
    const auto cells_of = [&](Index column) { return cells + column * kBatchRows; };
    for (int k = 0; k < columns; ++k) codes.unpack(k, first, rows, cells_of(k));
    std::fill_n(cells_of(columns), kBatchRows, 0);
    const Index rows_each = ceil_div(rows, ceil_div(rows, batch_rows));
    for (Index done = 0; done < rows; done += rows_each) {
      const SweepBatch batch = {.tree = shape_.view(),
                                .position = shape_.position.data(),
                                .tables = tables_,
                                .transposed = transposed_.data(),
                                .places = plan.places(),
                                .first = first + done,
                                .count = static_cast<int>(lesser(rows_each, rows - done)),
                                .cells = cells + done,
                                .reached = reached[worker].reserve(columns + 1),
                                .numbers = scratch + batch_rows * spare,
                                .spare = scratch};
      double log_probs[kBatchRows];
      TREESKETCH_KERNEL(sweep_up)(batch, log_probs);
      visit(batch, log_probs, worker);
    }
    if (changed == nullptr) return;
    for (int k = 0; k < columns; ++k) changed->pack(k, first, rows, cells_of(k));
  };
  parallel_for(ceil_div(codes.rows(), kBatchRows), work_per_row * codes.rows(), sweep_word);
}

void Sweeps::log_prob(const Codes& codes, double* out) const {
  const auto copy = [&](const SweepBatch& batch, const double* log_probs, int) {
    std::copy_n(log_probs, batch.count, out + batch.first);
  };
  for_each_batch(codes, Plan(shape_, codes), nullptr, copy);
}

void Sweeps::posteriors(const Codes& codes, std::span<const int> columns, double* out) const {
  Plan plan(shape_, codes);
  const Index width = plan.answer(columns);
  plan.visit_missing(columns);
  plan.keep_siblings();
  for_each_batch(codes, plan, nullptr, [&](const SweepBatch& batch, const double* log_probs, int) {
    double* distribution = out + batch.first * width;
    std::fill_n(distribution, batch.count * width, 0.0);
    TREESKETCH_KERNEL(infer_down)(batch, width, distribution);
    for (int row = 0; row < batch.count; ++row) {
      for (const Index column : columns) {
        const Code cell = batch.cells[column * kBatchRows + row];
        if (cell < shape_.sizes[column]) distribution[cell] = std::isfinite(log_probs[row]) ? 1 : 0;
        distribution += shape_.sizes[column];
      }
    }
  });
}

void Sweeps::leave_one_out(const Codes& codes, std::span<const int> columns, double* out) const {
  Plan plan(shape_, codes);
  const Index width = plan.answer(columns);
  for (const int column : columns) {
    plan.visit(column);
    plan.keep_any_value(column);
  }
  plan.keep_siblings();
  for_each_batch(codes, plan, nullptr, [&](const SweepBatch& batch, const double*, int) {
    TREESKETCH_KERNEL(infer_down)(batch, width, out + batch.first * width);
  });
}

Codes Sweeps::complete(const Codes& codes, std::uint64_t seed) const {
  std::vector<int> columns(codes.columns());
  std::iota(columns.begin(), columns.end(), 0);
  Plan plan(shape_, codes);
  plan.answer(columns);
  plan.visit_missing(columns);
  Codes completed(codes.sizes(), codes.rows());
  std::vector<Buffer<Index>> slots(thread_count());
  const auto draw = [&](const SweepBatch& batch, const double*, int worker) {
    Index* states = slots[worker].reserve(Index{shape_.slots} * kBatchRows);
    TREESKETCH_KERNEL(draw_down)(batch, seed, states);
  };
  for_each_batch(codes, plan, &completed, draw);
  return completed;
}

Codes Sweeps::fill(const Codes& codes, std::span<const int> columns) const {
  Plan plan(shape_, codes);
  plan.answer(columns);
  plan.visit_missing(columns);
  plan.keep_siblings();
  plan.keep_refills();
  Codes filled(codes.sizes(), codes.rows());
  for_each_batch(codes, plan, &filled, [](const SweepBatch& batch, const double*, int) {
    TREESKETCH_KERNEL(fill_down)(batch);
  });
  return filled;
}

}  // namespace treesketch
