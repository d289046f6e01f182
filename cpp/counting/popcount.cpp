// Counting on bit strings: AND and popcount, or masked sums of weights.
#include <algorithm>

#include "common/parallel.hpp"
#include "counting/counts.hpp"
#include "counting/indicators.hpp"

namespace treesketch {
namespace {

constexpr Index kCachedWords = 1 << 16;
constexpr Index kLongestString = 256;
// A weighted count found as a difference is zero if it is below this share of the total.
constexpr double kRounding = 1e-14;

// The bit strings of one side of a crossing. The first is the constant. A group without missing
// cells leaves out its first feature, which is the constant less the others.
class Side {
 public:
  Side(const CountingJob& job, Index first, Index last) : job_(job), first_(first) {
    for (Index group = first; group < last; ++group) {
      const bool implied = std::ranges::none_of(
          job.groups[group], [&](int column) { return job.codes.has_missing(column); });
      const Index count = feature_count(job.codes.sizes(), job.groups[group]);
      const bool is_plane = implied && job.groups.length(group) == 1 && count == 2;
      parts_.push_back({count, implied, is_plane});
      features += count;
      counted += count - implied;
      built_ += is_plane ? 0 : count;
    }
  }

  const Word* const* build(Index first_word, Index words) {
    const auto build_group = TREESKETCH_KERNEL(build_indicators);
    const CodesView& codes = job_.codes.view();
    Word* next = storage_.reserve(built_ * words);
    build_group(codes, nullptr, 0, first_word, words, next);
    strings_.assign(1, next);
    next += words;
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      const auto group = job_.groups[first_ + i];
      if (parts_[i].is_plane) {
        strings_.push_back(codes.plane(group[0], 0) + first_word);
        continue;
      }
      build_group(codes, group.data(), std::ssize(group), first_word, words, next);
      for (Index feature = parts_[i].implied; feature < parts_[i].features; ++feature) {
        strings_.push_back(next + feature * words);
      }
      next += parts_[i].features * words;
    }
    return strings_.data();
  }

  // Adds to one run of `width` numbers per feature what `from` gives per counted string.
  void expand(const double* from, Index width, double* to) const {
    const double* constant = from;
    from += width;
    for (const auto& [count, implied, is_plane] : parts_) {
      for (Index j = 0; implied && j < width; ++j) to[j] += constant[j];
      for (Index feature = implied; feature < count; ++feature, from += width) {
        for (Index j = 0; j < width; ++j) to[feature * width + j] += from[j];
        for (Index j = 0; implied && j < width; ++j) to[j] -= from[j];
      }
      to += count * width;
    }
  }

  Index features = 0;
  Index counted = 1;

 private:
  struct Part {
    Index features;
    bool implied;
    bool is_plane;  // its one string is a binary column's own
  };
  const CountingJob& job_;
  Index first_;
  Index built_ = 1;
  std::vector<Part> parts_;
  std::vector<const Word*> strings_;
  Buffer<Word> storage_;
};

}  // namespace

double popcount_cost(const CountingJob& job) {
  const Side left(job, job.crossing.left, job.crossing.left_end);
  const Side right(job, job.crossing.right, job.crossing.right_end);
  constexpr double kCyclesPerTile[] = {16, 4, 1};
  const double per_pair = job.weights != nullptr ? 40 : 1;
  return (per_pair * left.counted * right.counted + 4.0 * (left.features + right.features)) *
         kCyclesPerTile[static_cast<int>(active_level())] / kTileRows;
}

void count_by_popcount(const CountingJob& job, Index first, Index last, double* table) {
  const Crossing& crossing = job.crossing;
  const bool symmetric = crossing.left == crossing.right && crossing.left_end == crossing.right_end;
  Side left(job, crossing.left, crossing.left_end);
  Side right(job, crossing.right, crossing.right_end);
  const Index step = std::clamp(round_up(kCachedWords / (left.counted + right.counted), kTileWords),
                                4 * kTileWords, kLongestString);
  const Index last_word = ceil_div(last, kTileRows) * kTileWords;

  std::vector<double> shared(left.counted * right.counted);
  std::vector<double> padded_weights;
  for (Index word = first / 64; word < last_word; word += step) {
    const Index words = lesser(step, last_word - word);
    const double* weights = job.weights != nullptr ? job.weights + 64 * word : nullptr;
    if (weights != nullptr && 64 * (word + words) > last) {
      padded_weights.assign(weights, job.weights + last);
      padded_weights.resize(64 * words);
      weights = padded_weights.data();
    }
    const Word* const* strings = left.build(word, words);
    TREESKETCH_KERNEL(count_shared_bits)(strings, left.counted,
                                         symmetric ? strings : right.build(word, words),
                                         right.counted, words, weights, symmetric, shared.data());
    poll_interrupt();
  }
  for (Index i = 0; symmetric && i < left.counted; ++i) {
    for (Index j = 0; j < i; ++j) shared[i * right.counted + j] = shared[j * right.counted + i];
  }

  std::vector<double> widened(left.counted * right.features);
  for (Index i = 0; i < left.counted; ++i) {
    right.expand(&shared[i * right.counted], 1, &widened[i * right.features]);
  }
  left.expand(widened.data(), right.features, table);
  if (job.weights == nullptr) return;
  std::replace_if(
      table, table + left.features * right.features,
      [&](double count) { return count < kRounding * shared[0]; }, 0.0);
}

}  // namespace treesketch
