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

// The kinds, links and parameters of a network, which Python has validated.
using NetworkArrays = std::tuple<Array<std::uint8_t>, RaggedArrays<int>, RaggedArrays<double>>;

spn::Network as_network(const NetworkArrays& arrays) {
  const auto& [kinds, links, parameters] = arrays;
  spn::Network network{{}, as_ragged(links), as_ragged(parameters)};
  for (const std::uint8_t kind : as_span(kinds)) network.kinds.push_back(spn::Kind{kind});
  return network;
}

std::unique_ptr<CompiledSpn> compile(const NetworkArrays& arrays, const Array<int>& sizes,
                                     const std::vector<std::pair<double, double>>& bounds,
                                     bool complete_rows) {
  spn::Network network = as_network(arrays);
  std::vector<spn::Interval> ranges;
  ranges.reserve(bounds.size());
  for (const auto& [low, high] : bounds) ranges.push_back({low, high});
  return without_gil([&] {
    if (!complete_rows) {
      return std::make_unique<CompiledSpn>(std::move(network), as_vector(sizes), ranges);
    }
    spn::Tabulated smaller = spn::tabulate(network, as_vector(sizes));
    return std::make_unique<CompiledSpn>(std::move(smaller.network), smaller.sizes, ranges,
                                         std::move(smaller.joints));
  });
}

Array<double> path_weights(const NetworkArrays& arrays) {
  return to_array(spn::path_weights(as_network(arrays)));
}

py::tuple absorb_leaf_masses(const NetworkArrays& arrays, const Array<double>& log_masses) {
  spn::Network network = as_network(arrays);
  require(log_masses.size() == network.size(), "there must be one mass for each node");
  const double log_total = spn::absorb_leaf_masses(network, as_vector(log_masses));
  return py::make_tuple(to_array(std::move(network.parameters.values)), log_total);
}

Array<double> log_prob(const CompiledSpn& circuit, const Codes& codes, const Array<double>& reals) {
  const spn::Table table = as_table(codes, reals);
  return new_array({codes.rows()}, [&](double* out) { circuit.log_prob(table, out); });
}

py::tuple statistics(const CompiledSpn& circuit, const Codes& codes, const Array<double>& reals,
                     const Weights& weights) {
  const spn::Table table = as_table(codes, reals);
  const double* per_row = row_weights(weights, codes.rows());
  spn::Statistics totals = without_gil([&] { return circuit.statistics(table, per_row); });
  return py::make_tuple(to_array(std::move(totals.moments)), to_array(std::move(totals.masses)),
                        totals.log_likelihood);
}

template <auto Query>
Array<double> distributions(const CompiledSpn& circuit, const Codes& codes,
                            const Array<double>& reals, const Array<int>& columns) {
  const spn::Table table = as_table(codes, reals);
  return new_array({codes.rows(), circuit.layout().categories_of(as_span(columns))},
                   [&](double* out) { (circuit.*Query)(table, as_span(columns), out); });
}

Array<double> summarise_reals(const CompiledSpn& circuit, const Codes& codes,
                              const Array<double>& reals, const Array<int>& variables,
                              std::uint8_t summary, double share) {
  const spn::Table table = as_table(codes, reals);
  return new_array({codes.rows(), Index{variables.size()}}, [&](double* out) {
    circuit.summarise_reals(table, as_span(variables), spn::Summary{summary}, share, out);
  });
}

Array<double> real_means(const CompiledSpn& circuit, const Codes& codes,
                         const Array<double>& reals) {
  const spn::Table table = as_table(codes, reals);
  return new_array({reals.shape(0), reals.shape(1)},
                   [&](double* out) { circuit.real_means(table, out); });
}

py::tuple fills(const CompiledSpn& circuit, const Codes& codes, const Array<double>& reals,
                const Array<int>& columns) {
  const spn::Table table = as_table(codes, reals);
  spn::Fills found = without_gil([&] { return circuit.fills(table, as_span(columns)); });
  return py::make_tuple(std::move(found.modes), std::move(found.of_one_path),
                        to_array(std::move(found.doubts)));
}

py::tuple complete(const CompiledSpn& circuit, const Codes& codes, const Array<double>& reals,
                   std::uint64_t seed, bool leaf_modes) {
  const spn::Table table = as_table(codes, reals);
  const spn::Choice leaves = leaf_modes ? spn::Choice::likeliest : spn::Choice::draw;
  Array<double> filled({reals.shape(0), reals.shape(1)});
  double* out = filled.mutable_data();
  Codes completed = without_gil([&] { return circuit.complete(table, seed, leaves, out); });
  return py::make_tuple(std::move(completed), filled);
}

RaggedArrays<Index> route(const CompiledSpn& circuit, const Codes& codes,
                          const Array<double>& reals, std::uint64_t seed, const Array<int>& nodes) {
  const spn::Table table = as_table(codes, reals);
  return to_arrays(without_gil([&] { return circuit.route(table, seed, as_span(nodes)); }));
}

py::tuple learn(const Codes& codes, const Array<double>& reals, const Array<int>& sizes,
                const Array<std::uint8_t>& ordered, Index min_rows,
                const Array<double>& variance_floors, std::uint64_t seed) {
  const spn::Table table = as_table(codes, reals);
  const spn::LearnOptions options{min_rows, as_vector(variance_floors), as_vector(ordered), seed};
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
      .def(py::init(&compile))
      .def("log_prob", &log_prob)
      .def("statistics", &statistics)
      .def("posteriors", &distributions<&CompiledSpn::posteriors>)
      .def("leave_one_out", &distributions<&CompiledSpn::leave_one_out>)
      .def("summarise_reals", &summarise_reals)
      .def("real_means", &real_means)
      .def("fills", &fills)
      .def("complete", &complete)
      .def("route", &route);
  module.def("learn_spn", &learn);
  module.def("spn_path_weights", &path_weights);
  module.def("spn_absorb_leaf_masses", &absorb_leaf_masses);
}

}  // namespace treesketch
