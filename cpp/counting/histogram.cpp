// Counting a row at a time, for weights and for many categories. Small groups are bundled, so that
// one update of a joint histogram serves every pair of their members.
#include <algorithm>

#include "common/parallel.hpp"
#include "counting/counts.hpp"
#include "counting/indicators.hpp"

namespace treesketch {
namespace {

using Value = std::uint32_t;

// Larger bundles mean fewer updates, but two of them no longer fit the first-level cache.
constexpr Index kBundleValues = 36;
constexpr Index kHeldValues = 1 << 21;
constexpr Index kLongestRun = Index{1} << 30;  // within the range of an integer counter
constexpr Index kPiece = 1024;
// Copies of a small histogram keep successive rows from waiting for one cell.
constexpr Index kCopiedCells = 256;

struct Member {
  Index group;
  Index offset;  // of its features in the table
  Index features;
  Index values;  // one more if some rows have no feature
};

// Groups that are read as one, by their joint value.
struct Bundle {
  void read(const CountingJob& job, Index first, Index count, Value* out) const {
    for (Index row = 0; row < count; row += kPiece) {
      for (const Member& member : members) {
        const auto group = job.groups[member.group];
        const auto radix = static_cast<Value>(&member == members.data() ? 0 : member.values);
        TREESKETCH_KERNEL(append_joint_values)(job.codes.view(), group.data(), std::ssize(group),
                                               first + row, lesser(kPiece, count - row), radix,
                                               out + row);
      }
    }
  }

  // Adds `width` numbers for each of the bundle's values to those of the features it turns on.
  template <class Count>
  void fold(const Count* from, Index width, double* to) const {
    if (members.size() == 1) {
      to += members[0].offset * width;
      for (Index i = 0; i < members[0].features * width; ++i) to[i] += from[i];
      return;
    }
    for (const auto& [value, feature] : features_on) {
      for (Index j = 0; j < width; ++j) to[feature * width + j] += from[value * width + j];
    }
  }

  void list_features_on() {
    for (Index value = 0; members.size() > 1 && value < values; ++value) {
      Index rest = value;
      for (auto member = members.rbegin(); member != members.rend(); rest /= member++->values) {
        const Index feature = rest % member->values;
        if (feature < member->features) features_on.emplace_back(value, member->offset + feature);
      }
    }
  }

  std::vector<Member> members;
  Index values = 1;
  std::vector<std::pair<Index, Index>> features_on;  // (value, feature)
};

std::vector<Bundle> bundle(const CountingJob& job, Index first, Index last) {
  std::vector<Bundle> bundles;
  Index offset = 0;
  for (Index group = first; group < last; ++group) {
    const Index features = feature_count(job.codes.sizes(), job.groups[group]);
    const Index values = features + job.has_missing(group);
    if (bundles.empty() || bundles.back().values * values > kBundleValues) bundles.emplace_back();
    bundles.back().members.push_back({group, offset, features, values});
    bundles.back().values *= values;
    offset += features;
  }
  return bundles;
}

// Count is double for weighted rows, and a narrower integer otherwise.
template <class Count>
class Histograms {
 public:
  explicit Histograms(const CountingJob& job)
      : job_(job),
        left_(bundle(job, job.axes.left, job.axes.left_end)),
        right_(bundle(job, job.axes.right, job.axes.right_end)),
        width_(feature_count(job.codes.sizes(), job.groups, job.axes.right, job.axes.right_end)) {
    for (auto* side : {&left_, &right_}) std::ranges::for_each(*side, &Bundle::list_features_on);
  }

  void count(Index first, Index last, double* table) {
    if (left_.size() == 1 && right_.size() == 1) {
      count_one_pair(first, last, table);
    } else {
      count_all_pairs(first, last, table);
    }
  }

 private:
  // Each value is used once, so it is read a piece at a time.
  void count_one_pair(Index first, Index last, double* table) {
    const Bundle &a = left_[0], &b = right_[0];
    alignas(64) Value left_values[kPiece], right_values[kPiece];
    for (Index run = first; run < last; run += kLongestRun) {
      clear(a, b);
      for (Index row = run; row < lesser(run + kLongestRun, last); row += kPiece) {
        const Index count = lesser(kPiece, last - row);
        a.read(job_, row, count, left_values);
        b.read(job_, row, count, right_values);
        add(left_values, right_values, b, row, count);
        if ((row - first) % (256 * kPiece) == 0) poll_interrupt();
      }
      fold_right(a, b, begin_folding(a, table));
      finish_folding(a, table);
    }
  }

