#pragma once

#include "latent/em.hpp"
#include "latent/passes.hpp"

namespace treesketch {

// Mini-batch EM for one latent tree. Tables and counts come and go in LatentEngine's layout.
//
// A step sweeps its circuits side by side, then updates the nodes side by side. Each node sums over
// the circuits in order, so the number of threads changes nothing.
class LatentTrainer {
 public:
  // `start` is both the first model and the prior. `base` is a tree model's tables, all positive.
  LatentTrainer(LatentShape shape, std::span<const double> start, std::span<const double> base);

  // For the M-steps from now on; see em.hpp. A `tie` of 0 leaves the tables untied.
  void shrink(float strength, float tie);

  const LatentShape& shape() const { return shape_; }

  // A circuit for each run.
  std::vector<Circuit> compile(const Codes& codes, const double* weights, Runs runs) const;
  // One step on the `picked` circuits. Returns their log-likelihood before it.
  double step(std::span<const Circuit* const> picked, StepSizes sizes);
  // The log-likelihood under the model that the averaged counts give.
  double score(std::span<const Circuit> circuits);
  // Remembers the averaged counts as the best so far, and goes back to them.
  void keep();
  void restore();
  void kept_counts(double* out) const;

  // The E-step with the current tables: writes the expected counts to `out`.
  void expect(const Codes& codes, const double* weights, double* out);
  // The M-step: makes the current tables those for `counts`.
  void maximise(std::span<const double> counts);
  void tables(double* out) const;

 private:
  BlockedTables<float> blocked(const Buffer<float>& entries) const;
  // Sweeps a circuit up, and returns its log-likelihood.
  double evaluate(const Buffer<float>& tables, const Circuit& circuit, Index workspace);
  void estimate(Index k, int worker, const Buffer<float>& counts, Buffer<float>& tables);
  void estimate_all(const Buffer<float>& counts, Buffer<float>& tables);
  // Sweeps the circuits, then calls use(node's position, worker, its gradient), which must clear
  // it.
  template <class Use>
  double differentiate(std::span<const Circuit* const> circuits, Use use);

  LatentShape shape_;
  float strength_ = 1, tie_ = 0;
  std::vector<Index> starts_, base_starts_;
  Index largest_table_ = 0, largest_pitch_ = 0;
  std::vector<float> base_;
  Buffer<float> prior_, tables_, running_, average_, kept_, averaged_tables_;
  std::vector<Workspace<float>> workspaces_;
  std::vector<Buffer<float>> scratch_, gradients_;
};

}  // namespace treesketch
