#include "spn/workspace.hpp"

#include <cmath>

#include "spn/gaussian.hpp"

namespace treesketch::spn {

Workspace::Workspace(const CompiledSpn& circuit, Passes passes)
    : circuit_(circuit),
      masks_(circuit.layout().first_mask.back()),
      missing_reals_(circuit.layout().real_columns),
      reals_(Index{circuit.layout().real_columns} * kBatchRows),
      values_(Index{circuit.compiled().slot_count} * kBatchRows) {
  if (passes == Passes::both) {
    reached_ = Buffer<Word>(circuit.program().step_count);
    shares_ = Buffer<double>(std::ssize(circuit.compiled().links) * kBatchRows);
    flows_ = Buffer<double>(values_.size());
  }
  if (passes == Passes::both || circuit.layout().looks_up_codes) {
    codes_ = Buffer<Code>(std::ssize(circuit.layout().sizes) * kBatchRows);
  }
  batch_ = {.rows = 0,
            .any_missing = false,
            .masks = masks_.data(),
            .codes = codes_.data(),
            .reals = reals_.data(),
            .missing_reals = missing_reals_.data(),
            .values = values_.data(),
            .shares = shares_.data(),
            .flows = flows_.data(),
            .reached = reached_.data()};
}

void Workspace::load(const Table& table, Index index) {
  first_row_ = index * kBatchRows;
  batch_.rows = static_cast<int>(lesser(kBatchRows, table.rows() - first_row_));
  informative_ = 0;
  load_masks(table.codes.view(), index);
  load_reals(table);
  if (circuit_.layout().looks_up_codes) unpack_codes(table);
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
    informative_ |= ~missing_reals_[column];
  }
}

void Workspace::unpack_codes(const Table& table) {
  for (int column = 0; column < table.codes.columns(); ++column) {
    table.codes.unpack(column, first_row_, batch_.rows, &codes_[Index{column} * kBatchRows]);
  }
}

void Workspace::ascend() {
  const Program& program = circuit_.program();
  TREESKETCH_KERNEL(evaluate_gaussians)(program, batch_);
  for (int s = 0; s < program.gaussian_count; ++s) {
    const Step& step = program.steps[s];
    for_each_row(partly_observed(program, step, batch_), [&](int row) {
      values_[Index{step.slot} * kBatchRows + row] =
          Conditional(program, step, batch_, row).log_density;
    });
  }
  TREESKETCH_KERNEL(spn::ascend)(program, batch_);
}

void Workspace::set_root_flow(const double* weights) {
  double* root_flow = &flows_[Index{circuit_.compiled().steps.back().slot} * kBatchRows];
  for (int row = 0; row < kBatchRows; ++row) {
    const bool possible = row < batch_.rows && std::isfinite(log_prob(row));
    root_flow[row] = !possible ? 0 : weights ? weights[first_row_ + row] : 1;
  }
}

double Workspace::log_prob(int row) const {
  const Index root = circuit_.compiled().steps.back().slot;
  return informative_ >> row & 1 ? values_[root * kBatchRows + row] : 0;
}

}  // namespace treesketch::spn
