// Belief propagation with one row in each vector lane. No branch depends on which cells are
// missing, but every row is multiplied by whole tables, so this is for small ones.
#pragma once

#include "latent/shape.hpp"
#include "table/codes.hpp"

namespace treesketch {

// The 64 rows of one word of the planes.
struct LaneBatch {
  LatentNodes tree;
  const double* tables;
  CodesView codes;
  Index word;
  double* slots;    // 64 * (tree.slots + 1) * tree.widest numbers
  double* beliefs;  // 64 for each state of each node; scoring does without
};

template <Level>
void score_lanes(const LaneBatch& batch, double* out);
// A row of `out` has `width` numbers. Column k's distribution goes to places[k], unless that is
// negative.
template <Level>
void infer_lanes(const LaneBatch& batch, const Index* places, Index width, double* out);
// `cells` is scratch space for 64 codes of each column.
template <Level>
void draw_lanes(const LaneBatch& batch, std::uint64_t seed, Code* cells, const CodesView& out);

class Lanes {
 public:
  static bool suits(const LatentShape& shape, Index rows);
  Lanes(const LatentShape& shape, const double* tables) : shape_(shape), tables_(tables) {}

  void log_prob(const Codes& codes, double* out) const;
  void posteriors(const Codes& codes, std::span<const int> columns, double* out) const;
  Codes complete(const Codes& codes, std::uint64_t seed) const;

 private:
  template <class Visit>
  void for_each_batch(const Codes& codes, bool with_beliefs, Visit visit) const;

  const LatentShape& shape_;
  const double* tables_;
};

}  // namespace treesketch
