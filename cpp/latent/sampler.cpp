#include "latent/sampler.hpp"

#include <algorithm>
#include <bit>

#include "common/parallel.hpp"

namespace treesketch {
namespace {

constexpr Index kBitRows = 8 * kTileRows;

class AliasBuilder {
 public:
  void build(const double* distribution, Index width, AliasCell* cells) {
    mass_.resize(width);
    light_.clear();
    heavy_.clear();
    for (std::uint32_t i = 0; i < width; ++i) {
      mass_[i] = distribution[i] * width;
      cells[i] = {0, i};
      (mass_[i] < 1 ? light_ : heavy_).push_back(i);
    }
    while (!light_.empty() && !heavy_.empty()) {
      const std::uint32_t taker = light_.back(), giver = heavy_.back();
      light_.pop_back();
      cells[taker] = {static_cast<std::uint32_t>(mass_[taker] * 0x1p32), giver};
      mass_[giver] -= 1 - mass_[taker];
      if (mass_[giver] < 1) {
        heavy_.pop_back();
        light_.push_back(giver);
      }
    }
  }

 private:
  std::vector<double> mass_;
  std::vector<std::uint32_t> light_, heavy_;
};

}  // namespace

bool nothing_is_known(const Codes& codes) {
  const Index words = codes.rows() / 64;
  const int rest = static_cast<int>(codes.rows() % 64);
  for (int column = 0; column < codes.columns(); ++column) {
    if (codes.sizes()[column] == 1) continue;  // Such a cell, as at a hidden node, says nothing.
    const Word* plane = codes.view().missing(column);
    if (!std::all_of(plane, plane + words, [](Word word) { return word == ~Word{0}; }) ||
        (rest != 0 && std::countr_one(plane[words]) < rest)) {
      return false;
    }
  }
  return true;
}

Sampler::Sampler(const LatentShape& shape, const double* tables) : shape_(shape), tables_(tables) {
  if (!shape.has_hidden_states && std::ranges::count(shape.sizes, 2) == shape.tree.size()) return;
  aliases_.resize(shape.entries);
  AliasBuilder builder;
  for (const LatentNode& node : shape.nodes) {
    for (Index row = 0; row < node.height(); ++row) {
      const Index start = node.table + row * node.width();
      builder.build(tables + start, node.width(), &aliases_[start]);
    }
  }
}

Codes Sampler::sample(Index rows, std::uint64_t seed) const {
  Codes drawn(shape_.sizes, rows);
  const double cells = 1.0 * rows * drawn.columns();
  if (aliases_.empty()) {
    parallel_for(ceil_div(rows, kBitRows), 0.3 * cells, [&](Index block, int) {
      const Index first = block * kBitRows;
      const auto draw = TREESKETCH_KERNEL(draw_bits);
      draw(shape_.view(), tables_, seed, drawn.view(), first, lesser(kBitRows, rows - first));
    });
  } else {
    std::vector<Buffer<std::uint32_t>> slots(thread_count());
    parallel_for(ceil_div(rows, kTileRows), 4 * cells, [&](Index tile, int worker) {
      const Index first = tile * kTileRows;
      const auto draw = TREESKETCH_KERNEL(draw_states);
      draw(shape_.view(), aliases_.data(), seed, drawn.view(), first,
           lesser(kTileRows, rows - first), slots[worker].reserve(shape_.slots * kTileRows));
    });
  }
  return drawn;
}

}  // namespace treesketch
