// The E-step.
#include <algorithm>

#include "common/matrix.hpp"
#include "spn/workspace.hpp"

namespace treesketch::spn {
namespace {

// The rows are split into at most this many parts, however many threads there are.
constexpr Index kMaxParts = 64;
constexpr Index kMinPartBatches = 32;

// A missing coordinate contributes its conditional moments.
void add_partly_observed_moments(const Program& program, Workspace& space, double* moments,
                                 double* masses) {
  const Batch& batch = space.batch();
  Vector offsets;
  for (int s = 0; s < program.gaussian_count; ++s) {
    const Step& step = program.steps[s];
    const int dimension = step.links.size();
    const double* mean = program.parameters + step.first_parameter;
    Eigen::Map<Vector> first(moments + step.first_parameter, dimension);
    MatrixView second(first.data() + dimension, dimension, dimension);
    for_each_row(space.partly_observed_rows(s) & batch.reached[s], [&](int row) {
      const ConditionedGaussian& leaf = space.conditioned(s, row);
      const std::vector<int>& hidden = leaf.hidden();
      const std::vector<double> shift = leaf.mean_shift();
      const double flow = space.flow(s, row);
      offsets.resize(dimension);
      for (int i = 0; i < dimension; ++i) {
        offsets[i] = batch.reals[Index{leaf.columns()[i]} * kBatchRows + row] - mean[i];
      }
      for (std::size_t h = 0; h < hidden.size(); ++h) {
        offsets[hidden[h]] = shift[h];
        for (std::size_t g = 0; g < hidden.size(); ++g) {
          second(hidden[h], hidden[g]) += flow * leaf.covariance()[h * hidden.size() + g];
        }
      }
      masses[s] += flow;
      first += flow * offsets;
      for (int i = 0; i < dimension; ++i) second.row(i) += flow * offsets[i] * offsets.transpose();
    });
  }
}

// The kernel gives a leaf's likeliest category the flow of all observed rows. This takes away what
// belongs to the other categories.
void settle_likeliest(const Program& program, const double* masses, std::vector<double>& moments) {
  std::vector<bool> settled(moments.size());
  for (const bool subtracting : {false, true}) {
    for (int s = program.gaussian_count; s < program.step_count; ++s) {
      const Step& step = program.steps[s];
      for (int f = 0; f < step.likeliest.size(); ++f) {
        const int likeliest = program.terms[step.likeliest.begin + f].parameter;
        if (!subtracting) {
          moments[likeliest] += masses[s];
        } else if (!settled[likeliest]) {  // Several products may share the leaf.
          settled[likeliest] = true;
          const Factor& factor = program.factors[step.factors.begin + f];
          double others = 0;
          for (int p = factor.first_parameter; p < factor.first_parameter + factor.size; ++p) {
            others += p == likeliest ? 0 : moments[p];
          }
          moments[likeliest] = std::max(moments[likeliest] - others, 0.0);
        }
      }
    }
  }
}

}  // namespace

Statistics CompiledSpn::statistics(const Table& table, const double* weights) const {
  check(table);
  const Index parameter_count = std::ssize(network_.parameters.values);
  const Index batches = ceil_div(table.rows(), kBatchRows);
  // Each part clears and adds up a copy of all statistics, so it needs work enough to pay for that.
  const double parts_afforded = work(table) / static_cast<double>(4 * parameter_count);
  const auto parts = static_cast<Index>(std::clamp<double>(parts_afforded, 2, kMaxParts));
  const Index part_batches = greater(kMinPartBatches, ceil_div(batches, parts));
  Workspaces spaces(*this, Workspace::Passes::both);

  // The moments, a mass per step and the log likelihood are summed as one array.
  std::vector<double> totals(parameter_count + program_.step_count + 1);
  const auto add_part = [&](Index part, int worker, double* moments) {
    double* masses = moments + parameter_count;
    for (Index b = part * part_batches; b < lesser(batches, (part + 1) * part_batches); ++b) {
      Workspace& space = spaces.load(worker, table, b);
      space.ascend();
      space.descend(weights, [&](Segment segment) {
        TREESKETCH_KERNEL(add_statistics)(program_, space.batch(), segment.steps, moments, masses);
      });
      add_partly_observed_moments(program_, space, moments, masses);
      for (int row = 0; row < space.batch().rows; ++row) {
        const double weight = weights ? weights[space.first_row() + row] : 1;
        if (weight > 0) masses[program_.step_count] += weight * space.log_prob(row);
      }
      poll_interrupt();
    }
  };
  parallel_sum(ceil_div(batches, part_batches), 2 * work(table), totals.data(), std::ssize(totals),
               add_part);

  const double* masses = totals.data() + parameter_count;
  Statistics statistics{{totals.begin(), totals.begin() + parameter_count},
                        std::vector<double>(network_.size()),
                        totals.back()};
  settle_likeliest(program_, masses, statistics.moments);
  for (int s = 0; s < program_.gaussian_count; ++s)
    statistics.masses[compiled_.steps[s].node] = masses[s];
  return statistics;
}

}  // namespace treesketch::spn
