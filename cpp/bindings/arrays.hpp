// NumPy arrays in and out of the bindings.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <span>
#include <stdexcept>
#include <vector>

#include "common/ragged.hpp"

namespace treesketch {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Weights = std::optional<Array<double>>;
// A Ragged crosses as (starts, values).
template <class T>
using RaggedArrays = std::pair<Array<Index>, Array<T>>;

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

template <class T>
std::span<const T> as_span(const Array<T>& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

template <class T>
std::vector<T> as_vector(const Array<T>& array) {
  return {array.data(), array.data() + array.size()};
}

template <class T>
Ragged<T> as_ragged(const RaggedArrays<T>& arrays) {
  Ragged<T> lists{as_vector(arrays.first), as_vector(arrays.second)};
  require(!lists.starts.empty() && lists.starts.front() == 0 &&
              lists.starts.back() == std::ssize(lists.values) &&
              std::is_sorted(lists.starts.begin(), lists.starts.end()),
          "the starts do not match the values");
  return lists;
}

// Null for unweighted rows.
inline const double* row_weights(const Weights& weights, Index rows) {
  require(!weights || weights->size() == rows, "there must be one weight for each row");
  return weights ? weights->data() : nullptr;
}

// Hands the memory over without a copy.
template <class T>
Array<T> to_array(std::vector<T> values) {
  auto* owned = new std::vector<T>(std::move(values));
  const py::capsule owner(owned, [](void* held) { delete static_cast<std::vector<T>*>(held); });
  return Array<T>(std::ssize(*owned), owned->data(), owner);
}

template <class T>
RaggedArrays<T> to_arrays(Ragged<T> lists) {
  return {to_array(std::move(lists.starts)), to_array(std::move(lists.values))};
}

template <class Work>
auto without_gil(Work work) {
  const py::gil_scoped_release released;
  return work();
}

// A new array, which fill(its data) writes without the GIL.
template <class Fill>
Array<double> new_array(const std::vector<Index>& shape, Fill fill) {
  Array<double> result(shape);
  double* out = result.mutable_data();
  without_gil([&] { fill(out); });
  return result;
}

}  // namespace treesketch
