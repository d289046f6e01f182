#include "spn/router.hpp"

#include <algorithm>

#include "common/random.hpp"

namespace treesketch::spn {
namespace {

// Inverts a distribution whose probabilities lie `stride` apart. Rounding never makes it pick an
// entry of zero.
int draw_from(const double* probabilities, int count, Index stride, double unit) {
  if (count == 2) return unit * (probabilities[0] + probabilities[stride]) >= probabilities[0];
  int chosen = 0;
  for (int i = 0; i < count && unit >= 0; ++i) {
    if (probabilities[i * stride] > 0) chosen = i;
    unit -= probabilities[i * stride];
  }
  return chosen;
}

}  // namespace

Router::Router(const Program& program)
    : program_(program), rows_(program.step_count), waiting_(ceil_div(program.step_count, 64)) {}

void Router::start(Workspace& space, std::uint64_t seed, Choice branches,
                   const double* branch_weights) {
  space_ = &space;
  branches_ = branches;
  branch_weights_ = branch_weights;
  for (int row = 0; row < space.batch().rows; ++row) {
    keys_[row] = random_bits(seed, static_cast<std::uint64_t>(space.first_row() + row));
  }
  for (const int step : visited_) rows_[step] = 0;
  visited_.clear();
  word_ = static_cast<int>(waiting_.size()) - 1;
  send(program_.step_count - 1, space.live_rows());
}

void Router::advance_to(int first_step) {
  for (; word_ >= 0; --word_) {
    while (waiting_[word_] != 0) {
      const int step = 64 * word_ + static_cast<int>(std::bit_width(waiting_[word_] >> 1));
      if (step < first_step) return;
      waiting_[word_] ^= Word{1} << step % 64;
      visited_.push_back(step);
      pass_on(step);
    }
  }
}

void Router::send(int step, Word rows) {
  rows_[step] |= rows;
  waiting_[step / 64] |= Word{1} << step % 64;
}

void Router::pass_on(int index) {
  const Step& step = program_.steps[index];
  const int* children = program_.links + step.links.begin;
  const int count = step.links.size();
  if (step.kind == Step::Kind::product) {
    for (int i = 0; i < count; ++i) send(children[i], rows_[index]);
  } else if (step.kind == Step::Kind::sum) {
    const double* shares = branch_weights_ ? nullptr : space_->shares_of(index);
    for_each_row(rows_[index], [&](int row) {
      const double* weights = shares ? shares + row : branch_weights_ + step.first_parameter;
      const Index stride = shares ? kBatchRows : 1;
      const int child = branches_ == Choice::draw
                            ? draw_from(weights, count, stride, unit(row, step.first_parameter))
                            : likeliest_of(weights, count, stride);
      send(children[child], Word{1} << row);
    });
  }
}

double Router::unit(int row, int parameter) const { return random_unit(keys_[row], parameter); }

void Router::fill_categories(Choice leaves) const {
  const Batch& batch = space_->batch();
  for (const int s : visited_) {
    for (int f = program_.steps[s].factors.begin; f < program_.steps[s].factors.end; ++f) {
      const Factor factor = program_.factors[f];
      const double* distribution = program_.parameters + factor.first_parameter;
      Code* codes = batch.codes + Index{factor.column} * kBatchRows;
      for_each_row(rows_[s] & ~batch.masks[factor.column], [&](int row) {
        codes[row] = leaves == Choice::draw ? draw_from(distribution, factor.size, 1,
                                                        unit(row, factor.first_parameter))
                                            : likeliest_of(distribution, factor.size, 1);
      });
    }
  }
}

void Router::fill_reals(Choice leaves) const {
  const Batch& batch = space_->batch();
  for (const int s : visited_) {
    if (s >= program_.gaussian_count) continue;
    const int first = program_.steps[s].first_parameter;
    for_each_row(rows_[s] & space_->rows_with_holes(s), [&](int row) {
      const ConditionedGaussian& leaf = space_->conditioned(s, row);
      const std::vector<double> shift = leaves == Choice::draw
                                            ? leaf.draw([&](int i) { return unit(row, first + i); })
                                            : leaf.mean_shift();
      for (std::size_t h = 0; h < shift.size(); ++h) {
        const int i = leaf.hidden()[h];
        const int column = leaf.columns()[i];
        const Interval range = space_->circuit().ranges()[column];
        batch.reals[Index{column} * kBatchRows + row] =
            std::clamp(program_.parameters[first + i] + shift[h], range.low, range.high);
      }
    });
  }
}

}  // namespace treesketch::spn
