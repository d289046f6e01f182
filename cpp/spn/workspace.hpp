#pragma once

#include <optional>

#include "common/parallel.hpp"
#include "spn/compiled.hpp"

namespace treesketch::spn {

// One thread's batch of rows, and the memory in which a circuit runs on it.
class Workspace {
 public:
  enum class Passes : std::uint8_t { upward, both };

  Workspace(const CompiledSpn& circuit, Passes passes);

  // Takes in the batch that starts at row 64 * index.
  void load(const Table& table, Index index);
  void pack_codes(int column, Codes& codes) const;
  // Computes every step's value.
  void ascend();
  // Starts each possible row at the root with its weight, or with 1 if the weights are null, and
  // calls pass_on(segment) for each segment that any flow reaches, from the top.
  template <class PassOn>
  void descend(const double* weights, PassOn pass_on) {
    start_flows(weights);
    for (int segment = last_segment(); segment >= 0; --segment) {
      if (!is_reached(steps_of(segment))) continue;
      if (segment > 0) keep_shares(segment);
      pass_on(circuit_.compiled().segments[segment]);
    }
  }
  // A sum's shares, kBatchRows for each child. Sums must be asked for from the top down.
  const double* shares_of(int step);

  // For a Gaussian step: the rows that miss any of its cells, and those that miss some but not all.
  Word rows_with_holes(int step) const;
  Word partly_observed_rows(int step) const;
  const ConditionedGaussian& conditioned(int step, int row);

  const CompiledSpn& circuit() const { return circuit_; }
  const Batch& batch() const { return batch_; }
  Index first_row() const { return first_row_; }
  Word live_rows() const { return ~Word{0} >> (kBatchRows - batch_.rows); }
  // The rows with at least one cell or range.
  Word informative_rows() const { return informative_; }
  double log_prob(int row) const;
  Word possible_rows() const;
  double flow(int step, int row) const {
    return flows_[Index{circuit_.program().steps[step].flow_slot} * kBatchRows + row];
  }

 private:
  void load_masks(const CodesView& codes, Index word);
  void unpack_codes(const Table& table);
  void load_reals(const Table& table);
  int last_segment() const { return static_cast<int>(circuit_.compiled().segments.size()) - 1; }
  Range steps_of(int segment) const { return circuit_.compiled().segments[segment].steps; }
  bool is_reached(Range steps) const;
  void keep_shares(int segment);
  void start_flows(const double* weights);

  const CompiledSpn& circuit_;
  Buffer<Word> masks_, missing_reals_, reached_;
  Buffer<Code> codes_;
  Buffer<double> reals_, values_, flows_;
  std::vector<ConditionedGaussian> gaussians_;
  Batch batch_{};
  int segment_ = 0;  // the one whose shares are at hand
  Index first_row_ = 0;
  Word informative_ = 0;
};

// A workspace for each thread of a loop, made when the thread first asks.
class Workspaces {
 public:
  Workspaces(const CompiledSpn& circuit, Workspace::Passes passes)
      : circuit_(circuit), passes_(passes), spaces_(thread_count()) {}

  Workspace& load(int worker, const Table& table, Index batch) {
    std::optional<Workspace>& slot = spaces_[worker];
    Workspace& space = slot ? *slot : slot.emplace(circuit_, passes_);
    space.load(table, batch);
    return space;
  }

 private:
  const CompiledSpn& circuit_;
  Workspace::Passes passes_;
  std::vector<std::optional<Workspace>> spaces_;
};

// Runs task(workspace, worker) on each batch of the table, in parallel.
template <class Task>
void for_each_batch(const CompiledSpn& circuit, const Table& table, Workspace::Passes passes,
                    Task task) {
  circuit.check(table);
  Workspaces spaces(circuit, passes);
  // A thread takes whole tiles, which are cache lines of the bit planes.
  const Index batches = ceil_div(table.rows(), kBatchRows);
  parallel_for(ceil_div(batches, kTileWords), circuit.work(table), [&](Index tile, int worker) {
    for (Index batch = tile * kTileWords; batch < lesser(batches, (tile + 1) * kTileWords);
         ++batch) {
      task(spaces.load(worker, table, batch), worker);
      poll_interrupt();
    }
  });
}

}  // namespace treesketch::spn
