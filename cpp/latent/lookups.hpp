// The fast path for scoring complete rows without hidden states. Neighbouring edges are gathered
// into patches of a few bit planes, and one look-up gives a whole patch's log-probability.
#pragma once

#include "latent/shape.hpp"
#include "table/codes.hpp"

namespace treesketch {

struct Patch {
  static constexpr int kMaxBits = 16;

  int bits = 0;
  Index planes[kMaxBits] = {};  // which code plane gives each bit of the index
  Index table = 0;
};

class Lookups {
 public:
  static bool suits(const LatentShape& shape);
  Lookups(const LatentShape& shape, const double* tables);

  void log_prob(const Codes& codes, double* out) const;

 private:
  void add_patch(const LatentShape& shape, const double* tables, std::span<const LatentNode> nodes,
                 std::span<const Index> first_plane);

  std::vector<Patch> patches_;
  std::vector<double> log_tables_;
};

inline constexpr Index kLookupRows = 2048;

// Writes out[first, first + count), for at most kLookupRows rows from a multiple of 64.
template <Level>
void sum_patches(const Patch* patches, Index patch_count, const double* log_tables,
                 const CodesView& codes, Index first, Index count, double* out);

}  // namespace treesketch
