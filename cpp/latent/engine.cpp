#include "latent/engine.hpp"

#include <algorithm>
#include <stdexcept>

#include "latent/restriction.hpp"
#include "latent/row_lanes.hpp"

namespace treesketch {

LatentEngine::LatentEngine(LatentShape shape, std::span<const double> tables)
    : shape_(std::move(shape)), suits_lookups_(Lookups::suits(shape_)) {
  if (std::ssize(tables) != shape_.entries) {
    throw std::invalid_argument("the tables do not match the sizes and states");
  }
  tables_ = Buffer<double>(shape_.entries + kOverread);
  std::ranges::copy(tables, tables_.data());
}

void LatentEngine::check(const Codes& codes, std::span<const int> columns) const {
  shape_.check(codes.sizes());
  std::vector<bool> asked(columns.empty() ? 0 : codes.columns());
  for (const int column : columns) {
    if (asked.at(column)) throw std::invalid_argument("a column is asked for twice");
    asked[column] = true;
  }
}

void LatentEngine::log_prob(const Codes& codes, double* out) const {
  check(codes);
  if (suits_lookups_ && !codes.any_missing()) return lookups_.get(*this).log_prob(codes, out);
  if (nothing_is_known(codes)) return std::fill(out, out + codes.rows(), 0.0);
  if (RowLanes::suits(shape_, codes)) return RowLanes(shape_, tables_.data()).log_prob(codes, out);
  if (CircuitQueries::suits(shape_, codes)) return circuits_.get(*this).log_prob(codes, out);
  sweeps_.get(*this).log_prob(codes, out);
}

void LatentEngine::posteriors(const Codes& codes, std::span<const int> columns, double* out) const {
  check(codes, columns);
  if (RowLanes::suits(shape_, codes)) {
    return RowLanes(shape_, tables_.data()).posteriors(codes, columns, out);
  }
  if (CircuitQueries::suits_posteriors(shape_, codes, columns)) {
    return circuits_.get(*this).posteriors(codes, columns[0], out);
  }
  sweeps_.get(*this).posteriors(codes, columns, out);
}

void LatentEngine::leave_one_out(const Codes& codes, std::span<const int> columns,
                                 double* out) const {
  check(codes, columns);
  if (CircuitQueries::suits(shape_, codes) && circuits_.get(*this).suits_leave_one_out(columns)) {
    return circuits_.get(*this).leave_one_out(codes, out);
  }
  sweeps_.get(*this).leave_one_out(codes, columns, out);
}

Codes LatentEngine::complete(const Codes& codes, std::uint64_t seed) const {
  check(codes);
  if (Sampler::suits(codes)) return sampler_.get(*this).sample(codes.rows(), seed);
  if (RowLanes::suits(shape_, codes)) return RowLanes(shape_, tables_.data()).complete(codes, seed);
  if (CircuitQueries::suits(shape_, codes)) return circuits_.get(*this).complete(codes, seed);
  return sweeps_.get(*this).complete(codes, seed);
}

Codes LatentEngine::fill(const Codes& codes, std::span<const int> columns) const {
  check(codes, columns);
  if (RowLanes::suits_fill(shape_, codes, columns))
    return RowLanes(shape_, tables_.data()).fill(codes);
  return sweeps_.get(*this).fill(codes, columns);
}

std::pair<std::unique_ptr<LatentEngine>, double> LatentEngine::restricted(
    std::span<const double> weights) const {
  auto engine = std::make_unique<LatentEngine>(shape_, tables());
  const double log_normaliser = restrict_tables(shape_, weights, engine->tables_.data());
  return {std::move(engine), log_normaliser};
}

}  // namespace treesketch
