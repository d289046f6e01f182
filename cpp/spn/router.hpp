// Sends each row of a batch down one path of a network, and fills its holes from the leaves there.
#pragma once

#include "spn/workspace.hpp"

namespace treesketch::spn {

// The position of the largest of some probabilities that lie `stride` apart.
inline int likeliest_of(const double* probabilities, int count, Index stride) {
  int best = 0;
  for (int i = 1; i < count; ++i) {
    if (probabilities[i * stride] > probabilities[best * stride]) best = i;
  }
  return best;
}

class Router {
 public:
  explicit Router(const Program& program);

  // Starts the workspace's rows at the root. Sums choose by `branch_weights`, which are laid out
  // like the parameters, or if those are null by each row's shares.
  void start(Workspace& space, std::uint64_t seed, Choice branches, const double* branch_weights);
  // Passes the rows through all steps from `first_step` up. A batch meets few of a large network's
  // steps, and only those are visited.
  void advance_to(int first_step);

  // Once all steps are passed:
  Word rows_at(int step) const { return rows_[step]; }
  // Fills the holes in batch.codes.
  void fill_categories(Choice leaves) const;
  // Fills the holes in batch.reals.
  void fill_reals(Choice leaves) const;

 private:
  void send(int step, Word rows);
  void pass_on(int step);
  // Each row has its own stream of random numbers, indexed by the parameter that a draw is for.
  double unit(int row, int parameter) const;

  const Program& program_;
  Workspace* space_ = nullptr;
  Choice branches_ = Choice::draw;
  const double* branch_weights_ = nullptr;
  std::uint64_t keys_[kBatchRows] = {};
  std::vector<Word> rows_;     // per step
  std::vector<Word> waiting_;  // a bit per step
  int word_ = 0;               // the highest word of `waiting_` that may have a bit
  std::vector<int> visited_;
};

}  // namespace treesketch::spn
