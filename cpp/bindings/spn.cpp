#include <algorithm>
#include <memory>

#include "bindings/arrays.hpp"
#include "spn/compiled.hpp"
#include "spn/learn.hpp"
#include "spn/tabulate.hpp"

namespace treesketch {
namespace {

using spn::CompiledSpn;

spn::Table as_table(const Codes& codes, const Array<double>& reals) {
  require(reals.ndim() == 2 && reals.shape(1) == codes.rows(), "reals must be (columns, rows)");
  return {codes, reals.data(), static_cast<int>(reals.shape(0))};
}

Array<double> like(const Array<double>& reals) {
  return Array<double>({reals.shape(0), reals.shape(1)});
}

// Python has validated the network.
std::unique_ptr<CompiledSpn> make_circuit(const Array<std::uint8_t>& kinds,
                                          const RaggedArrays<int>& links,
                                          const RaggedArrays<double>& parameters,
                                          const Array<int>& sizes, bool complete_rows) {
  spn::Network network{{}, as_ragged(links), as_ragged(parameters)};
  for (const std::uint8_t kind : as_span(kinds)) network.kinds.push_back(spn::Kind{kind});
  return without_gil([&] {
    if (!complete_rows) return std::make_unique<CompiledSpn>(std::move(network), as_vector(sizes));
    spn::Tabulated smaller = spn::tabulate(network, as_vector(sizes));
    return std::make_unique<CompiledSpn>(std::move(smaller.network), smaller.sizes,
                                         std::move(smaller.joints));
  });
}

Array<double> log_prob(const CompiledSpn& circuit, const Codes& codes, const Array<double>& reals) {
  const spn::Table table = as_table(codes, reals);
  Array<double> scores(codes.rows());
  double* out = scores.mutable_data();
  without_gil([&] { circuit.log_prob(table, out); });
  return scores;
}

py::tuple statistics(const CompiledSpn& circuit, const Codes& codes, const Array<double>& reals,
                     const Weights& weights) {
  const spn::Table table = as_table(codes, reals);
  const double* per_row = row_weights(weights, codes.rows());
  spn::Statistics totals = without_gil([&] { return circuit.statistics(table, per_row); });
  return py::make_tuple(to_array(std::move(totals.moments)), to_array(std::move(totals.masses)),
                        totals.log_likelihood);
}

py::tuple posteriors(const CompiledSpn& circuit, const Codes& codes, const Array<double>& reals,
                     const std::vector<int>& columns) {
  const spn::Table table = as_table(codes, reals);
  Index width = 0;
  for (const int column : columns) width += codes.sizes().at(column);
  Array<double> distributions({codes.rows(), width});
  double* targets = distributions.mutable_data();
  Array<double> means = like(reals);
  double* out = means.mutable_data();
  without_gil([&] { circuit.posteriors(table, columns, targets, out); });
  return py::make_tuple(distributions, means);
}

py::tuple complete(const CompiledSpn& circuit, const Codes& codes, const Array<double>& reals,
                   std::uint64_t seed) {
  const spn::Table table = as_table(codes, reals);
  Array<double> filled = like(reals);
  double* out = filled.mutable_data();
  Codes completed = without_gil([&] { return circuit.complete(table, seed, out); });
  return py::make_tuple(std::move(completed), filled);
}

RaggedArrays<Index> route(const CompiledSpn& circuit, const Codes& codes,
                          const Array<double>& reals, std::uint64_t seed, const Array<int>& nodes) {
  const spn::Table table = as_table(codes, reals);
  return to_arrays(without_gil([&] { return circuit.route(table, seed, as_span(nodes)); }));
}

py::tuple learn(const Codes& codes, const Array<double>& reals, const Array<int>& sizes,
                Index min_rows, const Array<double>& variance_floors, std::uint64_t seed) {
  const spn::Table table = as_table(codes, reals);
  const spn::LearnOptions options{min_rows, as_vector(variance_floors), seed};
  spn::Draft draft =
      without_gil([&] { return spn::learn_structure(table, as_span(sizes), options); });
  std::vector<Index> kinds(draft.network.kinds.size());
  std::ranges::transform(draft.network.kinds, kinds.begin(),
                         [](spn::Kind kind) { return static_cast<Index>(kind); });
  return py::make_tuple(to_array(std::move(kinds)), to_arrays(std::move(draft.network.links)),
                        to_arrays(std::move(draft.network.parameters)),
                        to_array(std::move(draft.masses)), to_array(std::move(draft.priors)));
}

}  // namespace

void register_spn(py::module_& module) {
  py::class_<CompiledSpn>(module, "CompiledSpn")
      .def(py::init(&make_circuit))
      .def("log_prob", &log_prob)
      .def("statistics", &statistics)
      .def("posteriors", &posteriors)
      .def("complete", &complete)
      .def("route", &route);
  module.def("learn_spn", &learn);
}

}  // namespace treesketch