  void count_all_pairs(Index first, Index last, double* table) {
    // Long runs repay the folding of a large histogram; short ones stay in the cache.
    const Index wanted = lesser(32 * left_[0].values * right_[0].values, last - first);
    const Index run =
        round_up(std::clamp(wanted, Index{1}, greater(1, kHeldValues / (std::ssize(right_) + 1))),
                 4 * kPiece);
    const Buffer<Value> values((std::ssize(right_) + 1) * run);
    Value* const left_values = &values[std::ssize(right_) * run];
    for (Index row = first; row < last; row += run) {
      const Index count = lesser(run, last - row);
      for (Index j = 0; j < std::ssize(right_); ++j)
        right_[j].read(job_, row, count, &values[j * run]);
      for (Index i = 0; i < std::ssize(left_); ++i) {
        const Bundle& a = left_[i];
        a.read(job_, row, count, left_values);
        double* by_value = begin_folding(a, table);
        for (Index j = job_.is_symmetric() ? i : 0; j < std::ssize(right_); ++j) {
          clear(a, right_[j]);
          add(left_values, &values[j * run], right_[j], row, count);
          fold_right(a, right_[j], by_value);
          poll_interrupt();
        }
        finish_folding(a, table);
      }
    }
    if (job_.is_symmetric()) copy_upper_triangle(table, width_);
  }

  void clear(const Bundle& a, const Bundle& b) {
    size_ = a.values * b.values;
    copy_stride_ = size_ <= kCopiedCells ? size_ : 0;
    cells_.assign(size_ + (kHistogramCopies - 1) * copy_stride_, 0);
  }

  void add(const Value* left, const Value* right, const Bundle& b, Index row, Index count) {
    const HistogramRows rows{left, right, static_cast<Value>(b.values),
                             static_cast<Value>(copy_stride_), count};
    if constexpr (std::is_same_v<Count, double>) {
      TREESKETCH_KERNEL(add_weights)(rows, job_.weights + row, cells_.data());
    } else {
      TREESKETCH_KERNEL(add_ones)(rows, cells_.data());
    }
  }

  // Room for a row of the table for each value of `a`. A lone group's are the table's own.
  double* begin_folding(const Bundle& a, double* table) {
    if (a.members.size() == 1) return table + a.members[0].offset * width_;
    by_value_.assign(a.values * width_, 0.0);
    return by_value_.data();
  }

  void fold_right(const Bundle& a, const Bundle& b, double* by_value) {
    for (Index copy = size_; copy < std::ssize(cells_); copy += size_) {
      for (Index i = 0; i < size_; ++i) cells_[i] += cells_[copy + i];
    }
    const Index values = a.members.size() == 1 ? a.members[0].features : a.values;
    for (Index i = 0; i < values; ++i) b.fold(&cells_[i * b.values], 1, by_value + i * width_);
  }

  void finish_folding(const Bundle& a, double* table) const {
    if (a.members.size() > 1) a.fold(by_value_.data(), width_, table);
  }

  const CountingJob& job_;
  std::vector<Bundle> left_, right_;
  Index width_;
  Index size_ = 0, copy_stride_ = 0;
  std::vector<Count> cells_;
  std::vector<double> by_value_;
};

}  // namespace

double histogram_cost(const CountingJob& job) {
  const auto left = bundle(job, job.axes.left, job.axes.left_end).size();
  const auto right = bundle(job, job.axes.right, job.axes.right_end).size();
  return (job.weights != nullptr ? 2.0 : 1.4) * job.share_of_pairs() * left * right +
         0.3 * (left + right);
}

void count_by_histogram(const CountingJob& job, Index first, Index last, double* table) {
  if (job.weights != nullptr) {
    Histograms<double>(job).count(first, last, table);
  } else {
    Histograms<std::uint32_t>(job).count(first, last, table);
  }
}

}  // namespace treesketch
