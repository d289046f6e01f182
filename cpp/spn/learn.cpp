#include "spn/learn.hpp"

#include <algorithm>
#include <cmath>
#include <memory>

#include "common/parallel.hpp"
#include "common/random.hpp"
#include "spn/blocks.hpp"
#include "spn/splits.hpp"

namespace treesketch::spn {
namespace {

using Column = Slice::Column;

// A slice's distribution is the prior of its parts' leaves. It is itself smoothed by this many rows
// of the whole table's distribution, or by one for each category of a wide column.
constexpr double kTableWeight = 10;
// Rows' worth of the variance above a Gaussian leaf in the variance that it is smoothed towards.
constexpr double kVarianceWeight = 4;
// Dependent real columns become one Gaussian if they look like one, or have fewer rows than this
// each.
constexpr Index kRowsPerRealColumn = 20;
constexpr Index kMaxGaussianSize = 64;
// Every leaf holds all of its column's categories. Beyond this many entries in a tree, wide columns
// are split no further, which bounds time and memory.
constexpr Index kMaxWideParameters = Index{1} << 23;
// In a wider table rows hardly repeat, so a test of all columns at once would find nothing.
constexpr Index kMaxInteractingColumns = 20;
// That test is slow, so it is kept to slices with this share of the rows, and to the parts of
// slices in which it found something.
constexpr double kInteractionShare = 0.25;

// Some rows and columns that await modelling.
struct Task {
  Slice slice;
  std::shared_ptr<const Ragged<double>> priors;  // per column
  std::uint64_t seed;
  // Separators are looked for at the top, and for as long as they are found.
  enum class Origin : std::uint8_t { table, inliers, separator, clustering } origin;
  bool may_split_wide = true;
  bool follows_interaction = false;

  Index wide_categories() const {
    Index total = 0;
    for (const Column& column : slice.columns()) total += column.is_wide() ? column.size : 0;
    return total;
  }
};

// The groups, with those listed in `merged` made into one, which comes last.
Ragged<int> with_merged(const Ragged<int>& groups, const std::vector<int>& merged) {
  Ragged<int> result;
  std::vector<int> together;
  for (int g = 0; g < groups.size(); ++g) {
    if (std::ranges::binary_search(merged, g)) {
      together.insert(together.end(), groups[g].begin(), groups[g].end());
    } else {
      result.append(groups[g]);
    }
  }
  std::ranges::sort(together);
  result.append(together);
  return result;
}

// Lets the largest slices split their wide columns, for as long as `spare` parameters last.
void ration_wide_splits(std::vector<Task>& tasks, Index spare) {
  std::vector<Task*> by_rows;
  for (Task& task : tasks) {
    const Index categories = task.wide_categories();
    spare -= categories;
    if (categories > 0) by_rows.push_back(&task);
  }
  std::ranges::sort(by_rows, {}, [](Task* task) { return std::pair(-task->slice.rows(), task); });
  for (Task* task : by_rows) {
    spare -= task->wide_categories();
    task->may_split_wide = spare >= 0;
  }
}

// Writes a column's frequencies, or its mean and variance, over zeros. Returns its known cells.
double estimate(const Slice& slice, const Column& column, double* distribution) {
  if (column.size == kReal) {
    const Moments moments(column.cells);
    distribution[0] = moments.mean;
    distribution[1] = moments.variance;
    return static_cast<double>(moments.count);
  }
  const Index* counts = slice.counts().data();
  const auto mass = static_cast<double>(Slice::observed_count(column, counts, slice.rows()));
  const auto share = [&](Index count) { return static_cast<double>(count) / std::max(mass, 1.0); };
  if (column.encoding != Slice::Encoding::indicators) {
    const double unit = share(1);
    for (const double cell : column.cells) {
      if (!std::isnan(cell)) distribution[static_cast<int>(cell)] += unit;
    }
    return mass;
  }
  distribution[0] = share(Slice::implied_count(column, counts, slice.rows()));
  for (int i = column.indicators.begin; i < column.indicators.end; ++i) {
    distribution[slice.category(i)] = share(counts[i]);
  }
  return mass;
}

class Learner {
 public:
  Learner(const Slice& whole, const LearnOptions& options)
      : options_(options),
        logs_(whole.rows()),
        interaction_rows_(std::ssize(whole.columns()) <= kMaxInteractingColumns
                              ? kInteractionShare * static_cast<double>(whole.rows())
                              : HUGE_VAL) {
    table_distributions_ = zero_distributions(whole);
    for (const Column& column : whole.columns()) {
      const std::span<double> distribution = table_distributions_[column.variable];
      const double mass = estimate(whole, column, distribution.data());
      if (column.size == kReal) continue;
      for (double& probability : distribution)
        probability = (probability * mass + 1.0 / column.size) / (mass + 1);
    }
  }

  const Ragged<double>& table_distributions() const { return table_distributions_; }

