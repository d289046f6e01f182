#include <pybind11/pybind11.h>

namespace treesketch {

void register_em(pybind11::module_&) {}

}  // namespace treesketch
