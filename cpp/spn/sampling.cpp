// Draws from a network given the observed cells: rows are routed down, then leaves fill the holes.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "spn/router.hpp"

namespace treesketch::spn {
namespace {

bool is_constant(const Word* plane, Index rows) {
  const Word expected = -(plane[0] & 1);
  const Index whole = rows / 64;
  return std::all_of(plane, plane + whole, [&](Word word) { return word == expected; }) &&
         (rows % 64 == 0 || (plane[whole] ^ expected) << (64 - rows % 64) == 0);
}

bool has_equal_rows(const Table& table) {
  const CodesView& codes = table.codes.view();
  for (int column = 0; column < codes.columns; ++column) {
    if (codes.has_missing[column] && !is_constant(codes.missing(column), codes.rows)) return false;
    for (int bit = 0; bit < codes.bits(column); ++bit) {
      if (!is_constant(codes.plane(column, bit), codes.rows)) return false;
    }
  }
  for (int column = 0; column < table.real_columns; ++column) {
    const double* cells = table.real(column);
    if (std::memcmp(cells, cells + 1, (codes.rows - 1) * sizeof(double)) != 0) return false;
  }
  return true;
}

// The weights of the sums given the table's first row, laid out like the parameters.
std::vector<double> weights_given_first_row(const CompiledSpn& circuit, const Table& table) {
  const Program& program = circuit.program();
  Workspace space(circuit, Workspace::Passes::both);
  space.load(table, 0);
  if (space.informative_rows() == 0) return {};
  space.ascend();
  std::vector<double> weights(circuit.network().parameters.values.size());
  for (int s = program.step_count - 1; s >= 0; --s) {
    const Step& step = program.steps[s];
    if (step.kind != Step::Kind::sum) continue;
    const double* shares = space.shares_of(s);
    for (int i = 0; i < step.links.size(); ++i) {
      weights[step.first_parameter + i] = shares[Index{i} * kBatchRows];
    }
  }
  return weights;
}

// Runs task(workspace, router) on each batch, once its rows have been routed.
template <class Task>
void for_each_routed_batch(const CompiledSpn& circuit, const Table& table, std::uint64_t seed,
                           const std::vector<double>& shared_weights, Task task) {
  std::vector<std::optional<Router>> routers(thread_count());
  for_each_batch(circuit, table, Workspace::Passes::both, [&](Workspace& space, int worker) {
    std::optional<Router>& slot = routers[worker];
    Router& router = slot ? *slot : slot.emplace(circuit.program());
    const double* weights = space.informative_rows() == 0 ? circuit.program().parameters
                            : shared_weights.empty()      ? nullptr
                                                          : shared_weights.data();
    if (weights == nullptr) space.ascend();
    router.start(space, seed, Choice::draw, weights);
    router.advance_to(0);
    task(space, router);
  });
}

}  // namespace

Codes CompiledSpn::complete(const Table& table, std::uint64_t seed, Choice leaves,
                            double* reals) const {
  check(table);
  Codes completed(layout_.sizes, table.rows());
  // Many draws given one condition need only one upward pass.
  const bool repeats = table.rows() > kBatchRows && has_equal_rows(table);
  const auto weights = repeats ? weights_given_first_row(*this, table) : std::vector<double>();
  for_each_routed_batch(*this, table, seed, weights, [&](Workspace& space, const Router& router) {
    router.fill_categories(leaves);
    router.fill_reals(leaves);
    for (int column = 0; column < completed.columns(); ++column) {
      if (layout_.sizes[column] > 1) space.pack_codes(column, completed);
    }
    const Batch& batch = space.batch();
    for (Index column = 0; column < table.real_columns; ++column) {
      std::copy_n(batch.reals + column * kBatchRows, batch.rows,
                  reals + column * table.rows() + space.first_row());
    }
  });
  return completed;
}

Ragged<Index> CompiledSpn::route(const Table& table, std::uint64_t seed,
                                 std::span<const int> nodes) const {
  const Index batches = ceil_div(table.rows(), kBatchRows);
  std::vector<Word> arrivals(nodes.size() * batches);
  for_each_routed_batch(*this, table, seed, {}, [&](const Workspace& space, const Router& router) {
    const Word possible = space.possible_rows();
    for (Index i = 0; i < std::ssize(nodes); ++i) {
      arrivals[i * batches + space.first_row() / kBatchRows] =
          router.rows_at(compiled_.step_of[nodes[i]]) & possible;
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
