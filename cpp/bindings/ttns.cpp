#include "bindings/arrays.hpp"
#include "ttns/algebra.hpp"
#include "ttns/engine.hpp"

namespace treesketch {
namespace {

template <class Fill>
Array<double> per_row(const Codes& codes, Index width, Fill fill) {
  Array<double> out({codes.rows(), width});
  double* values = out.mutable_data();
  without_gil([&] { fill(values); });
  return out;
}

}  // namespace

void register_ttns(py::module_& module) {
  py::class_<TtnsEngine>(module, "TtnsEngine")
      .def(py::init([](const Tensors& cores, const Array<double>& guard) {
        return without_gil([&] { return std::make_unique<TtnsEngine>(cores, as_span(guard)); });
      }))
      .def("evaluate",
           [](const TtnsEngine& chain, const Codes& codes) {
             return per_row(codes, 2, [&](double* out) { chain.evaluate(codes, out); });
           })
      .def("score",
           [](const TtnsEngine& chain, const Codes& codes, double floor) {
             return per_row(codes, 2, [&](double* out) { chain.score(codes, floor, out); });
           })
      .def("posteriors",
           [](const TtnsEngine& chain, const Codes& codes, const Array<int>& columns) {
             Index width = 0;
             for (const int column : as_span(columns)) width += codes.sizes().at(column);
             return per_row(codes, width,
                            [&](double* out) { chain.posteriors(codes, as_span(columns), out); });
           })
      .def("complete", &TtnsEngine::complete, py::call_guard<py::gil_scoped_release>());

  module.def("pairwise_cores",
             [](const Array<int>& parents, const Array<int>& sizes, const Array<int>& ranks,
                const RaggedArrays<double>& at_parent, const RaggedArrays<double>& at_child) {
               return pairwise_cores(Tree(as_vector(parents)), as_vector(sizes), as_vector(ranks),
                                     as_ragged(at_parent), as_ragged(at_child));
             });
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
