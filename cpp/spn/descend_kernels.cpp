#include "simd/lanes.hpp"
#include "spn/program.hpp"

namespace treesketch::spn {
namespace {

using simd::Doubles;

constexpr int kLanes = simd::kLanes<double>;
constexpr int kVectors = kBatchRows / kLanes;
// Flows are dropped below these: in a query only to stay clear of subnormal numbers, and in EM,
// where weights are about 1, because most rows hardly touch most of a network.
constexpr double kNegligibleInQueries = 1e-290;
constexpr double kNegligibleInEm = 1e-10;

// One number for each row of a batch.
using Column = simd::Pack<Doubles, kVectors>;

TREESKETCH_INLINE Column column_at(const double* array, Index position) {
  return Column::at(array + position * kBatchRows);
}

TREESKETCH_INLINE Column only(const Column& column, Word rows) {
  return Column::of(
      [&](int v) { return simd::add_where(rows >> v * kLanes, Doubles{}, column[v]); });
}

TREESKETCH_INLINE Word rows_above(const Column& column, double limit) {
  Word rows = 0;
#pragma GCC unroll 32
  for (int v = 0; v < kVectors; ++v) rows |= simd::bits_above(column[v], limit) << v * kLanes;
  return rows;
}

TREESKETCH_INLINE double total(const Column& column, Word rows = ~Word{0}) {
  Doubles totals[2] = {};
#pragma GCC unroll 32
  for (int v = 0; v < kVectors; ++v) {
    totals[v % 2] = simd::add_where(rows >> v * kLanes, totals[v % 2], column[v]);
  }
  return simd::fold(totals[0] + totals[1]);
}

void add_gaussian_moments(const Program& program, const Step& step, const Batch& batch,
                          const Column& flow, double* statistics, double& mass) {
  const int dimension = step.links.size();
  const int* columns = program.links + step.links.begin;
  const double* mean = program.parameters + step.first_parameter;
  double* first_moments = statistics + step.first_parameter;
  double* second_moments = first_moments + dimension;
  Word complete = ~Word{0};
  for (int i = 0; i < dimension; ++i) complete &= ~batch.missing_reals[columns[i]];
  mass += total(flow, complete);
  for (int i = 0; i < dimension; ++i) {
    const Column weighted = flow * (column_at(batch.reals, columns[i]) - mean[i]);
    first_moments[i] += total(weighted, complete);
    for (int j = 0; j <= i; ++j) {
      const Column products = weighted * (column_at(batch.reals, columns[j]) - mean[j]);
      const double moment = total(products, complete);
      second_moments[i * dimension + j] += moment;
      if (j < i) second_moments[j * dimension + i] += moment;
    }
  }
}

void add_category_counts(const Program& program, const Step& step, const Batch& batch,
                         const Column& flow, Word reached, double* statistics, double& mass) {
  const auto add_terms = [&](Range range) {
    for (int t = range.begin; t < range.end; ++t) {
      const Term& term = program.terms[t];
      if (const Word rows = batch.masks[term.mask] & reached) {
        statistics[term.parameter] += total(flow, rows);
      }
    }
  };
  if (batch.any_missing) {
    add_terms(step.likeliest);
  } else {
    mass += total(flow, reached);
  }
  add_terms(step.corrections);
  for (int f = step.factors.begin + step.likeliest.size(); f < step.factors.end; ++f) {
    const Factor factor = program.factors[f];
    for (Word rows = reached; rows != 0; rows &= rows - 1) {
      const int row = __builtin_ctzll(rows);
      const Code code = batch.codes[Index{factor.column} * kBatchRows + row];
      if (code < factor.size) {
        statistics[factor.first_parameter + code] +=
            batch.flows[Index{step.slot} * kBatchRows + row];
      }
    }
  }
}

// Spreads the root's flow down the network, and drops flows below `negligible`. It shows each
// step's flow to visit_step(step number, flow), and each sum's to visit_link(parameter, flow).
template <class VisitStep, class VisitLink>
TREESKETCH_INLINE void descend(const Program& program, const Batch& batch, double negligible,
                               VisitStep visit_step, VisitLink visit_link) {
  const int root = program.step_count - 1;
  __builtin_memset(batch.reached, 0, root * sizeof(Word));
  batch.reached[root] = rows_above(column_at(batch.flows, program.steps[root].slot), negligible);
  const auto pass = [&](int link, const Column& flow, Word rows) {
    Word& reached = batch.reached[program.links[link]];
    const int slot = program.link_slots[link];
    if (reached == 0) {
      flow.store(batch.flows + Index{slot} * kBatchRows);
    } else {
      (flow + column_at(batch.flows, slot)).store(batch.flows + Index{slot} * kBatchRows);
    }
    reached |= rows;
  };
  for (int s = root; s >= 0; --s) {
    if (batch.reached[s] == 0) continue;
    const Step& step = program.steps[s];
    const Column flow = column_at(batch.flows, step.slot);
    if (step.kind != Step::Kind::sum) visit_step(s, flow);
    if (step.kind == Step::Kind::gaussian) continue;
    for (int link = step.links.begin; link < step.links.end; ++link) {
      if (step.kind == Step::Kind::product) {
        pass(link, flow, batch.reached[s]);
        continue;
      }
      const Column part = flow * column_at(batch.shares, link);
      if (const Word rows = rows_above(part, negligible)) {
        visit_link(step.first_parameter + link - step.links.begin, part);
        pass(link, only(part, rows), rows);
      }
    }
  }
}

}  // namespace

template <>
[[gnu::flatten]] void add_statistics<simd::kLevel>(const Program& program, const Batch& batch,
                                                   double* statistics, double* masses) {
  const auto visit_step = [&](int s, const Column& flow) {
    const Step& step = program.steps[s];
    if (step.kind == Step::Kind::gaussian) {
      add_gaussian_moments(program, step, batch, flow, statistics, masses[s]);
    } else if (step.factors.size() > 0) {
      add_category_counts(program, step, batch, flow, batch.reached[s], statistics, masses[s]);
    }
  };
  descend(program, batch, kNegligibleInEm, visit_step,
          [&](int parameter, const Column& flow) { statistics[parameter] += total(flow); });
}

template <>
[[gnu::flatten]] void add_leaf_distributions<simd::kLevel>(const Program& program,
                                                           const Batch& batch,
                                                           double* distributions) {
  const auto visit_step = [&](int s, const Column& flow) {
    for (int f = program.steps[s].factors.begin; f < program.steps[s].factors.end; ++f) {
      const Factor factor = program.factors[f];
      if ((batch.reached[s] & ~batch.masks[factor.column]) == 0) continue;
      for (int category = 0; category < factor.size; ++category) {
        const int distribution = program.first_category[factor.column] + category;
        const double probability = program.parameters[factor.first_parameter + category];
        (column_at(distributions, distribution) + flow * probability)
            .store(distributions + Index{distribution} * kBatchRows);
      }
    }
  };
  descend(program, batch, kNegligibleInQueries, visit_step, [](int, const Column&) {});
}

}  // namespace treesketch::spn
