#include "latent/lookups.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "common/parallel.hpp"

namespace treesketch {
namespace {

// Several patches' tables must stay in the first-level cache together.
constexpr int kPatchBits = 9;

int bits_of(int size) { return static_cast<int>(std::bit_width(size - 1U)); }

// Where the codes of a patch's columns lie in its index.
class Fields {
 public:
  int bits() const { return bits_; }
  const auto& all() const { return fields_; }

  int shift_of(int column, int size) {
    if (size == 1) return 0;
    for (const auto& [known, shift] : fields_) {
      if (known == column) return shift;
    }
    fields_.emplace_back(column, bits_);
    bits_ += bits_of(size);
    return fields_.back().second;
  }
  void add(const LatentNode& node) {
    shift_of(node.parent, node.parent_size);
    shift_of(node.column, node.size);
  }

 private:
  std::vector<std::pair<int, int>> fields_;
  int bits_ = 0;
};

}  // namespace

bool Lookups::suits(const LatentShape& shape) {
  return !shape.has_hidden_states && std::ranges::all_of(shape.nodes, [](const LatentNode& node) {
    return bits_of(node.parent_size) + bits_of(node.size) <= Patch::kMaxBits;
  });
}

Lookups::Lookups(const LatentShape& shape, const double* tables) {
  std::vector<Index> first_plane = {0};
  for (const int size : shape.sizes) first_plane.push_back(first_plane.back() + bits_of(size));
  for (std::span<const LatentNode> left = shape.nodes; !left.empty();) {
    Fields fields;
    std::size_t taken = 0;
    for (; taken < left.size(); ++taken) {
      fields.add(left[taken]);
      if (taken > 0 && fields.bits() > kPatchBits) break;
    }
    add_patch(shape, tables, left.first(taken), first_plane);
    left = left.subspan(taken);
  }
}

void Lookups::add_patch(const LatentShape& shape, const double* tables,
                        std::span<const LatentNode> nodes, std::span<const Index> first_plane) {
  Fields fields;
  for (const LatentNode& node : nodes) fields.add(node);
  Patch patch{.bits = fields.bits(), .table = std::ssize(log_tables_)};
  for (const auto& [column, shift] : fields.all()) {
    for (int bit = 0; bit < bits_of(shape.sizes[column]); ++bit) {
      patch.planes[shift + bit] = first_plane[column] + bit;
    }
  }
  patches_.push_back(patch);
  log_tables_.resize(patch.table + (Index{1} << patch.bits));

  std::vector<double> logs;
  for (const LatentNode& node : nodes) {
    logs.assign(tables + node.table, tables + node.table + node.height() * node.width());
    for (double& entry : logs) entry = std::log(entry);
    const int parent_shift = fields.shift_of(node.parent, node.parent_size);
    const int shift = fields.shift_of(node.column, node.size);
    const int parent_mask = (1 << bits_of(node.parent_size)) - 1;
    const int mask = (1 << bits_of(node.size)) - 1;
    for (int index = 0; index < 1 << patch.bits; ++index) {
      const int above = index >> parent_shift & parent_mask, value = index >> shift & mask;
      if (above < node.parent_size && value < node.size) {
        log_tables_[patch.table + index] += logs[above * node.size + value];
      }
    }
  }
}

void Lookups::log_prob(const Codes& codes, double* out) const {
  const double work = 2.0 * codes.rows() * patches_.size();
  parallel_for(ceil_div(codes.rows(), kLookupRows), work, [&](Index block, int) {
    const Index first = block * kLookupRows;
    const auto sum = TREESKETCH_KERNEL(sum_patches);
    sum(patches_.data(), std::ssize(patches_), log_tables_.data(), codes.view(), first,
        lesser(kLookupRows, codes.rows() - first), out);
  });
}

}  // namespace treesketch
