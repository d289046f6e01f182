// The fast path for unconditional samples: drawn from the root down, at a constant cost a cell.
#pragma once

#include "latent/shape.hpp"
#include "table/codes.hpp"

namespace treesketch {

// One cell of Walker's alias table: keep the cell with probability keep / 2^32, else take `alias`.
struct AliasCell {
  std::uint32_t keep;
  std::uint32_t alias;
};

bool nothing_is_known(const Codes& codes);

class Sampler {
 public:
  static bool suits(const Codes& codes) { return nothing_is_known(codes); }
  Sampler(const LatentShape& shape, const double* tables);

  Codes sample(Index rows, std::uint64_t seed) const;

 private:
  const LatentShape& shape_;
  const double* tables_;
  std::vector<AliasCell> aliases_;  // laid out as the tables are; empty where draw_bits applies
};

// Both fill the rows [first, first + count) of `out`, where `first` is a multiple of kTileRows.
// For binary columns without hidden states, a whole word of rows at a time.
template <Level>
void draw_bits(LatentNodes tree, const double* tables, std::uint64_t seed, const CodesView& out,
               Index first, Index count);
// For at most kTileRows rows. `slots` holds tree.slots * kTileRows states.
template <Level>
void draw_states(LatentNodes tree, const AliasCell* aliases, std::uint64_t seed,
                 const CodesView& out, Index first, Index count, std::uint32_t* slots);

}  // namespace treesketch