  // Models the task's slice as `block`, and appends the tasks that this leaves.
  void grow(const Task& task, Block& block, std::vector<Task>& parts) const {
    const Slice& slice = task.slice;
    block.mass = static_cast<double>(slice.rows());
    if (task.origin == Task::Origin::table && split_off_outliers(task, block, parts)) return;
    const bool separated = task.origin == Task::Origin::separator;
    const double evidence = separated ? strict_evidence(slice) : lenient_evidence(slice);
    Ragged<int> groups = dependent_groups(slice, logs_, evidence, !task.may_split_wide);
    const bool interacts = merge_interacting(task, groups);
    for (Index g = 0; g < groups.size(); ++g) {
      const bool lone_category =
          groups.length(g) == 1 && slice.columns()[groups[g][0]].size != kReal;
      if (!lone_category && slice.rows() >= options_.min_rows) {
        const std::uint64_t seed = random_bits(task.seed, static_cast<std::uint64_t>(g));
        std::vector<Task> own = split(slice.with_columns(groups[g]), task.origin, seed);
        for (Task& part : own) part.follows_interaction = interacts;
        if (!own.empty()) {
          block.mixture_sizes.push_back(std::ssize(own));
          std::ranges::move(own, std::back_inserter(parts));
          continue;
        }
      }
      add_leaves(task, groups[g], block);
    }
  }

 private:
  // One far cell would stretch the bins of its column and widen every Gaussian that held it, so
  // such rows get a component of their own.
  bool split_off_outliers(const Task& task, Block& block, std::vector<Task>& parts) const {
    const RowMask outlying = outlying_rows(task.slice);
    if (outlying.empty()) return false;
    Slice rest = task.slice.with_rows(task.slice.complement(outlying));
    const auto priors = std::make_shared<const Ragged<double>>(smoothed_distributions(rest));
    parts.push_back({std::move(rest), priors, task.seed, Task::Origin::inliers});
    parts.push_back(
        {task.slice.with_rows(outlying), task.priors, ~task.seed, Task::Origin::clustering});
    block.mixture_sizes.push_back(2);
    return true;
  }

  // Joins the groups that only look independent in pairs, and tells whether there were any.
  bool merge_interacting(const Task& task, Ragged<int>& groups) const {
    const Slice& slice = task.slice;
    const bool is_large = static_cast<double>(slice.rows()) >= interaction_rows_;
    if (groups.size() < 2 || slice.columns().size() < 3 || !task.may_split_wide ||
        !(is_large || task.follows_interaction)) {
      return false;
    }
    const std::vector<int> interacting = interacting_groups(slice, groups, logs_);
    if (interacting.size() < 2) return false;
    groups = with_merged(groups, interacting);
    return true;
  }

  static Ragged<double> zero_distributions(const Slice& slice) {
    return Ragged<double>::zeros(std::ssize(slice.columns()), [&](Index c) {
      return slice.columns()[c].size == kReal ? 2 : slice.columns()[c].size;
    });
  }

  Ragged<double> smoothed_distributions(const Slice& slice) const {
    Ragged<double> distributions = zero_distributions(slice);
    for (Index c = 0; c < distributions.size(); ++c) {
      const Column& column = slice.columns()[c];
      const double mass = estimate(slice, column, distributions[c].data());
      // A real column's spread can shrink without limit, so the whole table says little about it.
      const double weight = column.is_wide()                    ? column.size
                            : column.size != kReal || mass == 0 ? kTableWeight
                                                                : 0;
      for (Index i = 0; i < distributions.length(c); ++i) {
        distributions[c][i] =
            (mass * distributions[c][i] + weight * table_distributions_[column.variable][i]) /
            (mass + weight);
      }
    }
    return distributions;
  }

  // The tasks of a mixture, or none.
  std::vector<Task> split(const Slice& group, Task::Origin origin, std::uint64_t seed) const {
    std::vector<Slice> slices;
    if (origin != Task::Origin::clustering) slices = split_on_separator(group, logs_, seed);
    origin = slices.empty() ? Task::Origin::clustering : Task::Origin::separator;
    if (slices.empty()) {
      const RowMask marks = cluster(group, seed);
      if (marks.empty()) return {};
      slices.push_back(group.with_rows(marks));
      slices.push_back(group.with_rows(group.complement(marks)));
    }
    const auto priors = std::make_shared<const Ragged<double>>(smoothed_distributions(group));
    std::vector<Task> tasks;
    tasks.reserve(slices.size());
    for (Slice& slice : slices) {
      tasks.push_back({std::move(slice), priors, random_bits(seed, ~Word{tasks.size()}), origin});
    }
    return tasks;
  }

