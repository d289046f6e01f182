#include "bindings/arrays.hpp"
#include "ttns/algebra.hpp"
#include "ttns/engine.hpp"

namespace treesketch {

void register_ttns(py::module_& module) {
  py::class_<TtnsEngine>(module, "TtnsEngine")
      .def(py::init([](const Tensors& cores, const Array<double>& guard) {
        return without_gil([&] { return std::make_unique<TtnsEngine>(cores, as_span(guard)); });
      }))
      .def("evaluate",
           [](const TtnsEngine& engine, const Codes& codes) {
             return new_array({codes.rows(), 2}, [&](double* out) { engine.evaluate(codes, out); });
           })
      .def("score",
           [](const TtnsEngine& engine, const Codes& codes, double floor) {
             return new_array({codes.rows(), 2},
                              [&](double* out) { engine.score(codes, floor, out); });
           })
      .def("posteriors",
           [](const TtnsEngine& engine, const Codes& codes, const Array<int>& columns,
              bool ignores_own_cell) {
             Index width = 0;
             for (const int column : as_span(columns)) width += codes.sizes().at(column);
             return new_array({codes.rows(), width}, [&](double* out) {
               engine.posteriors(codes, as_span(columns), ignores_own_cell, out);
             });
           })
      .def("fill",
           [](const TtnsEngine& engine, const Codes& codes, double floor,
              const Array<int>& columns) {
             return without_gil([&] { return engine.fill(codes, floor, as_span(columns)); });
           })
      .def("complete", &TtnsEngine::complete, py::call_guard<py::gil_scoped_release>());

  module.def("inner", [](const Tensors& a, const Tensors& b) {
    Inner result = without_gil([&] { return inner(a, b); });
    return std::pair(result.sign, to_array(std::move(result.log_factors)));
  });
  module.def("log_relative_distance", &log_relative_distance,
             py::call_guard<py::gil_scoped_release>());
  module.def("truncate", [](const Tensors& cores, const Array<int>& ranks, double tolerance) {
    std::vector<double> dropped;
    Tensors result =
        without_gil([&] { return truncate(cores, as_vector(ranks), tolerance, dropped); });
    return std::pair(std::move(result), to_array(std::move(dropped)));
  });
}

}  // namespace treesketch
