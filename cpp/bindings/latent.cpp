#include "bindings/arrays.hpp"
#include "latent/engine.hpp"
#include "latent/max_product.hpp"
#include "queries/left_out.hpp"

namespace treesketch {
namespace {

LatentShape as_shape(const Array<int>& parents, const Array<int>& sizes, const Array<int>& states) {
  return {as_vector(parents), as_vector(sizes), as_span(states)};
}

// Binds a query that gives each row the distributions of some columns.
template <auto Query>
Array<double> distributions(const LatentEngine& engine, const Codes& codes,
                            const Array<int>& columns) {
  const Index width = total_categories(codes, as_span(columns));
  return new_array({codes.rows(), width},
                   [&](double* out) { (engine.*Query)(codes, as_span(columns), out); });
}

}  // namespace

void register_latent(py::module_& module) {
  module.def("max_product", [](const Array<int>& parents, const Array<int>& sizes,
                               const Array<int>& states, const Array<double>& tables) {
    return to_array(max_product(as_shape(parents, sizes, states), as_span(tables)));
  });
  py::class_<LatentEngine>(module, "LatentEngine")
      .def(py::init([](const Array<int>& parents, const Array<int>& sizes, const Array<int>& states,
                       const Array<double>& tables) {
        return std::make_unique<LatentEngine>(as_shape(parents, sizes, states), as_span(tables));
      }))
      .def("log_prob",
           [](const LatentEngine& engine, const Codes& codes) {
             return new_array({codes.rows()}, [&](double* out) { engine.log_prob(codes, out); });
           })
      .def("posteriors", &distributions<&LatentEngine::posteriors>)
      .def("leave_one_out", &distributions<&LatentEngine::leave_one_out>)
      .def("fill",
           [](const LatentEngine& engine, const Codes& codes, const Array<int>& columns) {
             return without_gil([&] { return engine.fill(codes, as_span(columns)); });
           })
      .def("restricted",
           [](const LatentEngine& engine, const Array<double>& weights) {
             return without_gil([&] { return engine.restricted(as_span(weights)); });
           })
      .def("tables",
           [](const py::object& self) {
             const auto tables = self.cast<const LatentEngine&>().tables();
             return Array<double>(std::ssize(tables), tables.data(), self);
           })
      .def("complete", &LatentEngine::complete, py::call_guard<py::gil_scoped_release>());
}

}  // namespace treesketch
