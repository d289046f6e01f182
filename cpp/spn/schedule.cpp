// Where a program keeps its values and flows, so that a batch stays within the fastest caches.
#include <algorithm>

#include "spn/compiler.hpp"

namespace treesketch::spn {
namespace {

// A share takes 512 bytes. Longer segments spill out of the cache, and in shorter ones a column has
// too few leaves to add up in registers.
constexpr int kSegmentShares = 512;

class Scheduler {
 public:
  explicit Scheduler(Compiled& compiled)
      : out_(compiled),
        steps_(compiled.steps),
        count_(static_cast<int>(steps_.size())),
        readers_(count_),
        crosses_(count_),
        run_of_(compiled.least_probabilities.size(), -1) {}

  void run() {
    cut_segments();
    for (const Segment& segment : out_.segments) {
      for (int s = segment.steps.begin; s < segment.steps.end; ++s) {
        for (const int child : children_of(s)) {
          ++readers_[child];
          if (child < segment.steps.begin) crosses_[child] = true;
        }
      }
    }
    crosses_.back() = true;  // The root is read from outside.
    assign_flow_slots();
    assign_value_slots();
    out_.link_slots.resize(out_.links.size());
    out_.link_flow_slots.resize(out_.links.size());
    for (int s = out_.gaussian_count; s < count_; ++s) {
      for (int link = steps_[s].links.begin; link < steps_[s].links.end; ++link) {
        out_.link_slots[link] = steps_[out_.links[link]].slot;
        out_.link_flow_slots[link] = steps_[out_.links[link]].flow_slot;
      }
    }
    out_.sources.reserve(out_.factors.size());
    for (Segment& segment : out_.segments) list_leaves(segment);
  }

 private:
  std::span<const int> children_of(int s) const {
    if (s < out_.gaussian_count) return {};
    return std::span(out_.links).subspan(steps_[s].links.begin, steps_[s].links.size());
  }

  void cut_segments() {
    const int first = out_.gaussian_count;
    out_.segments = {{{0, first}, {}}, {{first, first}, {}}};
    int shares = 0;
    for (int s = first; s < count_; ++s) {
      if (steps_[s].kind == Step::Kind::sum) {
        if (shares >= kSegmentShares) {
          out_.segments.push_back({{s, s}, {}});
          shares = 0;
        }
        steps_[s].first_share = shares;
        shares += steps_[s].links.size();
        out_.flow_slot_count = std::max(out_.flow_slot_count, shares);
      }
      out_.segments.back().steps.end = s + 1;
    }
  }

  // Within a segment, a step with one parent uses that product's flow, or writes its own over its
  // share of that sum. A step that other segments read has a slot to itself.
  void assign_flow_slots() {
    for (int s = 0; s < count_; ++s) {
      if (crosses_[s]) steps_[s].flow_slot = out_.flow_slot_count++;
    }
    const int first_spare = out_.flow_slot_count;
    for (const Segment& segment : out_.segments) {
      int next = first_spare;
      for (int s = segment.steps.end - 1; s >= segment.steps.begin; --s) {
        Step& step = steps_[s];
        if (!crosses_[s] && readers_[s] > 1) step.flow_slot = next++;
        int share = step.first_share;
        for (const int child : children_of(s)) {
          if (!crosses_[child] && readers_[child] == 1) {
            steps_[child].flow_slot = step.kind == Step::Kind::sum ? share : step.flow_slot;
          }
          ++share;
        }
      }
      out_.flow_slot_count = std::max(out_.flow_slot_count, next);
    }
  }

  // A slot is used again once its value has been read. A value that another segment reads keeps a
  // slot to itself, so that any segment can be run again.
  void assign_value_slots() {
    std::vector<int> free_slots;
    for (int s = 0; s < count_; ++s) {
      if (free_slots.empty() || crosses_[s]) free_slots.push_back(out_.slot_count++);
      steps_[s].slot = free_slots.back();
      free_slots.pop_back();
      for (const int child : children_of(s)) {
        if (!crosses_[child] && --readers_[child] == 0) free_slots.push_back(steps_[child].slot);
      }
    }
  }

  // Groups the segment's leaves by column, with a counting sort.
  void list_leaves(Segment& segment) {
    const auto for_each_leaf = [&](auto visit) {
      for (int s = segment.steps.begin; s < segment.steps.end; ++s) {
        for (int f = steps_[s].factors.begin; f < steps_[s].factors.end; ++f) {
          visit(steps_[s], out_.factors[f]);
        }
      }
    };
    std::vector<LeafRun>& runs = out_.leaf_runs;
    const auto first = static_cast<int>(runs.size());
    for_each_leaf([&](const Step&, const Factor& leaf) {
      if (run_of_[leaf.column] < first) {
        run_of_[leaf.column] = static_cast<int>(runs.size());
        runs.push_back({leaf.column, leaf.size, {}});
      }
      ++runs[run_of_[leaf.column]].sources.end;
    });
    segment.leaf_runs = {first, static_cast<int>(runs.size())};
    for (LeafRun& run : std::span(runs).subspan(first)) {
      const auto start = static_cast<int>(out_.sources.size());
      out_.sources.resize(start + run.sources.end);
      run.sources = {start, start};
    }
    for_each_leaf([&](const Step& step, const Factor& leaf) {
      out_.sources[runs[run_of_[leaf.column]].sources.end++] = {step.flow_slot,
                                                                leaf.first_parameter};
    });
  }

  Compiled& out_;
  std::vector<Step>& steps_;
  int count_;
  std::vector<int> readers_;   // per step
  std::vector<bool> crosses_;  // per step: whether another segment reads it
  std::vector<int> run_of_;    // per column: its latest run of leaves
};

}  // namespace

void schedule(Compiled& compiled) { Scheduler(compiled).run(); }

}  // namespace treesketch::spn
