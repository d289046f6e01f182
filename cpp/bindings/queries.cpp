#include "bindings/arrays.hpp"
#include "queries/left_out.hpp"

namespace treesketch {
namespace {

void require_fit(const Codes& codes, const Array<int>& columns,
                 const Array<double>& distributions) {
  require(distributions.size() == codes.rows() * total_categories(codes, as_span(columns)),
          "the distributions do not fit the rows");
}

Array<double> surprises_of(const Codes& codes, const Array<int>& columns,
                           const Array<double>& distributions) {
  require_fit(codes, columns, distributions);
  return new_array({columns.size(), codes.rows()}, [&](double* out) {
    surprises(codes, as_span(columns), distributions.data(), out);
  });
}

// `members` yields each member's distributions in turn, so that one is held at a time.
Array<double> mix_left_out(const Codes& codes, const Array<int>& columns,
                           const py::iterable& members, const Array<double>& shares) {
  const Index width = total_categories(codes, as_span(columns));
  auto mixed = new_array({codes.rows(), width},
                         [&](double* out) { std::fill_n(out, codes.rows() * width, 0.0); });
  double* total = mixed.mutable_data();
  Index used = 0;
  for (const py::handle member : members) {
    const auto distributions = member.cast<Array<double>>();
    require_fit(codes, columns, distributions);
    require(used + codes.rows() <= shares.size(), "each member needs a share of each row");
    without_gil([&] {
      add_member(codes, as_span(columns), distributions.data(), shares.data() + used, total);
    });
    used += codes.rows();
  }
  without_gil([&] { normalise(codes, as_span(columns), total); });
  return mixed;
}

}  // namespace

void register_queries(py::module_& module) {
  module.def("surprises", &surprises_of);
  module.def("mix_left_out", &mix_left_out);
}

}  // namespace treesketch
