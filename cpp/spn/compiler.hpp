#pragma once

#include "spn/network.hpp"
#include "spn/program.hpp"

namespace treesketch::spn {

// Where a batch keeps each variable.
struct Layout {
  explicit Layout(const std::vector<int>& variable_sizes);

  Index categories_of(std::span<const int> columns) const;

  std::vector<int> column_of;  // per variable
  int real_columns = 0;
  bool looks_up_codes = false;
  // Per column of the codes. The last two have one more entry, for the end.
  std::vector<int> sizes;
  std::vector<int> first_mask;
  std::vector<int> first_category;
};

// The arrays that a Program points into.
struct Compiled {
  std::vector<int> step_of;  // per node; categorical leaves may have none
  std::vector<Step> steps;
  int gaussian_count = 0;
  int slot_count = 0;
  int flow_slot_count = 0;
  std::vector<Segment> segments;  // The Gaussians are the first.
  std::vector<LeafRun> leaf_runs;
  std::vector<Source> sources;
  std::vector<int> link_flow_slots;
  std::vector<double> least_probabilities;  // per column, over all of its leaves
  std::vector<std::uint8_t> first_is_implied;
  std::vector<int> links;
  std::vector<int> link_slots;
  std::vector<double> weights;
  std::vector<Term> terms;
  std::vector<Factor> factors;
  std::vector<double> log_parameters;
  std::vector<double> whiteners;
};

Compiled compile(const Network& network, const Layout& layout);

// The compiler's last stage: cuts the steps into segments, and gives values and flows their slots.
void schedule(Compiled& compiled);

}  // namespace treesketch::spn
