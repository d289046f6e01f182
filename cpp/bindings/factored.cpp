#include "bindings/arrays.hpp"
#include "factored/engine.hpp"
#include "factored/trainer.hpp"

namespace treesketch {
namespace {

template <bool LeavesOneOut>
Array<double> distributions(const FactoredEngine& engine, const Codes& codes,
                            const Array<int>& columns) {
  Index width = 0;
  for (const int column : as_span(columns)) width += engine.shape().sizes.at(column);
  return new_array({codes.rows(), width}, [&](double* out) {
    engine.distributions(codes, as_span(columns), LeavesOneOut, out);
  });
}

std::vector<Smoothing> as_smoothing(const Array<float>& settings) {
  require(settings.ndim() == 2 && settings.shape(1) == kSettings, "a node has five settings");
  std::vector<Smoothing> rows(settings.shape(0));
  for (Index k = 0; k < std::ssize(rows); ++k) std::copy_n(settings.data(k), kSettings, rows[k].of);
  return rows;
}

py::tuple factors_of(const FactoredTrainer& trainer) {
  const FactoredShape& shape = trainer.shape();
  std::vector<float> transitions(shape.transitions), emissions(shape.emissions), links(shape.links);
  without_gil([&] { trainer.write_factors({transitions, emissions, links}); });
  return py::make_tuple(to_array(std::move(transitions)), to_array(std::move(emissions)),
                        to_array(std::move(links)));
}

void register_engine(py::module_& module) {
  py::class_<FactoredEngine>(module, "FactoredEngine")
      .def(py::init([](const FactoredShape& shape, const Array<float>& transitions,
                       const Array<float>& emissions, const Array<float>& links) {
        return without_gil([&] {
          return FactoredEngine(shape, {as_span(transitions), as_span(emissions), as_span(links)});
        });
      }))
      .def("log_prob",
           [](const FactoredEngine& engine, const Codes& codes) {
             return new_array({codes.rows()}, [&](double* out) { engine.log_prob(codes, out); });
           })
      .def("posteriors", &distributions<false>)
      .def("leave_one_out", &distributions<true>)
      .def("complete", &FactoredEngine::complete, py::call_guard<py::gil_scoped_release>())
      .def("fill",
           [](const FactoredEngine& engine, const Codes& codes, const Array<int>& columns) {
             return without_gil([&] { return engine.fill(codes, as_span(columns)); });
           })
      .def("restricted", [](const FactoredEngine& engine, const Array<double>& weights) {
        return without_gil([&] { return engine.restricted(as_span(weights)); });
      });
}

void register_trainer(py::module_& module) {
  py::class_<FactoredTrainer>(module, "FactoredTrainer")
      .def(py::init([](const FactoredShape& shape, const Array<float>& margins,
                       const Array<float>& ranks, std::uint64_t seed) {
        return std::make_unique<FactoredTrainer>(shape, as_span(margins), as_span(ranks), seed);
      }))
      .def("add_rows",
           [](FactoredTrainer& trainer, const Codes& codes, const Weights& weights) {
             const double* per_row = row_weights(weights, codes.rows());
             return without_gil([&] { return trainer.add_rows(codes, per_row); });
           })
      .def("start", &FactoredTrainer::start, py::call_guard<py::gil_scoped_release>())
      .def("smooth", [](FactoredTrainer& trainer,
                        const Array<float>& settings) { trainer.smooth(as_smoothing(settings)); })
      .def("step",
           [](FactoredTrainer& trainer, const Array<Index>& blocks, float decay) {
             require(blocks.size() > 0, "a step needs rows");
             without_gil([&] { trainer.step(as_span(blocks), decay); });
           })
      .def("score",
           [](FactoredTrainer& trainer, const Array<Index>& blocks) {
             return without_gil([&] { return trainer.score(as_span(blocks)); });
           })
      .def("try_out",
           [](FactoredTrainer& trainer, const Array<Index>& blocks, const Array<float>& settings) {
             const std::vector<Smoothing> proposed = as_smoothing(settings);
             return new_array({std::ssize(proposed), Index{kSettings}}, [&](double* gains) {
               trainer.try_out(as_span(blocks), proposed, gains);
             });
           })
      .def("factors", &factors_of);
}

}  // namespace

void register_factored(py::module_& module) {
  module.attr("MAX_FACTORED_STATES") = kMaxFactoredStates;
  module.attr("ROWS_PER_BLOCK") = kRowsPerBlock;
  py::class_<FactoredShape>(module, "FactoredShape")
      .def(py::init([](const Array<int>& parents, const Array<int>& sizes,
                       const Array<int>& own_states, const Array<int>& is_linked) {
        return FactoredShape(as_vector(parents), as_vector(sizes), as_span(own_states),
                             as_span(is_linked));
      }));
  register_engine(module);
  register_trainer(module);
}

}  // namespace treesketch
