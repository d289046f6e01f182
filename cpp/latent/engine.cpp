#include "latent/engine.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "latent/lanes.hpp"

namespace treesketch {
namespace {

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

}  // namespace

LatentEngine::LatentEngine(LatentShape shape, std::span<const double> tables)
    : shape_(std::move(shape)), suits_lookups_(Lookups::suits(shape_)) {
  if (std::ssize(tables) != shape_.entries) {
    throw std::invalid_argument("the tables do not match the sizes and states");
  }
  tables_ = Buffer<double>(shape_.entries + kOverread);
  std::ranges::copy(tables, tables_.data());
}

template <class Query>
auto LatentEngine::propagate(const Codes& codes, Query query) const {
  if (Lanes::suits(shape_, codes.rows())) return query(Lanes(shape_, tables_.data()));
  return query(sweeps_.get(*this));
}

void LatentEngine::log_prob(const Codes& codes, double* out) const {
  shape_.check(codes.sizes());
  if (suits_lookups_ && !codes.any_missing()) return lookups_.get(*this).log_prob(codes, out);
  if (wholly_missing(codes)) return std::fill(out, out + codes.rows(), 0.0);
  if (!Lanes::suits(shape_, codes.rows()) && CircuitScorer::suits(shape_, codes)) {
    return scorer_.get(*this).log_prob(codes, out);
  }
  propagate(codes, [&](const auto& method) { method.log_prob(codes, out); });
}

void LatentEngine::posteriors(const Codes& codes, std::span<const int> columns, double* out) const {
  shape_.check(codes.sizes());
  std::vector<bool> asked(codes.columns());
  for (const int column : columns) {
    if (asked.at(column)) throw std::invalid_argument("a column is asked for twice");
    asked[column] = true;
  }
  propagate(codes, [&](const auto& method) { method.posteriors(codes, columns, out); });
}

Codes LatentEngine::complete(const Codes& codes, std::uint64_t seed) const {
  shape_.check(codes.sizes());
  if (wholly_missing(codes)) return sampler_.get(*this).sample(codes.rows(), seed);
  return propagate(codes, [&](const auto& method) { return method.complete(codes, seed); });
}

}  // namespace treesketch
