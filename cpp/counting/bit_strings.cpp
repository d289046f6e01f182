// Counting with one bit string for each feature, which has a bit for each row.
#include <algorithm>
#include <array>

#include "common/parallel.hpp"
#include "counting/counts.hpp"
#include "counting/indicators.hpp"
#include "counting/shared_bits.hpp"

namespace treesketch {
namespace {

constexpr Index kCachedWords = 1 << 16;
constexpr Index kLongestString = 256;
// A weighted count found as a difference is zero if it is below this share of the total.
constexpr double kRounding = 1e-14;

// The bit strings of one axis of a table. The first is the constant. A group without missing
// cells leaves out its first feature, which is the constant less the others.
class Side {
 public:
  Side(const CountingJob& job, Index first, Index last) : job_(job), first_(first) {
    for (Index group = first; group < last; ++group) {
      const bool implied = !job.has_missing(group);
      const Index count = feature_count(job.codes.sizes(), job.groups[group]);
      const bool is_plane = implied && job.groups.length(group) == 1 && count == 2;
      parts_.push_back({count, implied, is_plane});
      features += count;
      counted += count - implied;
      set_per_row += 1 - implied / static_cast<double>(count);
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

  // From one number for each counted string to one for each feature.
  void widen(const double* from, double* to) const {
    const double constant = *from++;
    for (const auto& [count, implied, is_plane] : parts_) {
      double others = 0;
      for (Index feature = implied; feature < count; ++feature) others += to[feature] = *from++;
      if (implied) to[0] = constant - others;
      to += count;
    }
  }

  // Adds to `width` numbers for each feature those of the counted strings, which row(i) gives.
  template <class Row>
  void expand(Row row, Index width, double* to) const {
    const double* constant = row(0);
    Index string = 1;
    for (const auto& [count, implied, is_plane] : parts_) {
      for (Index j = 0; implied && j < width; ++j) to[j] += constant[j];
      for (Index feature = implied; feature < count; ++feature) {
        const double* from = row(string++);
        for (Index j = 0; j < width; ++j) to[feature * width + j] += from[j];
        for (Index j = 0; implied && j < width; ++j) to[j] -= from[j];
      }
      to += count * width;
    }
  }

  Index features = 0;
  Index counted = 1;
  double set_per_row = 1;  // how many of a row's bits are set, if values are equally likely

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

// The kernels of shared_bits.hpp.
enum class Method { pairwise, sorted_rows, listed_rows };

struct Plan {
  Method method;
  double cost;  // in rough cycles a row
};

Plan cheapest(const CountingJob& job, const Side& left, const Side& right) {
  const int level = static_cast<int>(active_level());
  const double vectors = std::array{4, 2, 1}[level];  // in 512 bits
  const double popcount = std::array{16, 4, 1}[level];
  const double pairs = job.share_of_pairs() * left.counted * right.counted / kTileRows;
  Plan pairwise{Method::pairwise, pairs * popcount}, other{};
  if (job.weights != nullptr) {
    pairwise.cost = 32 * pairs * vectors;
    // Each of the 256 patterns costs as much as a few rows.
    const double visits = 1 + 1500.0 / greater(job.codes.rows(), 1);
    const double sums = job.share_of_pairs() * visits * right.counted / 8 * vectors;
    other = {Method::sorted_rows, ceil_div(left.counted, 8) * (sums + 6) + 20};
  } else {
    const double panels = ceil_div(right.counted, kPanelStrings);
    const double listing = std::array{0.25, 0.15, 0.04}[level] * left.counted;
    other = {Method::listed_rows, listing + panels * (2.4 * left.set_per_row + 16) * vectors};
  }
  Plan plan = other.cost < pairwise.cost ? other : pairwise;
  plan.cost += 4 * vectors * (left.features + right.features) / kTileRows;  // building the strings
  return plan;
}

// The counts of every pair of strings over rows [first, last).
std::vector<double> count_strings(const CountingJob& job, Side& left, Side& right, Index first,
                                  Index last) {
  const Method method = cheapest(job, left, right).method;
  const bool lists = method == Method::listed_rows;
  const Index cached = round_up(kCachedWords / (left.counted + right.counted), kTileWords);
  const Index step = lists ? kListedWords
                     : method == Method::sorted_rows
                         ? kSortedWords
                         : std::clamp(cached, 4 * kTileWords, kLongestString);
  const Index last_word = ceil_div(last, kTileRows) * kTileWords;
  const Index width = lists ? round_up(right.counted, kPanelStrings) / 64 : 0;
  const Buffer<Word> rows((64 * kListedWords + 1) * width);
  const Buffer<Word> counters(left.counted * kCounterBits * width);
  const ListedRows listed{width, rows.data(), counters.data()};

  std::vector<double> shared(left.counted * right.counted);
  std::vector<double> padded_weights;
  Buffer<std::uint8_t> row_bytes;
  for (Index word = first / 64, undrained = 0; word < last_word; word += step) {
    const Index words = lesser(step, last_word - word);
    const double* weights = job.weights != nullptr ? job.weights + 64 * word : nullptr;
    if (weights != nullptr && 64 * (word + words) > last) {
      padded_weights.assign(weights, job.weights + last);
      padded_weights.resize(64 * words);
      weights = padded_weights.data();
    }
    const bool symmetric = job.is_symmetric();
    const Word* const* strings = left.build(word, words);
    const StringPairs pairs{
        strings,       left.counted, symmetric ? strings : right.build(word, words),
        right.counted, words,        symmetric};
    if (lists) {
      TREESKETCH_KERNEL(add_listed_rows)(pairs, listed);
      undrained += 64 * words;
      if (word + step >= last_word || undrained + 64 * step >= Index{1} << kCounterBits) {
        TREESKETCH_KERNEL(drain_counters)(pairs, listed, shared.data());
        undrained = 0;
      }
    } else if (method == Method::sorted_rows) {
      TREESKETCH_KERNEL(weigh_sorted_rows)(
          pairs, weights, row_bytes.reserve(64 * words * ceil_div(right.counted, 8)),
          shared.data());
    } else {
      TREESKETCH_KERNEL(count_shared_bits)(pairs, weights, shared.data());
    }
    poll_interrupt();
  }
  if (job.is_symmetric()) copy_upper_triangle(shared.data(), left.counted);
  return shared;
}

}  // namespace

double bit_string_cost(const CountingJob& job) {
  const Side left(job, job.axes.left, job.axes.left_end);
  const Side right(job, job.axes.right, job.axes.right_end);
  return cheapest(job, left, right).cost;
}

void count_by_bit_strings(const CountingJob& job, Index first, Index last, double* table) {
  Side left(job, job.axes.left, job.axes.left_end);
  Side right(job, job.axes.right, job.axes.right_end);
  const std::vector<double> shared = count_strings(job, left, right, first, last);

  // The constant's row is kept throughout, and the others take turns.
  std::vector<double> widened(2 * right.features);
  const auto widened_row = [&](Index i) {
    double* row = &widened[i == 0 ? 0 : right.features];
    right.widen(&shared[i * right.counted], row);
    return row;
  };
  left.expand(widened_row, right.features, table);
  if (job.weights == nullptr) return;
  std::replace_if(
      table, table + left.features * right.features,
      [&](double count) { return count < kRounding * shared[0]; }, 0.0);
}

}  // namespace treesketch
