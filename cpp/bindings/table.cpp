#include <bit>

#include "bindings/arrays.hpp"
#include "table/encoder.hpp"
#include "table/regroup.hpp"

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

Cells cells_of(const py::array& array) {
  const bool flat = array.ndim() == 1;
  return {static_cast<const char*>(array.data()), cell_type(array.dtype()), array.strides(0),
          array.strides(flat ? 0 : 1), flat ? 1 : static_cast<int>(array.shape(1))};
}

py::tuple encode(const Encoder& encoder, const std::vector<py::array>& arrays) {
  const Index rows = arrays.at(0).shape(0);
  std::vector<Cells> sources;
  for (const py::array& array : arrays) {
    require(array.ndim() <= 2 && array.shape(0) == rows, "the sources differ in shape");
    sources.push_back(cells_of(array));
  }
  std::vector<double> log_within(encoder.has_bins() ? rows : 0);
  Encoding encoding = without_gil([&] { return encoder.encode(sources, rows, log_within.data()); });
  return py::make_tuple(std::move(encoding.codes), encoding.unknown, encoding.fractional,
                        to_array(std::move(log_within)));
}

// None unless every cell is None, a float or an int of 64 bits, and has a code.
py::object encode_row(const Encoder& encoder, const py::list& row) {
  std::vector<RowCell> cells;
  cells.reserve(row.size());
  for (const py::handle cell : row) {
    int overflow = 0;
    if (cell.is_none()) {
      cells.emplace_back();
    } else if (PyFloat_Check(cell.ptr())) {
      cells.emplace_back(PyFloat_AsDouble(cell.ptr()));
    } else if (PyLong_Check(cell.ptr())) {
      cells.emplace_back(Index{PyLong_AsLongLongAndOverflow(cell.ptr(), &overflow)});
    } else {
      return py::none();
    }
    if (overflow != 0) return py::none();
  }
  double log_within = 0;
  std::optional<Codes> codes = encoder.encode_row(cells, log_within);
  if (!codes) return py::none();
  return py::make_tuple(std::move(*codes), log_within);
}

Bins make_bins(const std::tuple<double, Index, Index, double>& grid, const Array<Index>& starts,
               Index top, const Array<Code>& cells, const Array<double>& log_within,
               const std::array<std::array<double, 4>, 2>& tails) {
  const auto tail = [&](int side) { return std::bit_cast<Tail>(tails[side]); };
  const auto [scale, origin, step, log_off_step] = grid;
  return {{scale, origin, step, log_off_step},
          as_vector(starts),
          top,
          as_vector(cells),
          as_vector(log_within),
          {tail(0), tail(1)}};
}

py::tuple locate(const Bins& bins, const py::array& values) {
  require(values.ndim() == 1, "the values must be one column");
  const Index rows = values.shape(0);
  Cells cells = cells_of(values);
  std::vector<int> pieces(round_up(rows, kTileRows));
  std::vector<double> log_within(rows);
  for (Index row = 0; row < rows; row += kTileRows) {
    bins.locate(cells, lesser(kTileRows, rows - row), &pieces[row], &log_within[row]);
    if (row + kTileRows < rows) cells.data += kTileRows * cells.row_stride;
  }
  pieces.resize(rows);
  return py::make_tuple(to_array(std::move(pieces)), to_array(std::move(log_within)));
}

template <class T>
py::array draw_as(const Array<Code>& cells, const RaggedArrays<double>& cumulative,
                  const Array<T>& lows, const Array<T>& highs, std::uint64_t seed) {
  const Ragged<double> shares = as_ragged(cumulative);
  require(lows.size() == std::ssize(shares.values) && highs.size() == lows.size(),
          "each piece needs a low and a high");
  Array<T> out(cells.size());
  T* values = out.mutable_data();
  without_gil([&] {
    draw_within(as_span(cells), shares.starts, shares.values.data(), lows.data(), highs.data(),
                seed, values);
  });
  return out;
}

py::array draw(const Array<Code>& cells, const RaggedArrays<double>& cumulative,
               const py::array& lows, const py::array& highs, std::uint64_t seed) {
  return lows.dtype().kind() == 'f' ? draw_as<double>(cells, cumulative, lows, highs, seed)
                                    : draw_as<Index>(cells, cumulative, lows, highs, seed);
}

py::tuple regrouped(const Codes& codes, const Array<int>& sizes, const RaggedArrays<int>& groups,
                    const Array<double>& log_shares) {
  const Ragged<int> lists = as_ragged(groups);
  require(log_shares.size() == std::ssize(lists.values), "each code needs a share");
  std::vector<double> sums(codes.rows());
  Codes merged = without_gil(
      [&] { return regroup(codes, as_vector(sizes), lists, log_shares.data(), sums.data()); });
  return py::make_tuple(std::move(merged), to_array(std::move(sums)));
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
      .def("regrouped", &regrouped)
      .def(py::pickle(&planes_of, &from_planes));

  py::class_<Bins, std::shared_ptr<Bins>>(module, "Bins")
      .def(py::init(&make_bins))
      .def("locate", &locate);
  module.def("draw_within", &draw);

  using Spelling = std::pair<std::vector<Index>, std::vector<int>>;
  py::class_<Encoder>(module, "Encoder")
      .def(py::init([](const std::vector<Spelling>& spellings, std::vector<int> alphabet_of,
                       const Array<int>& sizes, std::vector<std::shared_ptr<Bins>> bins) {
        std::vector<Alphabet> alphabets;
        alphabets.reserve(spellings.size());
        for (const auto& [keys, codes] : spellings) alphabets.emplace_back(keys, codes);
        return Encoder(std::move(alphabets), std::move(alphabet_of), as_vector(sizes),
                       std::move(bins));
      }))
      .def("encode", &encode)
      .def("encode_row", &encode_row);
}

}  // namespace treesketch
