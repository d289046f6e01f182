#include "bindings/count_request.hpp"
#include "counting/information.hpp"

namespace treesketch {

void register_counts(py::module_& module) {
  module.def("cross_counts", [](const Codes& codes, const Weights& weights,
                                const RaggedArrays<int>& groups, const Array<Index>& axes) {
    const double* per_row = row_weights(weights, codes.rows());
    const auto requests = as_table_axes(axes);
    return to_arrays(
        without_gil([&] { return cross_counts(codes, per_row, as_ragged(groups), requests); }));
  });
  module.def("fill_information", [](const Array<int>& sizes, const Array<Index>& tiles,
                                    const Array<double>& tables, double mass,
                                    py::array_t<float, py::array::c_style>& information) {
    require(information.size() == sizes.size() * sizes.size(), "the matrix must be d x d");
    float* out = information.mutable_data();
    const auto requests = as_table_axes(tiles);
    without_gil([&] { fill_information(as_vector(sizes), requests, tables.data(), mass, out); });
  });
  module.def("count_information",
             [](const Codes& codes, const Weights& weights, const Array<Index>& tiles, double mass,
                py::array_t<float, py::array::c_style>& information) {
               require(information.size() == Index{codes.columns()} * codes.columns(),
                       "the matrix must be d x d");
               const double* per_row = row_weights(weights, codes.rows());
               float* out = information.mutable_data();
               const auto requests = as_table_axes(tiles);
               without_gil([&] { count_information(codes, per_row, requests, mass, out); });
             });
  module.def("table_information",
             [](const RaggedArrays<double>& tables, const Array<int>& heights) {
               return to_array(table_information(as_ragged(tables), as_span(heights)));
             });
}

}  // namespace treesketch
