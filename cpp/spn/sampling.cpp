// Draws from a network given the observed cells: rows are routed down, then leaves fill the gaps.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "common/random.hpp"
#include "spn/gaussian.hpp"
#include "spn/workspace.hpp"

namespace treesketch::spn {
namespace {

// A stream of random numbers for each row of a batch. Within a stream, a draw goes by the position
// of the parameter that it is for.
class Draws {
 public:
  Draws(std::uint64_t seed, const Workspace& space) {
    for (int row = 0; row < space.batch().rows; ++row) {
      keys_[row] = random_bits(seed, static_cast<std::uint64_t>(space.first_row() + row));
    }
  }

  double unit(int row, int parameter) const { return random_unit(keys_[row], parameter); }

  // Uses the draws of two parameters.
  double normal(int row, int parameter) const {
    const double radius = std::sqrt(-2 * std::log(1 - unit(row, parameter)));
    return radius * std::cos(2 * std::numbers::pi * unit(row, parameter + 1));
  }

 private:
  std::uint64_t keys_[kBatchRows] = {};
};

// Inverts a distribution whose probabilities lie `stride` apart. It never picks one of zero, if it
// can help.
int choose(const double* probabilities, int count, Index stride, double unit) {
  if (count == 2) return unit * (probabilities[0] + probabilities[stride]) >= probabilities[0];
  int chosen = 0;
  for (int i = 0; i < count && unit >= 0; ++i) {
    if (probabilities[i * stride] > 0) chosen = i;
    unit -= probabilities[i * stride];
  }
  return chosen;
}

// Sets batch.reached, which must be all zero, to the rows that pass through each step, and lists
// the steps that have any. A batch meets few of a large network's steps, so only those are visited.
std::vector<int> route_rows(const Program& program, Workspace& space, const Draws& draws) {
  const Batch& batch = space.batch();
  const bool has_evidence = space.informative_rows() != 0;
  if (has_evidence) space.ascend();
  std::vector<Word> waiting(ceil_div(program.step_count, 64));
  const auto send = [&](int step, Word rows) {
    batch.reached[step] |= rows;
    waiting[step / 64] |= Word{1} << step % 64;
  };
  const auto pass_on = [&](const Step& step, Word rows) {
    const int* children = program.links + step.links.begin;
    if (step.kind == Step::Kind::product) {
      for (int i = 0; i < step.links.size(); ++i) send(children[i], rows);
    } else if (step.kind == Step::Kind::sum) {
      for_each_row(rows, [&](int row) {
        const double* distribution = has_evidence
                                         ? batch.shares + Index{step.links.begin} * kBatchRows + row
                                         : program.parameters + step.first_parameter;
        const int child = choose(distribution, step.links.size(), has_evidence ? kBatchRows : 1,
                                 draws.unit(row, step.first_parameter));
        send(children[child], Word{1} << row);
      });
    }
  };
  send(program.step_count - 1, space.live_rows());
  std::vector<int> visited;
  for (int word = static_cast<int>(waiting.size()) - 1; word >= 0; --word) {
    while (waiting[word] != 0) {
      const int bit = static_cast<int>(std::bit_width(waiting[word] >> 1));
      waiting[word] ^= Word{1} << bit;
      visited.push_back(64 * word + bit);
      pass_on(program.steps[visited.back()], batch.reached[visited.back()]);
    }
  }
  return visited;
}

void draw_categories(const Program& program, const Step& step, Word rows, const Batch& batch,
                     const Draws& draws) {
  for (int f = step.factors.begin; f < step.factors.end; ++f) {
    const Factor factor = program.factors[f];
    const double* distribution = program.parameters + factor.first_parameter;
    Code* codes = batch.codes + Index{factor.column} * kBatchRows;
    for_each_row(rows & ~batch.masks[factor.column], [&](int row) {
      codes[row] = choose(distribution, factor.size, 1, draws.unit(row, factor.first_parameter));
    });
  }
}

// Fills in a Gaussian's missing cells in batch.reals. `point` is scratch space.
void draw_reals(const Program& program, const Step& step, Word rows, const Batch& batch,
                const Draws& draws, std::vector<double>& point) {
  const int dimension = step.links.size();
  const int* columns = program.links + step.links.begin;
  const double* mean = program.parameters + step.first_parameter;
  const double* whitener = program.whiteners + step.whitener;
  const Word partial = partly_observed(program, step, batch);
  point.resize(dimension);
  for_each_row(rows & (partial | batch.missing_reals[columns[0]]), [&](int row) {
    for (int i = 0; i < dimension; ++i) point[i] = draws.normal(row, step.first_parameter + 2 * i);
    if (partial >> row & 1) {
      const Conditional distribution(program, step, batch, row);
      colour(distribution.covariance, point);
      for (int i = 0; i < dimension; ++i) point[i] += distribution.shift[i];
    } else {
      for (int i = 0; i < dimension; ++i) {  // Undoes the whitening, by forward substitution.
        for (int j = 0; j < i; ++j) point[i] -= whitener[i * dimension + j] * point[j];
        point[i] /= whitener[i * dimension + i];
      }
    }
    for (int i = 0; i < dimension; ++i) {
      if (batch.missing_reals[columns[i]] >> row & 1) {
        batch.reals[Index{columns[i]} * kBatchRows + row] = mean[i] + point[i];
      }
    }
  });
}

}  // namespace

Codes CompiledSpn::complete(const Table& table, std::uint64_t seed, double* reals) const {
  Codes completed(layout_.sizes, table.rows());
  const auto task = [&](Workspace& space, int) {
    const Batch& batch = space.batch();
    const Draws draws(seed, space);
    space.unpack_codes(table);
    std::vector<double> point;
    for (const int s : route_rows(program_, space, draws)) {
      const Step& step = program_.steps[s];
      const Word rows = std::exchange(batch.reached[s], 0);
      if (step.kind == Step::Kind::gaussian) draw_reals(program_, step, rows, batch, draws, point);
      draw_categories(program_, step, rows, batch, draws);
    }
    for (int column = 0; column < completed.columns(); ++column) {
      if (layout_.sizes[column] == 1) continue;
      completed.pack(column, space.first_row(), batch.rows,
                     batch.codes + Index{column} * kBatchRows);
    }
    for (Index column = 0; column < table.real_columns; ++column) {
      std::copy_n(batch.reals + column * kBatchRows, batch.rows,
                  reals + column * table.rows() + space.first_row());
    }
  };
  for_each_batch(*this, table, Workspace::Passes::both, task);
  return completed;
}

Ragged<Index> CompiledSpn::route(const Table& table, std::uint64_t seed,
                                 std::span<const int> nodes) const {
  const Index batches = ceil_div(table.rows(), kBatchRows);
  std::vector<Word> arrivals(nodes.size() * batches);
  for_each_batch(*this, table, Workspace::Passes::both, [&](Workspace& space, int) {
    std::fill_n(space.batch().reached, program_.step_count, 0);
    route_rows(program_, space, Draws(seed, space));
    Word possible = space.live_rows();
    for_each_row(space.informative_rows(), [&](int row) {
      if (!std::isfinite(space.log_prob(row))) possible ^= Word{1} << row;
    });
    for (Index i = 0; i < std::ssize(nodes); ++i) {
      const Word rows = space.batch().reached[compiled_.step_of[nodes[i]]];
      arrivals[i * batches + space.first_row() / kBatchRows] = rows & possible;
    }
  });
  Ragged<Index> routed;
  for (Index i = 0; i < std::ssize(nodes); ++i) {
    for (Index batch = 0; batch < batches; ++batch) {
      for_each_row(arrivals[i * batches + batch],
                   [&](int row) { routed.values.push_back(batch * kBatchRows + row); });
    }
    routed.starts.push_back(std::ssize(routed.values));
  }
  return routed;
}

}  // namespace treesketch::spn
