#include "latent/law.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "common/parallel.hpp"
#include "latent/lanes.hpp"

namespace treesketch {
namespace {

// With rows across the lanes, a sweep multiplies by whole tables. That pays while they are small.
constexpr Index kLaneEntriesPerNode = 512;
constexpr Index kLaneRowsFrom = 16;

bool wholly_missing(const Codes& codes) {
  for (int column = 0; column < codes.columns(); ++column) {
    const Word* plane = codes.view().missing(column);
    const Index whole = codes.rows() / 64;
    const int rest = static_cast<int>(codes.rows() % 64);
    if (!std::all_of(plane, plane + whole, [](Word word) { return word == ~Word{0}; }))
      return false;
    if (rest != 0 && std::countr_one(plane[whole]) < rest) return false;
  }
  return true;
}

void log_prob_across_lanes(const LatentShape& shape, const double* tables, const Codes& codes,
                           double* out) {
  std::vector<Buffer<double>> scratch(thread_count());
  const double work = 0.25 * shape.entries * codes.rows();
  parallel_for(ceil_div(codes.rows(), 64), work, [&](Index word, int worker) {
    double* slots = scratch[worker].reserve((shape.slots + 1) * shape.widest * 64);
    TREESKETCH_KERNEL(score_word)(shape.view(), tables, codes.view(), word, slots, out);
  });
}

}  // namespace

LatentLaw::LatentLaw(LatentShape shape, std::span<const double> tables)
    : shape_(std::move(shape)), suits_lookups_(Lookups::suits(shape_)) {
  if (std::ssize(tables) != shape_.entries) {
    throw std::invalid_argument("the tables do not match the sizes and states");
  }
  tables_ = Buffer<double>(shape_.entries + kOverread);
  std::ranges::copy(tables, tables_.data());
}

void LatentLaw::check(const Codes& codes) const {
  if (codes.sizes() != shape_.sizes) throw std::invalid_argument("the rows do not fit the model");
}

void LatentLaw::log_prob(const Codes& codes, double* out) const {
  check(codes);
  if (suits_lookups_ && !codes.any_missing()) {
    lookups_.get(*this).log_prob(codes, out);
  } else if (codes.rows() >= kLaneRowsFrom &&
             shape_.entries <= kLaneEntriesPerNode * codes.columns()) {
    log_prob_across_lanes(shape_, tables_.data(), codes, out);
  } else {
    sweeps_.get(*this).log_prob(codes, out);
  }
}

void LatentLaw::posteriors(const Codes& codes, std::span<const int> columns, double* out) const {
  check(codes);
  sweeps_.get(*this).posteriors(codes, columns, out);
}

Codes LatentLaw::complete(const Codes& codes, std::uint64_t seed) const {
  check(codes);
  return wholly_missing(codes) ? sampler_.get(*this).sample(codes.rows(), seed)
                               : sweeps_.get(*this).complete(codes, seed);
}

}  // namespace treesketch
