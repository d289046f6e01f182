// Belief propagation row by row, for any sizes, states and missing cells. It multiplies only by the
// part of a table that the row's cells allow.
#pragma once

#include "latent/shape.hpp"
#include "table/codes.hpp"

namespace treesketch {

// Kernels read whole vectors, so this many numbers must follow the last table.
inline constexpr Index kOverread = 8;
// The most rows that are multiplied together.
inline constexpr int kTeam = 4;

// A few rows on their way through the tree.
struct SweepBatch {
  LatentNodes tree;
  const double* tables;
  const double* transposed;
  Index first;  // the number of the first row
  int count;
  Code* cells;  // cells[column * 64 + row]
  // A row's numbers for a column, one for each state that its cell allows, are at
  // beliefs[starts[column] * count + row * (starts[column + 1] - starts[column])].
  double* beliefs;
  const Index* starts;
  double* spare;  // 2 * kTeam * (widest + kOverread) numbers
};

// Makes each belief the likelihood of the cells below that node, up to a factor.
template <Level>
void sweep_up(const SweepBatch& batch, double* log_probs);
// After sweep_up: makes the beliefs of the `wanted` columns, which include their ancestors, the
// posterior distributions of their states.
template <Level>
void sweep_down(const SweepBatch& batch, const std::uint8_t* wanted, const double* log_probs);
// After sweep_up: draws the missing cells. `slots` holds tree.slots * 64 states.
template <Level>
void draw_down(const SweepBatch& batch, std::uint64_t seed, Index* slots);

class Sweeps {
 public:
  Sweeps(const LatentShape& shape, const double* tables);

  void log_prob(const Codes& codes, double* out) const;
  void posteriors(const Codes& codes, std::span<const int> columns, double* out) const;
  Codes complete(const Codes& codes, std::uint64_t seed) const;

 private:
  // Sweeps every batch up and calls visit(batch, log_probs, worker). If there is a `changed`, it
  // gets the cells as the visits leave them.
  template <class Visit>
  void for_each_batch(const Codes& codes, Codes* changed, Visit visit) const;

  const LatentShape& shape_;
  const double* tables_;
  Buffer<double> transposed_;
};

}  // namespace treesketch
