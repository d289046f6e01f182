#include "bindings/count_request.hpp"
#include "counting/dependencies.hpp"
#include "sketch/projected.hpp"
#include "sketch/recursive.hpp"
#include "solve/systems.hpp"

namespace treesketch {

void register_sketch(py::module_& module) {
  module.def("sketch_recursively", [](const Codes& codes, const Weights& weights,
                                      const Tensors& left, const Tensors& right, int gram_step) {
    const double* per_row = row_weights(weights, codes.rows());
    auto sums =
        without_gil([&] { return sketch_recursively(codes, per_row, left, right, gram_step); });
    return std::tuple(to_array(std::move(sums.nodes.values)),
                      to_array(std::move(sums.below_gram.values)),
                      to_array(std::move(sums.above_gram.values)));
  });
  module.def("sketch_projected",
             [](const Codes& codes, const Weights& weights, const Array<int>& parents,
                const RaggedArrays<int>& groups, const Array<Index>& sides, const BondMaps& maps) {
               const double* per_row = row_weights(weights, codes.rows());
               const auto requests = as_table_axes(sides);
               return to_array(without_gil([&] {
                 return sketch_projected(codes, per_row, Tree(as_vector(parents)),
                                         as_ragged(groups), requests, maps.below, maps.above)
                     .values.values;
               }));
             });
  module.def("missed_pairs", [](const Codes& codes, const Weights& weights,
                                const Array<int>& parents, const RaggedArrays<double>& tables,
                                int reach) {
    const double* per_row = row_weights(weights, codes.rows());
    std::vector<int> ends;
    std::vector<double> excess;
    for (const MissedPair& pair : without_gil([&] {
           return missed_pairs(codes, per_row, Tree(as_vector(parents)), as_ragged(tables), reach);
         })) {
      ends.insert(ends.end(), {pair.a, pair.b});
      excess.push_back(pair.excess);
    }
    return std::pair(to_array(std::move(ends)).reshape({-1, 2}), to_array(std::move(excess)));
  });
  module.def("carried_columns", [](const Array<int>& parents, const Array<int>& pairs, int most) {
    auto carried = without_gil(
        [&] { return carried_columns(Tree(as_vector(parents)), as_span(pairs), most); });
    return std::pair(to_arrays(std::move(carried.first)), to_arrays(std::move(carried.second)));
  });
}

}  // namespace treesketch
