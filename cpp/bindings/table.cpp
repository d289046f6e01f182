#include "bindings/arrays.hpp"
#include "table/encoder.hpp"

namespace treesketch {
namespace {

CellType cell_type(const py::dtype& dtype) {
  if (dtype.byteorder() == '=' || dtype.byteorder() == '|') {
    const auto is = [&](char kind, int bytes) {
      return dtype.kind() == kind && dtype.itemsize() == bytes;
    };
    if (is('u', 1) || is('b', 1)) return CellType::u8;
    if (is('i', 1)) return CellType::i8;
    if (is('u', 2)) return CellType::u16;
    if (is('i', 2)) return CellType::i16;
    if (is('u', 4)) return CellType::u32;
    if (is('i', 4)) return CellType::i32;
    if (is('i', 8)) return CellType::i64;
    if (is('f', 4)) return CellType::f32;
    if (is('f', 8)) return CellType::f64;
  }
  throw py::type_error("the encoder does not read this dtype");
}

py::tuple encode(const Encoder& encoder, const std::vector<py::array>& arrays) {
  const Index rows = arrays.at(0).shape(0);
  std::vector<Cells> sources;
  for (const py::array& array : arrays) {
    require(array.ndim() <= 2 && array.shape(0) == rows, "the sources differ in shape");
    const bool flat = array.ndim() == 1;
    sources.push_back({static_cast<const char*>(array.data()), cell_type(array.dtype()),
                       array.strides(0), flat ? array.strides(0) : array.strides(1),
                       flat ? 1 : static_cast<int>(array.shape(1))});
  }
  Encoding encoding = without_gil([&] { return encoder.encode(sources, rows); });
  return py::make_tuple(std::move(encoding.codes), encoding.unknown, encoding.fractional);
}

template <class T>
py::array unpack_as(const Codes& codes) {
  Array<T> out({Index{codes.columns()}, codes.rows()});
  T* values = out.mutable_data();
  without_gil([&] { codes.unpack_all(values); });
  return out;
}

py::array unpack(const Codes& codes) {
  const bool in_bytes = std::ranges::all_of(codes.sizes(), [](int size) { return size < 256; });
  return in_bytes ? unpack_as<std::uint8_t>(codes) : unpack_as<Code>(codes);
}

Codes pack(const Array<int>& sizes, const Array<Code>& values) {
  require(values.ndim() == 2 && values.shape(0) == sizes.size(), "codes must be (columns, rows)");
  return without_gil(
      [&] { return Codes::pack_all(as_vector(sizes), values.shape(1), values.data()); });
}

// Pickles hold the planes as they are, so that Dask moves and spills a bit a cell, not a byte.
py::tuple planes_of(const Codes& codes) {
  const CodesView& view = codes.view();
  const Array<Word> values(view.first_plane[view.columns] * view.stride, view.code_planes);
  const Array<Word> missing(codes.any_missing() ? view.columns * view.stride : 0,
                            view.missing_planes);
  return py::make_tuple(to_array(codes.sizes()), view.rows, values, missing);
}

Codes from_planes(const py::tuple& state) {
  const auto [sizes, rows, values, missing] =
      state.cast<std::tuple<Array<int>, Index, Array<Word>, Array<Word>>>();
  Codes codes(as_vector(sizes), rows);
  const CodesView& view = codes.view();
  require(values.size() == view.first_plane[view.columns] * view.stride &&
              (missing.size() == 0 || missing.size() == view.columns * view.stride),
          "the planes do not fit the sizes");
  std::ranges::copy(as_span(values), view.code_planes);
  std::ranges::copy(as_span(missing), view.missing_planes);
  for (int column = 0; missing.size() > 0 && column < view.columns; ++column) {
    view.has_missing[column] =
        std::any_of(view.missing(column), view.missing(column + 1), std::identity());
  }
  return codes;
}

}  // namespace

void register_table(py::module_& module) {
  module.attr("MAX_CATEGORIES") = kMaxCategories;
  py::class_<Codes>(module, "Codes")
      .def(py::init(&pack))
      .def_static("all_missing",
                  [](const Array<int>& sizes, Index rows) {
                    return without_gil([&] { return Codes::all_missing(as_vector(sizes), rows); });
                  })
      .def_property_readonly("rows", &Codes::rows)
      .def_property_readonly("sizes", [](const Codes& codes) { return to_array(codes.sizes()); })
      .def_property_readonly("any_missing", &Codes::any_missing)
      .def_property_readonly("has_missing",
                             [](const Codes& codes) {
                               const std::uint8_t* flags = codes.view().has_missing;
                               return std::vector<bool>(flags, flags + codes.columns());
                             })
      .def("unpack", &unpack)
      .def("take",
           [](const Codes& codes, const Array<Index>& rows) {
             return without_gil([&] { return codes.take(as_span(rows)); });
           })
      .def("resized", &Codes::resized, py::call_guard<py::gil_scoped_release>())
      .def(py::pickle(&planes_of, &from_planes));

  using Spelling = std::pair<std::vector<Index>, std::vector<int>>;
  py::class_<Encoder>(module, "Encoder")
      .def(py::init([](const std::vector<Spelling>& spellings, std::vector<int> alphabet_of,
                       const Array<int>& sizes) {
        std::vector<Alphabet> alphabets;
        alphabets.reserve(spellings.size());
        for (const auto& [keys, codes] : spellings) alphabets.emplace_back(keys, codes);
        return Encoder(std::move(alphabets), std::move(alphabet_of), as_vector(sizes));
      }))
      .def("encode", &encode);
}

}  // namespace treesketch
