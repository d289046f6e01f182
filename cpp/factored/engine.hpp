#pragma once

#include <memory>

#include "factored/propagation.hpp"

namespace treesketch {

// Exact queries on a latent tree with factored tables. It answers what LatentEngine answers.
class FactoredEngine {
 public:
  // All factors are positive. The rows of a transition are relative, and are normalised here.
  FactoredEngine(FactoredShape shape, FlatFactors<const float> factors);

  const FactoredShape& shape() const { return model_->shape; }

  // Missing cells are summed out.
  void log_prob(const Codes& codes, double* out) const;
  // For each row, the distributions of `columns` side by side, given the row's observed cells or,
  // with `leaves_one_out`, given those in other columns. An impossible row gets zeros.
  void distributions(const Codes& codes, std::span<const int> columns, bool leaves_one_out,
                     double* out) const;
  // The rows with their missing cells drawn.
  Codes complete(const Codes& codes, std::uint64_t seed) const;
  // The rows with the missing cells of `columns` at their modes, each given those before it.
  Codes fill(const Codes& codes, std::span<const int> columns) const;

  // The model times one weight for each value of each node, normalised, and the log of that sum.
  std::pair<FactoredEngine, double> restricted(std::span<const double> weights) const;

 private:
  // What restrictions of one model share.
  struct Model {
    FactoredShape shape;
    std::vector<int> order;
    Buffer<double> numbers;
    int slots = 1;
  };
  class Workspace;

  FactoredEngine() = default;
  // The rows that go through the tree together, within a bound on the memory.
  int batch_rows(const Codes& codes, bool keep, bool leaves_one_out) const;
  // Sweeps every batch up and calls visit(batch, its first row, workspace). If there is a
  // `changed`, it gets the cells as the visits leave them.
  template <class Visit>
  void for_each_batch(const Codes& codes, int rows_each, bool keep, Codes* changed,
                      Visit visit) const;
  Codes complete_identical(const Codes& codes, std::uint64_t seed) const;

  std::shared_ptr<const Model> model_;
  std::vector<QueryNode> nodes_;
  Buffer<double> links_;
  double log_total_ = 0;
};

}  // namespace treesketch
