#include "spn/workspace.hpp"

#include <algorithm>
#include <cmath>

namespace treesketch::spn {

Workspace::Workspace(const CompiledSpn& circuit, Passes passes)
    : circuit_(circuit),
      masks_(circuit.layout().first_mask.back()),
      missing_reals_(circuit.layout().real_columns),
      codes_(std::ssize(circuit.layout().sizes) * kBatchRows),
      reals_(Index{circuit.layout().real_columns} * kBatchRows),
      values_(Index{circuit.compiled().slot_count} * kBatchRows),
      gaussians_(circuit.gaussians()) {
  if (passes == Passes::both) {
    reached_ = Buffer<Word>(circuit.program().step_count);
    flows_ = Buffer<double>(Index{circuit.compiled().flow_slot_count} * kBatchRows);
  }
  batch_ = {.rows = 0,
            .any_missing = false,
            .masks = masks_.data(),
            .codes = codes_.data(),
            .reals = reals_.data(),
            .missing_reals = missing_reals_.data(),
            .values = values_.data(),
            .flows = flows_.data(),
            .reached = reached_.data()};
}

void Workspace::load(const Table& table, Index index) {
  first_row_ = index * kBatchRows;
  batch_.rows = static_cast<int>(lesser(kBatchRows, table.rows() - first_row_));
  informative_ = 0;
  load_masks(table.codes.view(), index);
  load_reals(table);
  if (batch_.flows || batch_.any_missing || circuit_.layout().looks_up_codes) unpack_codes(table);
  const Ragged<int>& joints = circuit_.joints();
  TREESKETCH_KERNEL(join_codes)(joints.starts.data(), joints.values.data(), joints.size(),
                                table.codes.view(), batch_);
}

void Workspace::load_masks(const CodesView& codes, Index word) {
  const Word live = live_rows();
  Word complete = live;
  for (int column = 0; column < codes.columns; ++column) {
    const Word observed = codes.has_missing[column] ? live & ~codes.missing(column)[word] : live;
    masks_[column] = observed;
    complete &= observed;
    informative_ |= observed;
    const int size = codes.sizes[column];
    if (size > kMaxMaskedSize) continue;
    // Each bit plane splits the masks so far in two.
    Word* masks = &masks_[circuit_.layout().first_mask[column]];
    masks[0] = observed;
    for (int bit = 0; bit < codes.bits(column); ++bit) {
      const Word plane = codes.plane(column, bit)[word];
      for (int low = 0, high = 1 << bit; low < 1 << bit && high < size; ++low, ++high) {
        masks[high] = masks[low] & plane;
        masks[low] &= ~plane;
      }
    }
  }
  batch_.any_missing = complete != live;
}

void Workspace::load_reals(const Table& table) {
  for (int column = 0; column < table.real_columns; ++column) {
    const double* cells = table.real(column) + first_row_;
    Word missing = 0;
    for (int row = 0; row < batch_.rows; ++row) {
      const bool absent = std::isnan(cells[row]);
      missing |= Word{absent} << row;
      reals_[Index{column} * kBatchRows + row] = absent ? 0 : cells[row];
    }
    missing_reals_[column] = missing | ~live_rows();
    informative_ |= circuit_.ranges()[column].is_bounded() ? live_rows() : ~missing_reals_[column];
  }
}

void Workspace::unpack_codes(const Table& table) {
  for (int column = 0; column < table.codes.columns(); ++column) {
    table.codes.unpack(column, first_row_, batch_.rows, &codes_[Index{column} * kBatchRows]);
  }
}

void Workspace::pack_codes(int column, Codes& codes) const {
  codes.pack(column, first_row_, batch_.rows, &codes_[Index{column} * kBatchRows]);
}

void Workspace::ascend() {
  const Program& program = circuit_.program();
  TREESKETCH_KERNEL(evaluate_gaussians)(program, batch_);
  for (int s = 0; s < program.gaussian_count; ++s) {
    for_each_row(gaussians_[s].has_range() ? live_rows() : partly_observed_rows(s), [&](int row) {
      values_[Index{program.steps[s].slot} * kBatchRows + row] = conditioned(s, row).log_density();
    });
  }
  segment_ = last_segment();
  const Range last = steps_of(segment_);
  TREESKETCH_KERNEL(spn::ascend)(program, batch_, {program.gaussian_count, last.begin}, false);
  TREESKETCH_KERNEL(spn::ascend)(program, batch_, last, batch_.flows != nullptr);
}

bool Workspace::is_reached(Range steps) const {
  return std::any_of(reached_.data() + steps.begin, reached_.data() + steps.end,
                     [](Word rows) { return rows != 0; });
}

void Workspace::keep_shares(int segment) {
  if (segment == segment_) return;
  segment_ = segment;
  TREESKETCH_KERNEL(spn::ascend)(circuit_.program(), batch_, steps_of(segment), true);
}

const double* Workspace::shares_of(int step) {
  int segment = segment_;
  while (step < steps_of(segment).begin) --segment;
  keep_shares(segment);
  return &flows_[Index{circuit_.program().steps[step].first_share} * kBatchRows];
}

void Workspace::start_flows(const double* weights) {
  const int root = circuit_.program().step_count - 1;
  double* flows = &flows_[Index{circuit_.program().steps[root].flow_slot} * kBatchRows];
  std::fill_n(reached_.data(), root + 1, 0);
  std::fill_n(flows, kBatchRows, 0);
  for_each_row(possible_rows(), [&](int row) {
    flows[row] = weights ? weights[first_row_ + row] : 1;
    reached_[root] |= Word{flows[row] > 0} << row;
  });
}

Word Workspace::rows_with_holes(int step) const {
  Word any = 0;
  for (const int column : gaussians_[step].columns()) any |= missing_reals_[column];
  return any & live_rows();
}

Word Workspace::partly_observed_rows(int step) const {
  Word all = ~Word{0};
  for (const int column : gaussians_[step].columns()) all &= missing_reals_[column];
  return rows_with_holes(step) & ~all;
}

const ConditionedGaussian& Workspace::conditioned(int step, int row) {
  gaussians_[step].observe([&](Index column) {
    return missing_reals_[column] >> row & 1 ? std::nan("") : reals_[column * kBatchRows + row];
  });
  return gaussians_[step];
}

Word Workspace::possible_rows() const {
  Word possible = 0;
  for (int row = 0; row < batch_.rows; ++row) possible |= Word{std::isfinite(log_prob(row))} << row;
  return possible;
}

double Workspace::log_prob(int row) const {
  const Index root = circuit_.compiled().steps.back().slot;
  return informative_ >> row & 1 ? values_[root * kBatchRows + row] : 0;
}

}  // namespace treesketch::spn
