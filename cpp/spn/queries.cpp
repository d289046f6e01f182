// Scores, and what follows from a row about its cells.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "spn/router.hpp"

namespace treesketch::spn {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
// Dividing a flow by a smaller probability could bring back one that has underflowed.
constexpr double kLeastDivisor = 1e-100;

// For each category of each column and each row of a batch, a sum over the column's leaves.
class LeafMixture {
 public:
  explicit LeafMixture(const CompiledSpn& circuit)
      : circuit_(circuit), sums_(Index{circuit.layout().first_category.back()} * kBatchRows) {}

  // Runs both passes, and calls before_segment(steps) while each segment's shares are at hand.
  template <class Visit>
  void run(Workspace& space, Mixed mixed, Visit before_segment) {
    std::fill_n(sums_.data(), sums_.size(), 0.0);
    space.descend(nullptr, [&](Segment segment) {
      before_segment(segment.steps);
      TREESKETCH_KERNEL(add_leaf_distributions)(circuit_.program(), space.batch(), segment, mixed,
                                                sums_.data());
    });
    for (int column = 0; column < std::ssize(circuit_.layout().sizes); ++column) {
      if (mixed == Mixed::holes && circuit_.program().first_is_implied[column]) imply_first(column);
      if (mixed == Mixed::left_out) normalise(column);
    }
  }

  // The categories lie kBatchRows apart.
  double* of(int column) const {
    return &sums_[Index{circuit_.layout().first_category[column]} * kBatchRows];
  }

 private:
  std::array<double, kBatchRows> totals(int column) const {
    std::array<double, kBatchRows> totals{};
    for (Index i = 0; i < circuit_.layout().sizes[column]; ++i) {
      for (int row = 0; row < kBatchRows; ++row) totals[row] += of(column)[i * kBatchRows + row];
    }
    return totals;
  }

  void imply_first(int column) const {
    std::ranges::transform(totals(column), of(column), [](double others) { return 1 - others; });
  }

  void normalise(int column) const {
    const std::array<double, kBatchRows> divisors = totals(column);
    for (Index i = 0; i < circuit_.layout().sizes[column]; ++i) {
      for (int row = 0; row < kBatchRows; ++row) of(column)[i * kBatchRows + row] /= divisors[row];
    }
  }

  const CompiledSpn& circuit_;
  Buffer<double> sums_;
};

void write_distributions(const CompiledSpn& circuit, const Table& table,
                         std::span<const int> columns, Mixed mixed, double* distributions) {
  const Index width = circuit.layout().categories_of(columns);
  std::vector<std::optional<LeafMixture>> mixtures(thread_count());
  for_each_batch(circuit, table, Workspace::Passes::both, [&](Workspace& space, int worker) {
    std::optional<LeafMixture>& slot = mixtures[worker];
    LeafMixture& mixture = slot ? *slot : slot.emplace(circuit);
    space.ascend();
    mixture.run(space, mixed, [](Range) {});
    const Batch& batch = space.batch();
    double* out = distributions + space.first_row() * width;
    for (int row = 0; row < batch.rows; ++row) {
      const bool possible = std::isfinite(space.log_prob(row));
      for (const int column : columns) {
        const int size = circuit.layout().sizes[column];
        const Code code = batch.codes[Index{column} * kBatchRows + row];
        const bool is_known = mixed == Mixed::holes && code < size;
        const double* own = mixture.of(column) + row;
        for (Index category = 0; category < size; ++category) {
          *out++ = !possible ? kNaN : is_known ? code == category : own[category * kBatchRows];
        }
      }
    }
  });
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
                             double* distributions) const {
  write_distributions(*this, table, columns, Mixed::holes, distributions);
}

void CompiledSpn::leave_one_out(const Table& table, std::span<const int> columns,
                                double* distributions) const {
  const auto can_divide = [&](int column) {
    return compiled_.least_probabilities[column] >= kLeastDivisor;
  };
  if (std::ranges::all_of(columns, can_divide)) {
    write_distributions(*this, table, columns, Mixed::left_out, distributions);
  } else {
    leave_one_out_on_logs(table, columns, distributions);
  }
}

Fills CompiledSpn::fills(const Table& table, std::span<const int> columns) const {
  Fills fills{Codes(layout_.sizes, table.rows()), Codes(layout_.sizes, table.rows()),
              std::vector<double>(layout_.sizes.size() * table.rows())};
  std::vector<int> others(layout_.sizes.size());
  std::iota(others.begin(), others.end(), 0);
  for (const int column : columns) others.at(column) = -1;
  std::erase(others, -1);
  std::vector<std::optional<LeafMixture>> mixtures(thread_count());
  std::vector<std::optional<Router>> routers(thread_count());
  for_each_batch(*this, table, Workspace::Passes::both, [&](Workspace& space, int worker) {
    LeafMixture& mixture = mixtures[worker] ? *mixtures[worker] : mixtures[worker].emplace(*this);
    Router& router = routers[worker] ? *routers[worker] : routers[worker].emplace(program_);
    const Batch& batch = space.batch();
    for (const int column : others) {
      space.pack_codes(column, fills.of_one_path);
      space.pack_codes(column, fills.modes);
    }
    space.ascend();
    router.start(space, 0, Choice::likeliest, nullptr);
    mixture.run(space, Mixed::holes, [&](Range steps) { router.advance_to(steps.begin); });
    router.advance_to(0);
    router.fill_categories(Choice::likeliest);
    for (const int column : columns) {
      space.pack_codes(column, fills.of_one_path);
      for_each_row(space.live_rows() & ~batch.masks[column], [&](int row) {
        const double* own = mixture.of(column) + row;
        const Index mode = likeliest_of(own, layout_.sizes[column], kBatchRows);
        batch.codes[Index{column} * kBatchRows + row] = mode;
        fills.doubts[column * table.rows() + space.first_row() + row] = 1 - own[mode * kBatchRows];
      });
      space.pack_codes(column, fills.modes);
    }
  });
  return fills;
}

void CompiledSpn::real_means(const Table& table, double* means) const {
  for_each_batch(*this, table, Workspace::Passes::both, [&](Workspace& space, int) {
    const Batch& batch = space.batch();
    const auto cell = [&](Index column, int row) -> double& {
      return means[column * table.rows() + space.first_row() + row];
    };
    space.ascend();
    space.descend(nullptr, [&](Segment segment) {
      TREESKETCH_KERNEL(add_leaf_distributions)(program_, batch, segment, Mixed::none, nullptr);
    });
    const Word possible = space.possible_rows();
    for (Index column = 0; column < table.real_columns; ++column) {
      for (int row = 0; row < batch.rows; ++row) {
        cell(column, row) = possible >> row & 1 ? batch.reals[column * kBatchRows + row] : kNaN;
      }
    }
    for (int s = 0; s < program_.gaussian_count; ++s) {
      const double* mean = program_.parameters + program_.steps[s].first_parameter;
      for_each_row(space.rows_with_holes(s) & batch.reached[s], [&](int row) {
        if (space.flow(s, row) == 0) return;
        const ConditionedGaussian& leaf = space.conditioned(s, row);
        const std::vector<double> shift = leaf.mean_shift();
        for (std::size_t h = 0; h < shift.size(); ++h) {
          const int i = leaf.hidden()[h];
          cell(leaf.columns()[i], row) += space.flow(s, row) * (mean[i] + shift[h]);
        }
      });
    }
  });
}

}  // namespace treesketch::spn
