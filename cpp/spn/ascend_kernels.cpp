#include "simd/elementary.hpp"
#include "simd/lanes.hpp"
#include "simd/look_up.hpp"
#include "spn/program.hpp"

namespace treesketch::spn {
namespace {

using simd::add_where;
using simd::Doubles;
using simd::log_of;

constexpr int kLanes = simd::kLanes<double>;
constexpr int kManyVectors = 8;

// Evaluates steps on as many rows as `Vectors` registers hold, from the row `first`.
template <int Vectors, bool KeepShares>
struct Ascent {
  using Values = Doubles[Vectors];

  const Program program;
  const Batch batch;
  const int first;

  // On a local copy, which no store can alias, so its pointers stay in registers.
  [[gnu::flatten]] void run(Range steps) const { Ascent(*this).run_steps(steps); }

  TREESKETCH_INLINE void run_steps(Range steps) const {
    for (int s = steps.begin; s < steps.end; ++s) {
      const Step& step = program.steps[s];
      if (step.kind == Step::Kind::sum) {
        step.scale == Scale::log ? log_sum(step) : linear_sum(step);
      } else {
        step.scale == Scale::log ? product<true>(step) : product<false>(step);
      }
    }
  }

  template <class Body>
  TREESKETCH_INLINE static void each(Body body) {
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) body(v);
  }
  TREESKETCH_INLINE double* at(double* array, Index position, int v) const {
    return array + position * kBatchRows + first + v * kLanes;
  }
  TREESKETCH_INLINE Doubles child(int link, int v) const {
    return simd::load(at(batch.values, program.link_slots[link], v));
  }

  template <bool Log>
  TREESKETCH_INLINE void apply(Range terms, Values& totals) const {
    for (int t = terms.begin; t < terms.end; ++t) {
      const Word mask = batch.masks[program.terms[t].mask] >> first;
      const Doubles factor = simd::splat(program.terms[t].factor);
      each([&](int v) {
        const Word rows = mask >> v * kLanes;
        totals[v] = Log ? add_where(rows, totals[v], factor)
                        : simd::multiply_where(rows, totals[v], factor);
      });
    }
  }

  template <bool Log>
  TREESKETCH_INLINE void product(const Step& step) const {
    Values totals;
    each(
        [&](int v) { totals[v] = simd::splat(batch.any_missing ? (Log ? 0 : 1) : step.constant); });
    // With missing cells a leaf has a term for every category, and one permutation is quicker.
    const bool by_terms = Log || !batch.any_missing || simd::kLevel != Level::avx512;
    if (by_terms) {
      const int first_term = batch.any_missing ? step.likeliest.begin : step.corrections.begin;
      apply<Log>({first_term, step.corrections.end}, totals);
    }
    for (int link = step.links.begin; link < step.links.end; ++link) {
      each([&](int v) {
        totals[v] = Log ? totals[v] + child(link, v) : totals[v] * child(link, v);
      });
    }
    for (int f = step.factors.begin + (by_terms ? step.likeliest.size() : 0); f < step.factors.end;
         ++f) {
      const Factor factor = program.factors[f];
      const Code* codes = batch.codes + Index{factor.column} * kBatchRows + first;
      const double* distribution =
          (Log ? program.log_parameters : program.parameters) + factor.first_parameter;
      const simd::BoundedTable table{distribution, factor.size, Log ? 0 : 1};
      simd::with_length(factor.size + batch.any_missing, [&]<int Length>() {
        const simd::LookUp<Length, simd::BoundedTable> by_code(table);
        each([&](int v) {
          const Doubles entries = by_code[codes + v * kLanes];
          totals[v] = Log ? totals[v] + entries : totals[v] * entries;
        });
      });
    }
    if (step.scale == Scale::linear_to_log) each([&](int v) { totals[v] = log_of(totals[v]); });
    double* out = at(batch.values, step.slot, 0);
    each([&](int v) { simd::store(out + v * kLanes, totals[v]); });
  }

  TREESKETCH_INLINE void linear_sum(const Step& step) const {
    const auto part = [&](int link, int v) { return child(link, v) * program.weights[link]; };
    Values totals;
    add_up(step, part, totals);
    double* out = at(batch.values, step.slot, 0);
    each([&](int v) { simd::store(out + v * kLanes, totals[v]); });
  }

