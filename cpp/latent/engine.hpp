#pragma once

#include <mutex>
#include <optional>

#include "latent/lookups.hpp"
#include "latent/sampler.hpp"
#include "latent/scorer.hpp"
#include "latent/sweeps.hpp"

namespace treesketch {

// Exact queries on a latent tree. Each one goes to the fastest method that applies to its rows.
class LatentEngine {
 public:
  // `tables` are in column order, and each of their rows sums to 1.
  LatentEngine(LatentShape shape, std::span<const double> tables);

  const LatentShape& shape() const { return shape_; }

  // Missing cells are summed out.
  void log_prob(const Codes& codes, double* out) const;
  // For each row, the distributions of `columns` side by side, given the row's observed cells. An
  // impossible row gets zeros.
  void posteriors(const Codes& codes, std::span<const int> columns, double* out) const;
  // The rows with their missing cells drawn from the distribution given the others.
  Codes complete(const Codes& codes, std::uint64_t seed) const;

 private:
  // What only some queries need is built by the first of them.
  template <class T>
  class Lazy {
   public:
    const T& get(const LatentEngine& distribution) const {
      std::call_once(built_,
                     [&] { value_.emplace(distribution.shape_, distribution.tables_.data()); });
      return *value_;  // NOLINT(bugprone-unchecked-optional-access)
    }

   private:
    mutable std::once_flag built_;
    mutable std::optional<T> value_;
  };

  // Calls query(method) with the faster of the two kinds of belief propagation.
  template <class Query>
  auto propagate(const Codes& codes, Query query) const;

  LatentShape shape_;
  Buffer<double> tables_;
  bool suits_lookups_;
  Lazy<Lookups> lookups_;
  Lazy<Sampler> sampler_;
  Lazy<CircuitScorer> scorer_;
  Lazy<Sweeps> sweeps_;
};

}  // namespace treesketch
