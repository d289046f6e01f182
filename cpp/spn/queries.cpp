// Scores, posteriors and the E-step.
#include <algorithm>
#include <cmath>
#include <limits>

#include "spn/gaussian.hpp"
#include "spn/workspace.hpp"

namespace treesketch::spn {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
// EM splits the rows into at most this many parts, however many threads there are.
constexpr Index kMaxParts = 64;
constexpr Index kMinPartBatches = 32;

void add_partly_observed_moments(const Program& program, const Workspace& space, double* moments,
                                 double* masses) {
  const Batch& batch = space.batch();
  for (int s = 0; s < program.gaussian_count; ++s) {
    const Step& step = program.steps[s];
    const int dimension = step.links.size();
    double* first = moments + step.first_parameter;
    double* second = first + dimension;
    for_each_row(partly_observed(program, step, batch) & batch.reached[s], [&](int row) {
      const Conditional distribution(program, step, batch, row);
      const double flow = space.flow(step, row);
      masses[s] += flow;
      for (int i = 0; i < dimension; ++i) {
        first[i] += flow * distribution.shift[i];
        for (int j = 0; j < dimension; ++j) {
          const int entry = i * dimension + j;
          second[entry] += flow * (distribution.shift[i] * distribution.shift[j] +
                                   distribution.covariance[entry]);
        }
      }
    });
  }
}

// Leaves each likeliest category with what the other categories did not take.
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

void write_distributions(const Workspace& space, const double* mixed, int column, int size,
                         double* out, Index width) {
  const Batch& batch = space.batch();
  for (int row = 0; row < batch.rows; ++row) {
    const Code code = batch.codes[Index{column} * kBatchRows + row];
    const bool possible = std::isfinite(space.log_prob(row));
    double* distribution = out + (space.first_row() + row) * width;
    for (int category = 0; category < size; ++category) {
      const double given_row = code == size ? mixed[category * kBatchRows + row] : code == category;
      distribution[category] = possible ? given_row : kNaN;
    }
  }
}

void write_means(const Program& program, const Workspace& space, const Table& table, double* out) {
  const Batch& batch = space.batch();
  const auto cell = [&](Index column, int row) -> double& {
    return out[column * table.rows() + space.first_row() + row];
  };
  for (int column = 0; column < table.real_columns; ++column) {
    for (int row = 0; row < batch.rows; ++row) {
      const double observed = batch.reals[Index{column} * kBatchRows + row];
      cell(column, row) = std::isfinite(space.log_prob(row)) ? observed : kNaN;
    }
  }
  for (int s = 0; s < program.gaussian_count; ++s) {
    const Step& step = program.steps[s];
    const int* columns = program.links + step.links.begin;
    const Word partial = partly_observed(program, step, batch) & batch.reached[s];
    for (int i = 0; i < step.links.size(); ++i) {
      const double mean = program.parameters[step.first_parameter + i];
      for_each_row(batch.missing_reals[columns[i]] & batch.reached[s],
                   [&](int row) { cell(columns[i], row) += space.flow(step, row) * mean; });
    }
    for_each_row(partial, [&](int row) {
      const Conditional distribution(program, step, batch, row);
      for (int i = 0; i < step.links.size(); ++i) {
        if (batch.missing_reals[columns[i]] >> row & 1) {
          cell(columns[i], row) += space.flow(step, row) * distribution.shift[i];
        }
      }
    });
  }
}

}  // namespace

void CompiledSpn::log_prob(const Table& table, double* out) const {
  for_each_batch(*this, table, Workspace::Passes::upward, [&](Workspace& space, int) {
    space.ascend();
    for (int row = 0; row < space.batch().rows; ++row) {
      out[space.first_row() + row] = space.log_prob(row);
    }
  });
}

void CompiledSpn::posteriors(const Table& table, std::span<const int> columns,
                             double* distributions, double* means) const {
  Index width = 0;
  for (const int column : columns) width += layout_.sizes[column];
  std::vector<std::vector<double>> scratch(thread_count());
  const auto task = [&](Workspace& space, int worker) {
    space.unpack_codes(table);
    space.ascend();
    space.set_root_flow(nullptr);
    std::vector<double>& mixed = scratch[worker];
    mixed.assign(Index{layout_.first_category.back()} * kBatchRows, 0.0);
    TREESKETCH_KERNEL(add_leaf_distributions)(program_, space.batch(), mixed.data());
    double* out = distributions;
    for (const int column : columns) {
      const double* own = &mixed[Index{layout_.first_category[column]} * kBatchRows];
      write_distributions(space, own, column, layout_.sizes[column], out, width);
      out += layout_.sizes[column];
    }
    write_means(program_, space, table, means);
  };
  for_each_batch(*this, table, Workspace::Passes::both, task);
}

Statistics CompiledSpn::statistics(const Table& table, const double* weights) const {
  check(table);
  const Index parameter_count = std::ssize(network_.parameters.values);
  const Index batches = ceil_div(table.rows(), kBatchRows);
  const Index part_batches = greater(kMinPartBatches, ceil_div(batches, kMaxParts));
  Workspaces spaces(*this, Workspace::Passes::both);

  // The moments, a mass per step and the log likelihood are summed as one array.
  std::vector<double> totals(parameter_count + program_.step_count + 1);
  const auto add_part = [&](Index part, int worker, double* moments) {
    double* masses = moments + parameter_count;
    for (Index b = part * part_batches; b < lesser(batches, (part + 1) * part_batches); ++b) {
      Workspace& space = spaces.load(worker, table, b);
      space.ascend();
      space.set_root_flow(weights);
      TREESKETCH_KERNEL(add_statistics)(program_, space.batch(), moments, masses);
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
