// Fitting tables: the tree model's smoothing and E-step, and EM for latent trees.
#include <algorithm>

#include "bindings/arrays.hpp"
#include "latent/trainer.hpp"
#include "tree_model/holes.hpp"
#include "tree_model/smoothing.hpp"

namespace treesketch {
namespace {

// Rows compiled for trainers of one shape.
struct Circuits {
  std::span<const Circuit> used_by(const LatentTrainer& trainer) const {
    const LatentShape& other = trainer.shape();
    require(shape.tree.parents == other.tree.parents && shape.sizes == other.sizes &&
                std::ranges::equal(shape.nodes, other.nodes, {}, &LatentNode::states,
                                   &LatentNode::states),
            "the rows were compiled for another shape of tree");
    return circuits;
  }

  LatentShape shape;
  std::vector<Circuit> circuits;
};

Circuits compile(const LatentTrainer& trainer, const Codes& codes, const Weights& weights,
                 Index rows_each) {
  const double* per_row = row_weights(weights, codes.rows());
  return {trainer.shape(), without_gil([&] {
            const Index affordable = greater(affordable_rows(trainer.shape(), codes), 64);
            return trainer.compile(codes, per_row,
                                   {0, codes.rows(), lesser(rows_each, affordable)});
          })};
}

// A step for each row of `picks`, whose StepSizes are the same row of `sizes`.
double take_steps(LatentTrainer& trainer, const Circuits& compiled, const Array<Index>& picks,
                  const Array<float>& sizes) {
  const auto circuits = compiled.used_by(trainer);
  const auto size = sizes.unchecked<2>();
  require(picks.ndim() == 2 && size.shape(0) == picks.shape(0) && size.shape(1) == 3,
          "each step needs three sizes");
  std::vector<const Circuit*> picked;
  for (const Index pick : as_span(picks)) {
    require(pick >= 0 && pick < std::ssize(circuits), "a circuit's number is out of range");
    picked.push_back(&circuits[pick]);
  }
  const Index per_step = picks.shape(1);
  return without_gil([&] {
    double log_likelihood = 0;
    for (Index i = 0; i < size.shape(0); ++i) {
      log_likelihood += trainer.step(std::span(picked).subspan(i * per_step, per_step),
                                     {size(i, 0), size(i, 1), size(i, 2)});
    }
    return log_likelihood;
  });
}

Array<double> expect(LatentTrainer& trainer, const Codes& codes, const Weights& weights) {
  const double* per_row = row_weights(weights, codes.rows());
  return new_array({trainer.shape().entries},
                   [&](double* out) { trainer.expect(codes, per_row, out); });
}

void register_tree_model(py::module_& module) {
  module.def(
      "smoothed_conditionals", [](const RaggedArrays<double>& counts, const Array<int>& widths) {
        return to_array(without_gil(
            [&] { return smoothed_conditionals(as_ragged(counts), as_span(widths)).values; }));
      });
  module.def("tree_conditionals", [](const Array<int>& parents, const Array<int>& sizes,
                                     const RaggedArrays<double>& counts) {
    return to_array(without_gil([&] {
      return tree_conditionals(Tree(as_vector(parents)), as_span(sizes), as_ragged(counts)).values;
    }));
  });
  module.def(
      "expected_hole_counts", [](const Codes& codes, const Weights& weights,
                                 const Array<int>& parents, const RaggedArrays<double>& tables) {
        const double* per_row = row_weights(weights, codes.rows());
        return to_array(without_gil([&] {
          return expected_hole_counts(codes, per_row, Tree(as_vector(parents)), as_ragged(tables));
        }));
      });
}

}  // namespace

void register_em(py::module_& module) {
  register_tree_model(module);
  module.attr("MAX_CIRCUIT_ROWS") = kMaxCircuitRows;
  py::class_<Circuits>(module, "Circuits").def("__len__", [](const Circuits& compiled) {
    return compiled.circuits.size();
  });

  py::class_<LatentTrainer>(module, "LatentTrainer")
      .def(py::init([](const Array<int>& parents, const Array<int>& sizes, const Array<int>& states,
                       const Array<double>& start, const Array<double>& base) {
        return without_gil([&] {
          return LatentTrainer({as_vector(parents), as_vector(sizes), as_span(states)},
                               as_span(start), as_span(base));
        });
      }))
      .def("compile", &compile)
      .def("take_steps", &take_steps)
      .def("score",
           [](LatentTrainer& trainer, const Circuits& compiled) {
             return without_gil([&] { return trainer.score(compiled.used_by(trainer)); });
           })
      .def("keep", &LatentTrainer::keep, py::call_guard<py::gil_scoped_release>())
      .def("restore", &LatentTrainer::restore, py::call_guard<py::gil_scoped_release>())
      .def("shrink", &LatentTrainer::shrink)
      .def("kept_counts",
           [](const LatentTrainer& trainer) {
             return new_array({trainer.shape().entries},
                              [&](double* out) { trainer.kept_counts(out); });
           })
      .def("expect", &expect)
      .def("maximise",
           [](LatentTrainer& trainer, const Array<double>& counts) {
             without_gil([&] { trainer.maximise(as_span(counts)); });
           })
      .def("tables", [](const LatentTrainer& trainer) {
        return new_array({trainer.shape().entries}, [&](double* out) { trainer.tables(out); });
      });
}

}  // namespace treesketch
