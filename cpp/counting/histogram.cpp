// Counting a row at a time, for weights and for many categories. Small groups are bundled, so that
// one update of a joint histogram serves every pair of their members.
#include <algorithm>

#include "common/parallel.hpp"
#include "counting/counts.hpp"
#include "counting/indicators.hpp"

namespace treesketch {
namespace {

using Value = std::uint32_t;

constexpr Index kBundleValues = 36;
constexpr Index kHeldValues = 1 << 21;
constexpr Index kPiece = 2048;
// Copies of a small histogram keep successive rows from waiting for one cell.
constexpr Index kCopies = 4;
constexpr Index kCopiedCells = 256;

struct Member {
  Index group;
  Index offset;  // of its features in the table
  Index features;
  Index values;  // one more if some rows have no feature
};

struct Bundle {
  std::vector<Member> members;
  Index values = 1;

  // (value, feature) for each feature that each of the bundle's values turns on.
  std::vector<std::pair<Index, Index>> lit;

  void find_lit() {
    for (Index value = 0; value < values; ++value) {
      Index rest = value;
      for (auto member = members.rbegin(); member != members.rend(); rest /= member++->values) {
        const Index feature = rest % member->values;
        if (feature < member->features) lit.emplace_back(value, member->offset + feature);
      }
    }
  }
};

std::vector<Bundle> bundle(const CountingJob& job, Index first, Index last) {
  std::vector<Bundle> bundles;
  Index offset = 0;
  for (Index group = first; group < last; ++group) {
    const Index features = feature_count(job.codes.sizes(), job.groups[group]);
    const Index values = features + std::ranges::any_of(job.groups[group], [&](int column) {
                           return job.codes.has_missing(column);
                         });
    if (bundles.empty() || bundles.back().values * values > kBundleValues) bundles.emplace_back();
    bundles.back().members.push_back({group, offset, features, values});
    bundles.back().values *= values;
    offset += features;
  }
  return bundles;
}

void read_values(const CountingJob& job, const Bundle& bundle, Index first, Index count,
                 Value* out) {
  const auto read = [&](const Member& member, Index row, Value* to) {
    const auto group = job.groups[member.group];
    TREESKETCH_KERNEL(joint_values)(job.codes.view(), group.data(), std::ssize(group), first + row,
                                    lesser(kPiece, count - row), to);
  };
  for (Index row = 0; row < count; row += kPiece) {
    read(bundle.members[0], row, out + row);
    for (const Member& member : std::span(bundle.members).subspan(1)) {
      Value piece[kPiece];
      read(member, row, piece);
      const auto values = static_cast<Value>(member.values);
      for (Index i = 0; i < lesser(kPiece, count - row); ++i) {
        out[row + i] = out[row + i] * values + piece[i];
      }
    }
  }
}

template <class Weight>
void tally(const Value* left, const Value* right, Value width, Index count, Weight weight,
           Index copy_stride, double* cells) {
  Index row = 0;
  for (; row + kCopies <= count; row += kCopies) {
    for (Index i = 0; i < kCopies; ++i) {
      cells[i * copy_stride + left[row + i] * width + right[row + i]] += weight(row + i);
    }
  }
  for (; row < count; ++row) cells[left[row] * width + right[row]] += weight(row);
}

}  // namespace

double histogram_cost(const CountingJob& job) {
  const auto left = bundle(job, job.crossing.left, job.crossing.left_end).size();
  const auto right = bundle(job, job.crossing.right, job.crossing.right_end).size();
  return 2.5 * left * right + 0.5 * (left + right);
}

void count_by_histogram(const CountingJob& job, Index first, Index last, double* table) {
  const Crossing& crossing = job.crossing;
  auto left = bundle(job, crossing.left, crossing.left_end);
  auto right = bundle(job, crossing.right, crossing.right_end);
  for (auto* side : {&left, &right}) std::ranges::for_each(*side, &Bundle::find_lit);
  const Index width =
      feature_count(job.codes.sizes(), job.groups, crossing.right, crossing.right_end);
  // Long runs repay the folding of a large histogram; short ones stay in the cache.
  const Index wanted = 32 * left[0].values * right[0].values;
  const Index step = round_up(std::clamp(lesser(wanted, last - first), Index{1},
                                         greater(1, kHeldValues / (std::ssize(right) + 1))),
                              2 * kPiece);

  Buffer<Value> values((std::ssize(right) + 1) * step);
  Value* const left_values = &values[std::ssize(right) * step];
  std::vector<double> cells, half_folded;
  for (Index row = first; row < last; row += step) {
    const Index count = lesser(step, last - row);
    for (Index j = 0; j < std::ssize(right); ++j) {
      read_values(job, right[j], row, count, &values[j * step]);
    }
    for (const Bundle& a : left) {
      read_values(job, a, row, count, left_values);
      half_folded.assign(a.values * width, 0.0);
      for (Index j = 0; j < std::ssize(right); ++j) {
        const Bundle& b = right[j];
        const Index size = a.values * b.values;
        const Index copy_stride = size <= kCopiedCells ? size : 0;
        cells.assign(size + (kCopies - 1) * copy_stride, 0.0);
        const auto add = [&](auto weight) {
          tally(left_values, &values[j * step], b.values, count, weight, copy_stride, cells.data());
        };
        if (job.weights != nullptr) {
          add([weights = job.weights + row](Index i) { return weights[i]; });
        } else {
          add([](Index) { return 1.0; });
        }
        for (Index i = size; i < std::ssize(cells); ++i) cells[i % size] += cells[i];
        for (Index i = 0; i < a.values; ++i) {
          for (const auto& [value, feature] : b.lit)
            half_folded[i * width + feature] += cells[i * b.values + value];
        }
      }
      for (const auto& [value, feature] : a.lit) {
        for (Index j = 0; j < width; ++j)
          table[feature * width + j] += half_folded[value * width + j];
      }
      poll_interrupt();
    }
  }
}

}  // namespace treesketch
