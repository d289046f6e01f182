#include "spn/compiled.hpp"

#include <algorithm>
#include <stdexcept>

namespace treesketch::spn {

CompiledSpn::CompiledSpn(Network network, const std::vector<int>& sizes,
                         std::vector<Interval> ranges, Ragged<int> joints)
    : network_(std::move(network)),
      ranges_(std::move(ranges)),
      joints_(std::move(joints)),
      layout_(sizes),
      compiled_(compile(network_, layout_)),
      program_{.steps = compiled_.steps.data(),
               .step_count = static_cast<int>(compiled_.steps.size()),
               .gaussian_count = compiled_.gaussian_count,
               .links = compiled_.links.data(),
               .link_slots = compiled_.link_slots.data(),
               .link_flow_slots = compiled_.link_flow_slots.data(),
               .weights = compiled_.weights.data(),
               .terms = compiled_.terms.data(),
               .factors = compiled_.factors.data(),
               .leaf_runs = compiled_.leaf_runs.data(),
               .sources = compiled_.sources.data(),
               .parameters = network_.parameters.values.data(),
               .log_parameters = compiled_.log_parameters.data(),
               .whiteners = compiled_.whiteners.data(),
               .first_category = layout_.first_category.data(),
               .first_is_implied = compiled_.first_is_implied.data()} {
  ranges_.resize(layout_.real_columns);
}

std::vector<ConditionedGaussian> CompiledSpn::gaussians() const {
  std::vector<ConditionedGaussian> leaves;
  leaves.reserve(program_.gaussian_count);
  for (int s = 0; s < program_.gaussian_count; ++s) {
    leaves.emplace_back(program_, program_.steps[s], ranges_);
  }
  return leaves;
}

void CompiledSpn::check(const Table& table) const {
  const auto sizes = std::span(layout_.sizes).first(layout_.sizes.size() - joints_.size());
  if (joints_.size() > 0 && table.codes.any_missing()) {
    throw std::invalid_argument("a tabulated network needs complete rows");
  }
  if (!std::ranges::equal(table.codes.sizes(), sizes) ||
      table.real_columns != layout_.real_columns) {
    throw std::invalid_argument("the rows do not have the network's columns");
  }
}

double CompiledSpn::work(const Table& table) const {
  const std::size_t per_row = 4 + compiled_.factors.size() / 4 + compiled_.links.size();
  return static_cast<double>(per_row) * static_cast<double>(table.rows());
}

}  // namespace treesketch::spn
