#include "bindings/arrays.hpp"
#include "queries/surprise.hpp"

namespace treesketch {

void register_queries(py::module_& module) {
  module.def("surprises", [](const Codes& codes, const Array<int>& columns,
                             const Array<double>& distributions) {
    Index width = 0;
    for (const int column : as_span(columns)) width += codes.sizes().at(column);
    require(distributions.size() == codes.rows() * width, "the distributions do not fit the rows");
    Array<double> result({columns.size(), static_cast<py::ssize_t>(codes.rows())});
    double* out = result.mutable_data();
    without_gil([&] { surprises(codes, as_span(columns), distributions.data(), out); });
    return result;
  });
}

}  // namespace treesketch
