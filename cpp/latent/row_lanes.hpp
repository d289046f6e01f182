// The fast path for small tables: belief propagation with one row in each vector lane. No branch
// depends on which cells are missing, but every row is multiplied by whole tables.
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
// As draw_lanes, but each missing cell takes its mode.
template <Level>
void fill_lanes(const LaneBatch& batch, Code* cells, const CodesView& out);

// The queries are those of LatentEngine.
class RowLanes {
 public:
  static bool suits(const LatentShape& shape, const Codes& codes);
  // Siblings are filled independently, which is right only once their parent's state is settled:
  // there must be no hidden states, and `columns` must cover all missing cells.
  static bool suits_fill(const LatentShape& shape, const Codes& codes,
                         std::span<const int> columns);

  RowLanes(const LatentShape& shape, const double* tables) : shape_(shape), tables_(tables) {}

  void log_prob(const Codes& codes, double* out) const;
  void posteriors(const Codes& codes, std::span<const int> columns, double* out) const;
  Codes complete(const Codes& codes, std::uint64_t seed) const;
  Codes fill(const Codes& codes) const;

 private:
  template <class Visit>
  void for_each_batch(const Codes& codes, bool with_beliefs, Visit visit) const;
  // The rows as write(batch, cells, out) leaves them.
  template <class Write>
  Codes rewritten(const Codes& codes, Write write) const;

  const LatentShape& shape_;
  const double* tables_;
};

}  // namespace treesketch
