#include "limits.hpp"
#include "simd/vectors.hpp"

namespace treesketch::bench {
namespace {

using simd::Words;
constexpr int kWords = simd::kLanes<std::uint64_t>;
// Independent sums: enough to hide an instruction's latency, and few enough for the registers.
constexpr int kSums = 12;
constexpr Index kRounds = 1 << 20;

double read(const std::uint64_t* words, Index count, double& sink) {
  constexpr int kStreams = 4;  // keep more of memory's requests in flight than one does
  const Index length = count / kStreams;
  Words sum{};
  for (Index i = 0; i < length; i += kWords) {
    for (int stream = 0; stream < kStreams; ++stream)
      sum += simd::load(words + stream * length + i);
  }
  sink = static_cast<double>(simd::sum(sum));
  return 8.0 * count;
}

template <class T>
double multiply_and_add(T factor, double& sink) {
  simd::Vector<T> sums[kSums];
  for (int i = 0; i < kSums; ++i) sums[i] = simd::iota<T>() + T(i);
  for (Index round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = sum * factor + factor;
  }
  for (const auto& sum : sums) sink += simd::sum(sum);
  return 2.0 * kRounds * kSums * simd::kLanes<T>;
}

double intersect_and_count(const std::uint64_t* words, double& sink) {
  Words sums[kSums] = {};
  for (Index round = 0; round < kRounds; ++round) {
    const Words bits = simd::load(words + round % 64 * kWords);
#pragma GCC unroll 12
    for (int i = 0; i < kSums; ++i)
      sums[i] += simd::popcount(bits & simd::load(words + i * kWords));
  }
  for (const Words& sum : sums) sink += static_cast<double>(simd::sum(sum));
  return 64.0 * kRounds * kSums * kWords;
}

}  // namespace

template <>
double saturate<simd::kLevel>(Unit unit, const std::uint64_t* words, Index count, double& sink) {
  const double factor = 0.5 / static_cast<double>(1 + words[0] % 2);  // unknown to the compiler
  switch (unit) {
    case Unit::bytes:
      return read(words, count, sink);
    case Unit::double_operations:
      return multiply_and_add(factor, sink);
    case Unit::float_operations:
      return multiply_and_add(static_cast<float>(factor), sink);
    default:
      return intersect_and_count(words, sink);
  }
}

}  // namespace treesketch::bench