  void log_sum(const Step& step) const {
    const auto weighted = [&](int link, int v) { return child(link, v) + program.weights[link]; };
    // A finite start keeps rows that every child rules out clear of ∞ - ∞.
    Values peaks;
    each([&](int v) { peaks[v] = simd::splat(-__DBL_MAX__); });
    for (int link = step.links.begin; link < step.links.end; ++link) {
      each([&](int v) { peaks[v] = simd::max(peaks[v], weighted(link, v)); });
    }
    const auto part = [&](int link, int v) {
      return simd::exp_of_negative(weighted(link, v) - peaks[v]);
    };
    Values totals;
    add_up(step, part, totals);
    double* out = at(batch.values, step.slot, 0);
    each([&](int v) { simd::store(out + v * kLanes, peaks[v] + log_of(totals[v])); });
  }

  // Sums the children's parts, and records their shares if those are wanted.
  template <class Part>
  TREESKETCH_INLINE void add_up(const Step& step, Part part, Values& totals) const {
    const Range links = step.links;
    const auto share = [&, offset = step.first_share - links.begin](int link, int v) {
      return at(batch.flows, offset + link, v);
    };
    if (links.size() == 2) {  // Most sums of a learned network, whose parts fit in registers.
      each([&](int v) {
        const Doubles left = part(links.begin, v);
        const Doubles right = part(links.begin + 1, v);
        totals[v] = left + right;
        if (!KeepShares) return;
        const Doubles scale = 1 / simd::max(totals[v], simd::splat(__DBL_MIN__));
        simd::store(share(links.begin, v), left * scale);
        simd::store(share(links.begin + 1, v), right * scale);
      });
      return;
    }
    each([&](int v) { totals[v] = Doubles{}; });
    for (int link = links.begin; link < links.end; ++link) {
      Values parts;
      each([&](int v) { totals[v] += parts[v] = part(link, v); });
      if (KeepShares) each([&](int v) { simd::store(share(link, v), parts[v]); });
    }
    if (!KeepShares) return;
    Values scales;
    each([&](int v) { scales[v] = 1 / simd::max(totals[v], simd::splat(__DBL_MIN__)); });
    for (int link = links.begin; link < links.end; ++link) {
      each([&](int v) { simd::store(share(link, v), simd::load(share(link, v)) * scales[v]); });
    }
  }
};

}  // namespace

template <>
void join_codes<simd::kLevel>(const Index* starts, const int* parts, Index count,
                              const CodesView& table, const Batch& batch) {
  constexpr int kRows = simd::kLanes<Code>;
  for (Index joint = 0; joint < count; ++joint) {
    simd::Vector<Code> codes[kBatchRows / kRows] = {};
    for (Index i = starts[joint]; i < starts[joint + 1]; ++i) {
      const Code* part = batch.codes + Index{parts[i]} * kBatchRows;
      const auto size = static_cast<Code>(table.sizes[parts[i]]);
      for (int v = 0; v < kBatchRows / kRows; ++v)
        codes[v] = codes[v] * size + simd::load(part + v * kRows);
    }
    __builtin_memcpy(batch.codes + (table.columns + joint) * kBatchRows, codes, sizeof codes);
  }
}

template <>
void evaluate_gaussians<simd::kLevel>(const Program& program, const Batch& batch) {
  for (int s = 0; s < program.gaussian_count; ++s) {
    const Step& step = program.steps[s];
    const int dimension = step.links.size();
    const int* columns = program.links + step.links.begin;
    const double* mean = program.parameters + step.first_parameter;
    const double* whitener = program.whiteners + step.whitener;
    Word incomplete = 0;
    for (int i = 0; i < dimension; ++i) incomplete |= batch.missing_reals[columns[i]];
    for (int row = 0; row < kBatchRows; row += kLanes) {
      Doubles value = simd::splat(step.constant);
      for (int i = 0; i < dimension; ++i) {
        Doubles whitened{};
        for (int j = 0; j <= i; ++j) {
          const Doubles cells = simd::load(batch.reals + Index{columns[j]} * kBatchRows + row);
          whitened += whitener[i * dimension + j] * (cells - mean[j]);
        }
        value -= 0.5 * whitened * whitened;
      }
      value = simd::max(value, simd::splat(-simd::kInfinity));  // Turns an overflow's NaN into -∞.
      simd::store(batch.values + Index{step.slot} * kBatchRows + row,
                  add_where(~incomplete >> row, Doubles{}, value));
    }
  }
}

template <>
void ascend<simd::kLevel>(const Program& program, const Batch& batch, Range steps,
                          bool keep_shares) {
  if (batch.rows <= kLanes && !batch.flows) return Ascent<1, false>{program, batch, 0}.run(steps);
  for (int first = 0; first < kBatchRows; first += kManyVectors * kLanes) {
    keep_shares ? Ascent<kManyVectors, true>{program, batch, first}.run(steps)
                : Ascent<kManyVectors, false>{program, batch, first}.run(steps);
  }
}

}  // namespace treesketch::spn
