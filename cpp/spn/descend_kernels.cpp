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
  return simd::sum(totals[0] + totals[1]);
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
            batch.flows[Index{step.flow_slot} * kBatchRows + row];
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
// calls visit_step(step) for each product and Gaussian, and visit_link(parameter, flow) for what is
// kept.
template <bool Prune, class VisitStep, class VisitLink>
TREESKETCH_INLINE void descend(const Program& program, const Batch& batch, Range steps,
                               VisitStep visit_step, VisitLink visit_link) {
  const auto pass = [&](int link, const Column& flow, Word rows) {
    Word& reached = batch.reached[program.links[link]];
    double* out = batch.flows + Index{program.link_flow_slots[link]} * kBatchRows;
    if (reached == 0) {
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
    if (step.kind != Step::Kind::sum) {
      visit_step(s);
      if (step.kind == Step::Kind::gaussian) continue;
      for (int link = links.begin; link < links.end; ++link) {
        if (program.link_flow_slots[link] == step.flow_slot) {
          batch.reached[program.links[link]] = reached;
        } else {
          pass(link, column_at(batch.flows, step.flow_slot), reached);
        }
      }
      continue;
    }
    const Column flow = column_at(batch.flows, step.flow_slot);
    const double* shares = batch.flows + Index{step.first_share} * kBatchRows;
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

// Adds up a column's leaves in registers, since stores are what limits this pass.
TREESKETCH_INLINE void mix_by_flows(const Program& program, const Batch& batch, const LeafRun& run,
                                    double* out) {
  for (Index category = program.first_is_implied[run.column]; category < run.size; ++category) {
    Column total = column_at(out, category);
    for (int i = run.sources.begin; i < run.sources.end; ++i) {
      const Source source = program.sources[i];
      const double probability = program.parameters[source.first_parameter + category];
      total = total + column_at(batch.flows, source.flow_slot) * probability;
    }
    total.store(out + category * kBatchRows);
  }
}

TREESKETCH_INLINE void mix_left_out(const Program& program, const Batch& batch, const LeafRun& run,
                                    double* out) {
  const Code* codes = batch.codes + Index{run.column} * kBatchRows;
  for (int i = run.sources.begin; i < run.sources.end; ++i) {
    const Source source = program.sources[i];
    const double* probabilities = program.parameters + source.first_parameter;
    const Column weight =
        without_leaf(column_at(batch.flows, source.flow_slot), probabilities, run.size, codes);
    for (Index category = 0; category < run.size; ++category) {
      (column_at(out, category) + weight * probabilities[category])
          .store(out + category * kBatchRows);
    }
  }
}

}  // namespace

template <>
[[gnu::flatten]] void add_statistics<simd::kLevel>(const Program& program, const Batch& batch,
                                                   Range steps, double* statistics,
                                                   double* masses) {
  const auto visit_step = [&](int s) {
    const Step& step = program.steps[s];
    const Column flow = column_at(batch.flows, step.flow_slot);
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
[[gnu::flatten]] void add_leaf_distributions<simd::kLevel>(Program program, Batch batch,
                                                           Segment segment, Mixed mixed,
                                                           double* distributions) {
  const simd::FlushDenormals flushing;
  descend<false>(program, batch, segment.steps, [](int) {}, [](int, const Column&) {});
  const Word live = ~Word{0} >> (kBatchRows - batch.rows);
  for (int r = segment.leaf_runs.begin; r < segment.leaf_runs.end && mixed != Mixed::none; ++r) {
    const LeafRun run = program.leaf_runs[r];
    double* out = distributions + Index{program.first_category[run.column]} * kBatchRows;
    if (mixed == Mixed::left_out) {
      mix_left_out(program, batch, run, out);
    } else if (batch.masks[run.column] != live) {
      mix_by_flows(program, batch, run, out);
    }
  }
}

}  // namespace treesketch::spn
