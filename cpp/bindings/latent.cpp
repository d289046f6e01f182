#include "bindings/arrays.hpp"
#include "latent/engine.hpp"
#include "latent/max_product.hpp"
#include "latent/trainer.hpp"

namespace treesketch {
namespace {

LatentShape as_shape(const Array<int>& parents, const Array<int>& sizes, const Array<int>& states) {
  return {as_vector(parents), as_vector(sizes), as_span(states)};
}

// A new array, which fill(its data) writes without the GIL.
template <class Fill>
Array<double> filled(const std::vector<Index>& shape, Fill fill) {
  Array<double> result(shape);
  double* out = result.mutable_data();
  without_gil([&] { fill(out); });
  return result;
}

// Binds a query that gives each row the distributions of some columns.
template <auto Query>
Array<double> distributions(const LatentEngine& engine, const Codes& codes,
                            const Array<int>& columns) {
  Index width = 0;
  for (const int column : as_span(columns)) width += engine.shape().sizes.at(column);
  return filled({codes.rows(), width},
                [&](double* out) { (engine.*Query)(codes, as_span(columns), out); });
}

// Rows compiled for one trainer.
struct Circuits {
  std::span<const Circuit> used_by(const LatentTrainer& trainer) const {
    require(&trainer == owner, "the rows were compiled for another trainer");
    return circuits;
  }

  const LatentTrainer* owner;
  std::vector<Circuit> circuits;
};

Circuits compile(const LatentTrainer& trainer, const Codes& codes, const Weights& weights,
                 Index rows_each) {
  const double* per_row = row_weights(weights, codes.rows());
  return {&trainer, without_gil([&] {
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
  return filled({trainer.shape().entries},
                [&](double* out) { trainer.expect(codes, per_row, out); });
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
             return filled({codes.rows()}, [&](double* out) { engine.log_prob(codes, out); });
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

  module.attr("MAX_CIRCUIT_ROWS") = kMaxCircuitRows;
  py::class_<Circuits>(module, "Circuits").def("__len__", [](const Circuits& compiled) {
    return compiled.circuits.size();
  });

  py::class_<LatentTrainer>(module, "LatentTrainer")
      .def(py::init([](const Array<int>& parents, const Array<int>& sizes, const Array<int>& states,
                       const Array<double>& start, const Array<double>& base) {
        return without_gil([&] {
          return LatentTrainer(as_shape(parents, sizes, states), as_span(start), as_span(base));
        });
      }))
      .def("compile", &compile, py::keep_alive<0, 1>())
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
             return filled({trainer.shape().entries},
                           [&](double* out) { trainer.kept_counts(out); });
           })
      .def("expect", &expect)
      .def("maximise",
           [](LatentTrainer& trainer, const Array<double>& counts) {
             without_gil([&] { trainer.maximise(as_span(counts)); });
           })
      .def("tables", [](const LatentTrainer& trainer) {
        return filled({trainer.shape().entries}, [&](double* out) { trainer.tables(out); });
      });
}

}  // namespace treesketch
