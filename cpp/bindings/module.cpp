#include <pybind11/pybind11.h>

namespace treesketch {

void register_runtime(pybind11::module_& module);
void register_table(pybind11::module_& module);
void register_counts(pybind11::module_& module);
void register_solve(pybind11::module_& module);
void register_sketch(pybind11::module_& module);
void register_ttns(pybind11::module_& module);
void register_spn(pybind11::module_& module);
void register_latent(pybind11::module_& module);
void register_queries(pybind11::module_& module);
void register_em(pybind11::module_& module);
void register_factored(pybind11::module_& module);

}  // namespace treesketch

PYBIND11_MODULE(_core, module) {
  treesketch::register_runtime(module);
  treesketch::register_table(module);
  treesketch::register_counts(module);
  treesketch::register_solve(module);
  treesketch::register_sketch(module);
  treesketch::register_ttns(module);
  treesketch::register_spn(module);
  treesketch::register_latent(module);
  treesketch::register_queries(module);
  treesketch::register_em(module);
  treesketch::register_factored(module);
}
