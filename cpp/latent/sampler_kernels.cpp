#include "common/random.hpp"
#include "latent/sampler.hpp"
#include "table/planes.hpp"

namespace treesketch {
namespace {

using simd::Words;

constexpr int kLanes = simd::kLanes<Word>;

Word fixed_point(double probability) {
  return probability >= 1 ? ~Word{0} : static_cast<Word>(probability * 0x1p64);
}

// Every row compares a uniform number with its threshold, from the top bit down. Each bit settles
// half of the open rows, so about a dozen random words serve them all.
TREESKETCH_INLINE Words draw_word(Words parent, Word if_zero, Word if_one, std::uint64_t key,
                                  Words counter) {
  Words ones{}, open = ~Words{};
  for (int bit = 63; bit >= 0; --bit) {
    const Words threshold = (parent & -(if_one >> bit & 1)) | (~parent & -(if_zero >> bit & 1));
    const Words uniform = random_bits(key, counter + bit);
    ones |= open & threshold & ~uniform;
    open &= ~(threshold ^ uniform);
    if (bit <= 52 && bit % 4 == 0 && simd::top_bits(simd::Bytes(open != 0)) == 0) break;
  }
  return ones;
}

}  // namespace

template <>
void draw_bits<simd::kLevel>(LatentNodes tree, const double* tables, std::uint64_t seed,
                             const CodesView& out, Index first, Index count) {
  const Index last_word = (first + count - 1) / 64;
  for (int i = 0; i < tree.count; ++i) {
    const LatentNode& node = tree.nodes[i];
    const double* table = tables + node.table;
    const Word if_zero = fixed_point(table[1]);
    const Word if_one = node.parent < 0 ? 0 : fixed_point(table[3]);
    const std::uint64_t key = random_bits<Word>(seed, node.column);
    Word* plane = out.plane(node.column, 0);
    for (Index word = first / 64; word <= last_word; word += kLanes) {
      const Words parent = node.parent < 0 ? Words{} : simd::load(out.plane(node.parent, 0) + word);
      const Words counter = (simd::iota<Word>() + word) * 64;
      simd::store(plane + word, draw_word(parent, if_zero, if_one, key, counter));
    }
    for (Index word = last_word; word < round_up(last_word + 1, kLanes); ++word) {
      plane[word] &= simd::live_rows(out, word);
    }
  }
}

template <>
void draw_states<simd::kLevel>(LatentNodes tree, const AliasCell* aliases, std::uint64_t seed,
                               const CodesView& out, Index first, Index count,
                               std::uint32_t* slots) {
  alignas(64) std::uint32_t picks[kTileRows], coins[kTileRows], offsets[kTileRows];
  alignas(64) AliasCell cells[kTileRows];
  alignas(64) Code values[kTileRows];
  const Index padded = round_up(count, 64);
  for (Index row = 0; row < padded; ++row) slots[row] = 0;  // the state of the root's parent
  for (int i = 0; i < tree.count; ++i) {
    const LatentNode node = tree.nodes[i];
    const auto width = static_cast<std::uint32_t>(node.width());
    const std::uint64_t key = random_bits<Word>(seed, node.column);
    const std::uint32_t* above = slots + node.parent_slot() * kTileRows;
    std::uint32_t* states = slots + node.slot * kTileRows;
    // Separate loops, so that all but the look-up vectorise.
    for (Index row = 0; row < padded; ++row) {
      const Word bits = random_bits<Word>(key, first + row);
      picks[row] = static_cast<std::uint32_t>((bits >> 32) * width >> 32);
      coins[row] = static_cast<std::uint32_t>(bits);
      offsets[row] = above[row] * width + picks[row];
    }
    for (Index row = 0; row < padded; ++row) cells[row] = aliases[node.table + offsets[row]];
    const double per_value = 1.0 / node.states;
    for (Index row = 0; row < padded; ++row) {
      const std::uint32_t pick = picks[row], alias = cells[row].alias;
      const std::uint32_t state = coins[row] < cells[row].keep ? pick : alias;
      states[row] = state;
      values[row] = static_cast<Code>((static_cast<int>(state) + 0.5) * per_value);
    }
    pack_codes<simd::kLevel>(out, node.column, first, count, values);
  }
}

}  // namespace treesketch
