#include "latent/lookups.hpp"
#include "simd/vectors.hpp"

namespace treesketch {
namespace {

constexpr int kLanes = simd::kLanes<Code>;
constexpr int kTogether = 4;  // patches summed before the total is written back

void read_indices(const Patch& patch, const CodesView codes, Index first, Index count,
                  Code* __restrict indices) {
  for (Index row = 0; row < count; row += 64) {
    simd::Vector<Code> index[64 / kLanes] = {};
    for (int bit = patch.bits - 1; bit >= 0; --bit) {
      const Word word = codes.code_planes[patch.planes[bit] * codes.stride + ((first + row) >> 6)];
      for (int part = 0; part < 64 / kLanes; ++part) {
        index[part] += index[part] - simd::lanes_from_bits<Code>(word >> (part * kLanes));
      }
    }
    for (int part = 0; part < 64 / kLanes; ++part) {
      simd::store(indices + row + part * kLanes, index[part]);
    }
  }
}

template <int Count>
void add_patches(const Patch* patches, const double* log_tables, const CodesView& codes,
                 Index first, Index count, double* __restrict totals) {
  alignas(64) Code indices[Count][kLookupRows];
  const double* tables[Count];
  for (int p = 0; p < Count; ++p) {
    read_indices(patches[p], codes, first, count, indices[p]);
    tables[p] = log_tables + patches[p].table;
  }
  for (Index row = 0; row < count; ++row) {
    double total = totals[row];
    for (int p = 0; p < Count; ++p) total += tables[p][indices[p][row]];
    totals[row] = total;
  }
}

}  // namespace

template <>
void sum_patches<simd::kLevel>(const Patch* patches, Index patch_count, const double* log_tables,
                               const CodesView& codes, Index first, Index count, double* out) {
  for (Index row = 0; row < count; ++row) out[first + row] = 0;
  Index p = 0;
  for (; p + kTogether <= patch_count; p += kTogether) {
    add_patches<kTogether>(patches + p, log_tables, codes, first, count, out + first);
  }
  for (; p < patch_count; ++p) {
    add_patches<1>(patches + p, log_tables, codes, first, count, out + first);
  }
}

}  // namespace treesketch
