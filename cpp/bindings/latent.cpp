#include "bindings/arrays.hpp"
#include "latent/law.hpp"

namespace treesketch {
namespace {

LatentShape as_shape(const Array<int>& parents, const Array<int>& sizes, const Array<int>& states) {
  return {as_vector(parents), as_vector(sizes), as_span(states)};
}

Array<double> log_prob(const LatentLaw& law, const Codes& codes) {
  Array<double> result(codes.rows());
  double* out = result.mutable_data();
  without_gil([&] { law.log_prob(codes, out); });
  return result;
}

Array<double> posteriors(const LatentLaw& law, const Codes& codes, const Array<int>& columns) {
  Index width = 0;
  for (const int column : as_span(columns)) width += law.shape().sizes.at(column);
  Array<double> result({codes.rows(), width});
  double* out = result.mutable_data();
  without_gil([&] { law.posteriors(codes, as_span(columns), out); });
  return result;
}

}  // namespace

void register_latent(py::module_& module) {
  py::class_<LatentLaw>(module, "LatentLaw")
      .def(py::init([](const Array<int>& parents, const Array<int>& sizes, const Array<int>& states,
                       const Array<double>& tables) {
        return std::make_unique<LatentLaw>(as_shape(parents, sizes, states), as_span(tables));
      }))
      .def("log_prob", &log_prob)
      .def("posteriors", &posteriors)
      .def("complete", &LatentLaw::complete, py::call_guard<py::gil_scoped_release>());
}

}  // namespace treesketch
