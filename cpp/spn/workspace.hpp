#pragma once

#include <bit>
#include <optional>

#include "common/parallel.hpp"
#include "spn/compiled.hpp"

namespace treesketch::spn {

template <class Visit>
void for_each_row(Word rows, Visit visit) {
  for (; rows != 0; rows &= rows - 1) visit(std::countr_zero(rows));
}

// One thread's batch of rows, and the memory in which a circuit runs on it.
class Workspace {
 public:
  enum class Passes { upward, both };

  Workspace(const CompiledSpn& circuit, Passes passes);

  // Takes in the batch that starts at row 64 * index.
  void load(const Table& table, Index index);
  void unpack_codes(const Table& table);
  // Computes every step's value.
  void ascend();
  // Starts each possible row with its weight, or with 1 if the weights are null.
  void set_root_flow(const double* weights);

  const Batch& batch() const { return batch_; }
  Index first_row() const { return first_row_; }
  Word live_rows() const { return ~Word{0} >> (kBatchRows - batch_.rows); }
  // The rows with at least one cell.
  Word informative_rows() const { return informative_; }
  double log_prob(int row) const;
  double flow(const Step& step, int row) const {
    return flows_[Index{step.slot} * kBatchRows + row];
  }

 private:
  void load_masks(const CodesView& codes, Index word);
  void load_reals(const Table& table);

  const CompiledSpn& circuit_;
  Buffer<Word> masks_, missing_reals_, reached_;
  Buffer<Code> codes_;
  Buffer<double> reals_, values_, shares_, flows_;
  Batch batch_{};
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
    }
  });
}

}  // namespace treesketch::spn
