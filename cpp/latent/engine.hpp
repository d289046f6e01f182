#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "latent/circuit_queries.hpp"
#include "latent/lookups.hpp"
#include "latent/sampler.hpp"
#include "latent/sweeps.hpp"

namespace treesketch {

// Exact queries on a latent tree with dense tables.
//
// Sweeps answers every query on any rows. Each fast path has a function `suits` that says when it
// applies, and it is then used instead:
//   Lookups         log_prob of complete rows, without hidden states
//   RowLanes        most queries on many rows, with small tables
//   CircuitQueries  many rows with many hidden states: log_prob, draws, and binary columns
//   Sampler         draws with no cell known
class LatentEngine {
 public:
  // `tables` are in column order, and each of their rows sums to 1.
  LatentEngine(LatentShape shape, std::span<const double> tables);

  const LatentShape& shape() const { return shape_; }
  std::span<const double> tables() const {
    return {tables_.data(), static_cast<std::size_t>(shape_.entries)};
  }

  // Missing cells are summed out.
  void log_prob(const Codes& codes, double* out) const;
  // For each row, the distributions of `columns` side by side, given the row's observed cells. An
  // impossible row gets zeros.
  void posteriors(const Codes& codes, std::span<const int> columns, double* out) const;
  // As posteriors, but each column is given only the row's other cells.
  void leave_one_out(const Codes& codes, std::span<const int> columns, double* out) const;
  // The rows with their missing cells drawn from the distribution given the others.
  Codes complete(const Codes& codes, std::uint64_t seed) const;
  // The rows with each missing cell of `columns`, from the root down, at its mode given the known
  // cells and the fills before it.
  Codes fill(const Codes& codes, std::span<const int> columns) const;
  // The engine and the logarithm that restrict_tables gives.
  std::pair<std::unique_ptr<LatentEngine>, double> restricted(
      std::span<const double> weights) const;

 private:
  // What only some queries need is built by the first of them.
  template <class T>
  class Lazy {
   public:
    const T& get(const LatentEngine& engine) const {
      std::call_once(built_, [&] { value_.emplace(engine.shape_, engine.tables_.data()); });
      return *value_;  // NOLINT(bugprone-unchecked-optional-access)
    }

   private:
    mutable std::once_flag built_;
    mutable std::optional<T> value_;
  };

  // Throws unless the rows fit, and the columns are distinct ones of theirs.
  void check(const Codes& codes, std::span<const int> columns = {}) const;

  LatentShape shape_;
  Buffer<double> tables_;
  bool suits_lookups_;
  Lazy<Lookups> lookups_;
  Lazy<Sampler> sampler_;
  Lazy<CircuitQueries> circuits_;
  Lazy<Sweeps> sweeps_;
};

}  // namespace treesketch