  RowMask cluster(const Slice& group, std::uint64_t seed) const {
    const std::vector<Column>& columns = group.columns();
    if (columns.size() == 1) {
      return split_real_column(group, options_.variance_floors[columns[0].variable],
                               options_.min_rows);
    }
    const Index reals = std::ranges::count(columns, kReal, &Column::size);
    const bool joint = reals == std::ssize(columns) && reals <= kMaxGaussianSize;
    if (joint && (group.rows() < kRowsPerRealColumn * reals || looks_gaussian(group))) return {};
    return cluster_rows(group, logs_, seed);
  }

  // One leaf for each categorical column, and one for the real ones together. That one starts
  // with a diagonal covariance, which EM fills in.
  void add_leaves(const Task& task, std::span<const int> positions, Block& block) const {
    Draft& leaves = block.leaves;
    std::vector<int> reals;
    for (const int position : positions) {
      const Column& column = task.slice.columns()[position];
      if (column.size == kReal) {
        reals.push_back(position);
        continue;
      }
      block.wide_parameters += column.is_wide() ? column.size : 0;
      const Index first = open_leaf(Kind::categorical, {&column.variable, 1}, column.size, leaves);
      leaves.masses.push_back(
          estimate(task.slice, column, &leaves.network.parameters.values[first]));
      std::ranges::copy((*task.priors)[position], &leaves.priors[first]);
    }
    for (Index first = 0; first < std::ssize(reals); first += kMaxGaussianSize) {
      const Index count = lesser(kMaxGaussianSize, std::ssize(reals) - first);
      add_gaussian(task, std::span(reals).subspan(first, count), leaves);
    }
  }

  void add_gaussian(const Task& task, std::span<const int> positions, Draft& leaves) const {
    const Index dimension = std::ssize(positions);
    std::vector<int> variables;
    for (const int position : positions)
      variables.push_back(task.slice.columns()[position].variable);
    const Index first = open_leaf(Kind::gaussian, variables, dimension * (dimension + 1), leaves);
    double& mass = leaves.masses.emplace_back(0);
    for (Index i = 0; i < dimension; ++i) {
      const std::span<const double> prior = (*task.priors)[positions[i]];
      const Moments moments(task.slice.columns()[positions[i]].cells);
      const Index variance = first + dimension + i * (dimension + 1);
      leaves.network.parameters.values[first + i] = moments.count > 0 ? moments.mean : prior[0];
      leaves.network.parameters.values[variance] = moments.variance;
      // The slice above may be wider by any factor, so its variance is weighed in as a logarithm.
      const auto count = static_cast<double>(moments.count);
      const double floor = options_.variance_floors[variables[i]];
      const double trust = moments.count > 1 ? count / (count + kVarianceWeight) : 0;
      leaves.priors[variance] =
          std::pow(moments.variance + floor, trust) * std::pow(prior[1] + floor, 1 - trust);
      mass += count / static_cast<double>(dimension);
    }
  }

  // Returns where the new leaf's parameters start.
  static Index open_leaf(Kind kind, std::span<const int> variables, Index parameters,
                         Draft& leaves) {
    const Index first = std::ssize(leaves.priors);
    leaves.network.kinds.push_back(kind);
    leaves.network.links.append(variables);
    leaves.network.parameters.starts.push_back(first + parameters);
    leaves.network.parameters.values.resize(first + parameters);
    leaves.priors.resize(first + parameters);
    return first;
  }

  const LearnOptions& options_;
  CountLogs logs_;
  double interaction_rows_;
  Ragged<double> table_distributions_;
};

}  // namespace

Draft learn_structure(const Table& table, std::span<const int> sizes, const LearnOptions& options) {
  std::vector<Task> tasks;
  tasks.push_back(
      {Slice(table, sizes, options.ordered), nullptr, options.seed, Task::Origin::table});
  const Learner learner(tasks[0].slice, options);
  tasks[0].priors = std::make_shared<const Ragged<double>>(learner.table_distributions());

  // One depth at a time: its slices are independent, and together no larger than the table.
  std::vector<Block> blocks;
  Index spare_parameters = kMaxWideParameters;
  while (!tasks.empty()) {
    ration_wide_splits(tasks, spare_parameters);
    const Index first = std::ssize(blocks);
    blocks.resize(first + tasks.size());
    double work = 0;
    for (const Task& task : tasks) {
      const BitMatrix bits = task.slice.matrix();
      work += 100.0 * static_cast<double>(bits.words * (bits.width + task.wide_categories()));
    }
    std::vector<std::vector<Task>> parts(tasks.size());
    parallel_for(std::ssize(tasks), work, [&](Index i, int) {
      const Task task = std::move(tasks[i]);
      learner.grow(task, blocks[first + i], parts[i]);
    });
    tasks.clear();
    for (Index i = 0; i < std::ssize(parts); ++i) {
      spare_parameters -= blocks[first + i].wide_parameters;
      blocks[first + i].first_part = std::ssize(blocks) + std::ssize(tasks);
      std::ranges::move(parts[i], std::back_inserter(tasks));
    }
  }
  return assemble(blocks);
}

}  // namespace treesketch::spn
