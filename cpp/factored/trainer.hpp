#pragma once

#include "factored/training.hpp"

namespace treesketch {

// Mini-batch EM for one tree of factored tables, on blocks of rows that it holds.
//
// Blocks are swept side by side, then nodes are updated side by side. Each node sums over the
// blocks in order, so the number of threads changes nothing.
class FactoredTrainer {
 public:
  // `margins` has each node's own distribution, and `ranks` each category's place along the order,
  // or NaN for a node of unordered labels.
  FactoredTrainer(FactoredShape shape, std::span<const float> margins, std::span<const float> ranks,
                  std::uint64_t seed);

  const FactoredShape& shape() const { return shape_; }

  // Appends rows as new blocks, and returns the number of blocks in all. `weights` may be null.
  Index add_rows(const Codes& codes, const double* weights);

  // Each state h starts out favouring the values of row h, by the share `pull` and within `radius`
  // of their ranks. A node keeps its parent's state with the probability `stay`.
  void start(float pull, float radius, float stay);

  // One entry for each node.
  void smooth(std::span<const Smoothing> settings);

  // Multiplies the counts by `decay`, adds those of the blocks, and makes new factors.
  void step(std::span<const Index> blocks, float decay);

  // The blocks' log-likelihood. Where a linked parent is missing, its links are taken to be 1.
  double score(std::span<const Index> blocks);

  // Writes kSettings gains for each node; see try_smoothing.
  void try_out(std::span<const Index> blocks, std::span<const Smoothing> proposed, double* gains);

  void write_factors(FlatFactors<float> out) const;

 private:
  struct StoredBlock {
    Index count;
    Buffer<Code> cells;
    std::vector<float> weights;
    std::vector<Word> holes;
  };

  void group_nodes();
  void lay_out_factors();
  TrainingTree view() const;
  // A stored block, with the beliefs and kept states of working space number `place`.
  RowBlock placed(Index block, Index place);
  float* messages(int worker);
  std::vector<RowBlock> sweep(std::span<const Index> blocks);
  template <class Task>
  void for_each_node(std::size_t blocks, Task task);

  FactoredShape shape_;
  std::uint64_t seed_, draws_ = 0;
  std::vector<float> margins_, ranks_, ones_, uniforms_;
  std::vector<TrainingNode> nodes_;
  std::vector<StateGroup> groups_;
  Ragged<int> group_columns_, group_children_;
  Index belief_size_ = 0, message_size_ = 0, scratch_size_ = 0;
  Buffer<float> numbers_;  // all factors and counts
  std::vector<StoredBlock> blocks_;
  std::vector<Buffer<float>> beliefs_, messages_, scratch_;
  std::vector<Buffer<KeptStates>> kept_;
};

}  // namespace treesketch
