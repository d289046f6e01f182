#include "simd/lanes.hpp"
#include "simd/look_up.hpp"
#include "simd/products.hpp"
#include "spn/program.hpp"

namespace treesketch::spn {
namespace {

using simd::Doubles;

constexpr int kLanes = simd::kLanes<double>;
constexpr int kVectors = kBatchRows / kLanes;
// EM drops flows below this, where a row weighs about 1. Most rows hardly touch most of a network.
constexpr double kNegligibleFlow = 1e-10;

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

// The flow divided by the probability that a leaf gives each row's cell.
TREESKETCH_INLINE Column without_leaf(const Column& flow, const double* distribution, int size,
                                      const Code* codes) {
  Column divided;
  simd::with_length(size + 1, [&]<int Length>() {
    const simd::LookUp<Length, simd::BoundedTable> by_code({distribution, size, 1});
    divided = Column::of([&](int v) { return flow[v] / by_code[codes + v * kLanes]; });
  });
  return divided;
}

// Passes the flows of some steps to their children, and with `Prune` drops negligible ones. It
// shows each step's flow to visit_step(step number, flow), and each sum's to visit_link(parameter,
// flow).
template <bool Prune, class VisitStep, class VisitLink>
TREESKETCH_INLINE void descend(const Program& program, const Batch& batch, Range steps,
                               VisitStep visit_step, VisitLink visit_link) {
  const auto pass = [&](int link, const Column& flow, Word rows) {
    Word& reached = batch.reached[program.links[link]];
    double* out = batch.flows + Index{program.link_slots[link]} * kBatchRows;
    if (__builtin_expect(reached == 0, 1)) {
      flow.store(out);
    } else {
      (flow + Column::at(out)).store(out);
    }
    reached |= rows;
  };
  for (int s = steps.end - 1; s >= steps.begin; --s) {
    const Word reached = batch.reached[s];
    if (reached == 0) continue;
    const Step& step = program.steps[s];
    const Range links = step.links;
    const Column flow = column_at(batch.flows, step.slot);
    if (step.kind != Step::Kind::sum) {
      visit_step(s, flow);
      if (step.kind == Step::Kind::gaussian) continue;
      for (int link = links.begin; link < links.end; ++link) pass(link, flow, reached);
      continue;
    }
    const double* shares = batch.shares + Index{step.first_share} * kBatchRows;
    for (int link = links.begin; link < links.end; ++link, shares += kBatchRows) {
      const Column part = flow * Column::at(shares);
      if constexpr (!Prune) {
        pass(link, part, reached);
      } else if (const Word rows = rows_above(part, kNegligibleFlow)) {
        visit_link(step.first_parameter + link - links.begin, part);
        pass(link, only(part, rows), rows);
      }
    }
  }
}

// The program and batch are copies, which no store can alias, so their pointers stay in registers.
template <Mixed Which>
[[gnu::flatten]] void mix_leaves(const Program program, const Batch batch, Range steps,
                                 double* distributions) {
  const auto add = [&](const Factor& factor, int first, const Column& weight) {
    double* out = distributions + Index{program.first_category[factor.column] + first} * kBatchRows;
    const double* probabilities = program.parameters + factor.first_parameter;
    for (int category = first; category < factor.size; ++category, out += kBatchRows) {
      (Column::at(out) + weight * probabilities[category]).store(out);
    }
  };
  const auto visit_step = [&](int s, const Column& flow) {
    const Range factors = program.steps[s].factors;
    const Word reached = batch.reached[s];
    for (int f = factors.begin; f < factors.end && Which != Mixed::none; ++f) {
      const Factor factor = program.factors[f];
      if (Which == Mixed::left_out) {
        add(factor, 0,
            without_leaf(flow, program.parameters + factor.first_parameter, factor.size,
                         batch.codes + Index{factor.column} * kBatchRows));
      } else if ((reached & ~batch.masks[factor.column]) != 0) {
        add(factor, program.first_is_implied[factor.column], flow);
      }
    }
  };
  descend<false>(program, batch, steps, visit_step, [](int, const Column&) {});
}

}  // namespace

template <>
[[gnu::flatten]] void add_statistics<simd::kLevel>(const Program& program, const Batch& batch,
                                                   Range steps, double* statistics,
                                                   double* masses) {
  const auto visit_step = [&](int s, const Column& flow) {
    const Step& step = program.steps[s];
    if (step.kind == Step::Kind::gaussian) {
      add_gaussian_moments(program, step, batch, flow, statistics, masses[s]);
    } else if (step.factors.size() > 0) {
      add_category_counts(program, step, batch, flow, batch.reached[s], statistics, masses[s]);
    }
  };
  descend<true>(program, batch, steps, visit_step,
                [&](int parameter, const Column& flow) { statistics[parameter] += total(flow); });
}

template <>
void add_leaf_distributions<simd::kLevel>(const Program& program, const Batch& batch, Range steps,
                                          Mixed mixed, double* distributions) {
  const simd::FlushDenormals flushing;
  if (mixed == Mixed::none) mix_leaves<Mixed::none>(program, batch, steps, distributions);
  if (mixed == Mixed::holes) mix_leaves<Mixed::holes>(program, batch, steps, distributions);
  if (mixed == Mixed::left_out) mix_leaves<Mixed::left_out>(program, batch, steps, distributions);
}

}  // namespace treesketch::spn
