#include "bindings/arrays.hpp"
#include "common/dispatch.hpp"
#include "common/parallel.hpp"
#include "common/tree.hpp"

namespace treesketch {

void register_runtime(py::module_& module) {
  module.def("set_stop_check", [](py::function check) {
    static py::handle held;  // Never released: statics outlive the interpreter.
    held = check.release();
    set_interrupt_check([] {
      const py::gil_scoped_acquire locked;
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
      held();
    });
  });
  module.def("preorder",
             [](const Array<int>& parents) { return to_array(Tree(as_vector(parents)).order); });
  module.def("thread_count", &thread_count);
  module.def("request_threads", &request_threads);
  module.def("cap_threads", &cap_threads);
  module.def("supported_levels", &supported_levels);
  module.def("use_level", &use_level);
  module.def("active_level",
             [] { return supported_levels()[static_cast<std::size_t>(active_level())]; });
}

}  // namespace treesketch
