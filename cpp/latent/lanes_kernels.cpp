#include "latent/lanes.hpp"
#include "table/planes.hpp"

namespace treesketch {
namespace {

using simd::Doubles;
using simd::Words;

constexpr int kLanes = simd::kLanes<double>;
constexpr int kVectors = 4;  // of rows, worked on at once
constexpr int kRows = kVectors * kLanes;
constexpr double kLn2 = 0.693147180559945309417;

using Strip = Doubles[kVectors];

// The rows whose cell is `value` or missing.
TREESKETCH_INLINE Word rows_allowing(const CodesView& codes, int column, int value, Index word) {
  Word rows = ~Word{0};
  for (int bit = 0; bit < codes.bits(column); ++bit) {
    rows &= codes.plane(column, bit)[word] ^ (static_cast<Word>(value >> bit & 1) - 1);
  }
  return codes.has_missing[column] ? rows | codes.missing(column)[word] : rows;
}

// Zeroes the states that contradict the node's own cell.
TREESKETCH_INLINE void observe(const LatentNode& node, const CodesView& codes, Index row,
                               const Strip* below, Strip* allowed) {
  for (int value = 0, state = 0; value < node.size; ++value) {
    const Word rows = rows_allowing(codes, node.column, value, row >> 6) >> (row & 63);
    for (int hidden = 0; hidden < node.states; ++hidden, ++state) {
      for (int v = 0; v < kVectors; ++v) {
        const Doubles likelihood = node.is_leaf ? simd::splat(1.0) : below[state][v];
        allowed[state][v] =
            Doubles(Words(likelihood) & simd::lanes_from_bits<Word>(rows >> (v * kLanes)));
      }
    }
  }
}

// Multiplies the node's message into `above`, and moves the product's scale into `exponents`.
TREESKETCH_INLINE void send(const LatentNode& node, const double* table, const Strip* allowed,
                            Strip* above, Words* exponents) {
  const Index height = node.height(), width = node.width();
  Strip largest = {};
  for (Index i = 0; i < height; ++i) {
    Strip message = {};
    for (Index j = 0; j < width; ++j) {
      for (int v = 0; v < kVectors; ++v) message[v] += table[i * width + j] * allowed[j][v];
    }
    for (int v = 0; v < kVectors; ++v) {
      above[i][v] = node.is_last_child ? message[v] : message[v] * above[i][v];
      largest[v] = simd::max(largest[v], above[i][v]);
    }
  }
  Strip scale;
  for (int v = 0; v < kVectors; ++v) {
    const Words biased = Words(largest[v]) >> 52;
    exponents[v] += biased - 1023;
    scale[v] = Doubles((2046 - biased) << 52);
  }
  for (Index i = 0; i < height; ++i) {
    for (int v = 0; v < kVectors; ++v) above[i][v] *= scale[v];
  }
}

}  // namespace

template <>
void score_word<simd::kLevel>(LatentNodes tree, const double* tables, const CodesView& view,
                              Index word, double* scratch, double* out) {
  const CodesView codes = view;
  auto* allowed = reinterpret_cast<Strip*>(scratch);
  Strip* slots = allowed + tree.widest;
  for (Index row = word * 64; row < lesser(word * 64 + 64, codes.rows); row += kRows) {
    Words exponents[kVectors] = {};
    for (int i = tree.count - 1; i >= 0; --i) {
      const LatentNode node = tree.nodes[i];
      observe(node, codes, row, slots + node.slot * tree.widest, allowed);
      send(node, tables + node.table, allowed, slots + node.parent_slot() * tree.widest, exponents);
    }
    for (int r = 0; r < lesser(kRows, codes.rows - row); ++r) {
      const auto exponent = static_cast<Index>(exponents[r / kLanes][r % kLanes]);
      out[row + r] = __builtin_log(slots[0][r / kLanes][r % kLanes]) + kLn2 * exponent;
    }
  }
}

}  // namespace treesketch
