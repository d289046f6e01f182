#include "bindings/arrays.hpp"
#include "solve/whiten.hpp"

namespace treesketch {
namespace {

Tensors make_tensors(const Array<int>& parents, const Array<int>& sizes, const Array<int>& below,
                     const Array<int>& above, const Array<double>& values) {
  require(values.size() > 0, "the tensors have no entries");
  return {Tree(as_vector(parents)), as_vector(sizes), as_vector(below), as_vector(above),
          as_vector(values)};
}

// A read-only view that keeps its owner alive.
RaggedArrays<double> entries(const py::object& owner) {
  const auto& values = owner.cast<const Tensors&>().values;
  Array<double> view(std::ssize(values.values), values.values.data(), owner);
  view.attr("setflags")(false);
  return {to_array(values.starts), view};
}

// Lists of matrices cross as their heights and a Ragged of their entries.
py::tuple matrices_state(const EdgeMaps& maps) {
  std::vector<int> heights;
  Ragged<double> flat;
  for (const Matrix& map : maps) {
    heights.push_back(static_cast<int>(map.rows()));
    flat.append(std::span(map.data(), map.size()));
  }
  return py::make_tuple(to_array(std::move(heights)), to_arrays(std::move(flat)));
}

EdgeMaps matrices_of(const py::handle& state) {
  const auto [heights, arrays] = state.cast<std::pair<std::vector<int>, RaggedArrays<double>>>();
  const auto flat = as_ragged(arrays);
  EdgeMaps maps;
  for (Index i = 0; i < flat.size(); ++i) {
    maps.emplace_back(
        ConstMatrixView(flat[i].data(), heights.at(i), flat.length(i) / greater(1, heights[i])));
  }
  return maps;
}

// The maps, then the edges' ranks and spectra.
py::tuple findings(Bonds bonds) {
  Ragged<double> spectra;
  for (const Vector& spectrum : bonds.spectra)
    spectra.append(std::span(spectrum.data(), spectrum.size()));
  return py::make_tuple(std::move(bonds.maps), to_array(std::move(bonds.ranks)),
                        to_arrays(std::move(spectra)));
}

}  // namespace

void register_solve(py::module_& module) {
  py::class_<BondMaps>(module, "BondMaps")
      .def(py::pickle(
          [](const BondMaps& maps) {
            return py::make_tuple(matrices_state(maps.below), matrices_state(maps.above));
          },
          [](const py::tuple& state) {
            return BondMaps{matrices_of(state[0]), matrices_of(state[1])};
          }));

  py::class_<Tensors>(module, "Tensors")
      .def(py::init(&make_tensors))
      .def_property_readonly("below",
                             [](const Tensors& tensors) { return to_array(tensors.below); })
      .def_property_readonly("above",
                             [](const Tensors& tensors) { return to_array(tensors.above); })
      .def(py::pickle(
          [](const Tensors& t) -> py::tuple {
            return py::make_tuple(t.tree.parents, t.sizes, t.below, t.above,
                                  to_array(t.values.values));
          },
          [](const py::tuple& state) {
            using Ints = Array<int>;
            return std::apply(make_tensors,
                              state.cast<std::tuple<Ints, Ints, Ints, Ints, Array<double>>>());
          }))
      .def_property_readonly("entries", &entries)
      .def("parent_tables",
           [](const Tensors& tensors) {
             auto tables = without_gil([&] { return parent_tables(tensors); });
             return std::pair(to_array(std::move(tables.first.values)),
                              to_array(std::move(tables.second.values)));
           })
      .def("project",
           [](const Tensors& tensors, const BondMaps& maps) {
             return without_gil([&] { return project(tensors, maps.below, maps.above); });
           })
      .def("slice",
           [](const Tensors& tensors, int first, const Array<int>& below, const Array<int>& above) {
             return without_gil(
                 [&] { return slice(tensors, first, as_vector(below), as_vector(above)); });
           });

  module.def("form_systems", [](const Tensors& nodes, const RaggedArrays<double>& edges,
                                const Array<int>& ranks, const Array<double>& thresholds) {
    return findings(without_gil([&] {
      return form_systems(nodes, as_ragged(edges), as_vector(ranks), as_vector(thresholds));
    }));
  });
  using Grams = std::optional<std::pair<RaggedArrays<double>, RaggedArrays<double>>>;
  module.def("whiten", [](const Array<int>& below, const Array<int>& above,
                          const RaggedArrays<double>& cross, const Grams& grams, double ridge,
                          const Array<int>& ranks, double rows, double margin) {
    EdgeMoments moments{as_vector(below), as_vector(above), as_ragged(cross), {}, {}};
    if (grams) {
      moments.below_gram = as_ragged(grams->first);
      moments.above_gram = as_ragged(grams->second);
    }
    std::vector<double> noise;
    auto found = findings(without_gil(
        [&] { return whiten(moments, {rows, ridge, margin}, as_vector(ranks), noise); }));
    return py::make_tuple(found, to_array(std::move(noise)));
  });
}

}  // namespace treesketch
