#include "sketch/projected.hpp"

#include <algorithm>
#include <stdexcept>

#include "common/parallel.hpp"
#include "counting/indicators.hpp"
#include "sketch/block.hpp"

namespace treesketch {
namespace {

constexpr Index kBlockRows = kJoinedRows;
constexpr Index kJoinedValues = 64;

// One side's projected features, as sums of table rows looked up by the groups' values. Small
// groups are joined, so that one look-up serves several.
class ProjectedSide {
 public:
  ProjectedSide(const Codes& codes, const Groups& groups, Index first, Index last,
                const Matrix& map)
      : codes_(codes), width_(map.cols()) {
    if (feature_count(codes.sizes(), groups, first, last) != map.rows()) {
      throw std::invalid_argument("a map does not fit its features");
    }
    std::vector<int> columns;
    std::vector<double> all;
    Matrix joint = Matrix::Zero(1, width_);
    const auto close = [&] {
      joined_.append(columns);
      offsets_.push_back(static_cast<std::uint32_t>(all.size()));
      append_padded(joint, all);
      columns.clear();
      joint = Matrix::Zero(1, width_);
    };
    for (Index group = first, feature = 0; group < last; ++group) {
      const Index values = feature_count(codes.sizes(), groups[group]);
      if (!columns.empty() && joint.rows() * values > kJoinedValues) close();
      Matrix wider(joint.rows() * values, width_);
      for (Index i = 0; i < wider.rows(); ++i)
        wider.row(i) = joint.row(i / values) + map.row(feature + i % values);
      joint = std::move(wider);
      columns.insert(columns.end(), groups[group].begin(), groups[group].end());
      feature += values;
    }
    close();
    table_ = aligned(all);
    picks_ = Buffer<std::uint32_t>(joined_.size() * kBlockRows);
    features_ = Buffer<double>(padded(width_) * kBlockRows);
  }

  Features read(Index first, Index count) {
    const auto stride = static_cast<std::uint32_t>(padded(width_));
    for (Index g = 0; g < joined_.size(); ++g) {
      std::uint32_t* picks = &picks_[g * kBlockRows];
      TREESKETCH_KERNEL(append_joint_values)(codes_.view(), joined_[g].data(), joined_.length(g),
                                             first, count, 0, picks);
      const std::uint32_t offset = offsets_[g];
      for (Index row = 0; row < round_up(count, 64); ++row)
        picks[row] = offset + picks[row] * stride;
    }
    const Features features{features_.data(), width_, stride};
    TREESKETCH_KERNEL(sum_picked_rows)(table_.data(), picks_.data(), joined_.size(), kBlockRows,
                                       features, count);
    return features;
  }

 private:
  const Codes& codes_;
  Index width_;
  Groups joined_;
  std::vector<std::uint32_t> offsets_;
  Buffer<double> table_, features_;
  Buffer<std::uint32_t> picks_;
};

}  // namespace

Tensors sketch_projected(const Codes& codes, const double* weights, const Tree& tree,
                         const Groups& groups, std::span<const TableAxes> sides,
                         const EdgeMaps& below, const EdgeMaps& above) {
  if (codes.any_missing() || std::ssize(sides) != tree.size()) {
    throw std::invalid_argument("the rows must be complete, and every edge needs features");
  }
  std::vector<int> ranks(tree.size(), 1);
  for (const int edge : std::span(tree.order).subspan(1)) {
    ranks[edge] = static_cast<int>(below.at(edge).cols());
    if (above.at(edge).cols() != ranks[edge]) throw std::invalid_argument("an edge's maps differ");
  }
  Tensors nodes(tree, codes.sizes(), ranks, ranks);
  parallel_for(tree.size(), 1.0 * codes.rows() * nodes.values.values.size(), [&](Index node, int) {
    std::vector<ProjectedSide> bonds;
    for (const int edge : nodes.edges[node]) {
      const TableAxes& side = sides[edge];
      if (edge == node) {
        bonds.emplace_back(codes, groups, side.right, side.right_end, above[edge]);
      } else {
        bonds.emplace_back(codes, groups, side.left, side.left_end, below[edge]);
      }
    }
    const auto shape = nodes.shape(node);
    Buffer<double> total(padded_length(shape));
    Block block(codes, weights, kBlockRows);
    std::vector<Features> arriving(bonds.size());
    for (Index row = 0; row < codes.rows(); row += kBlockRows) {
      const Index count = lesser(kBlockRows, codes.rows() - row);
      for (std::size_t i = 0; i < bonds.size(); ++i) arriving[i] = bonds[i].read(row, count);
      block.move_to(row, row + count);
      block.group_by(node);
      block.accumulate(arriving, nodes.sizes[node], total.data());
      poll_interrupt();
    }
    strip_padding(total.data(), bonds.empty() ? 1 : shape.back(), nodes.values[node]);
  });
  return nodes;
}

}  // namespace treesketch
