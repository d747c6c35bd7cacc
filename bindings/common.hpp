// What all bindings share: checked views of NumPy arrays, arrays that take over memory, the
// monitor.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <memory>
#include <span>
#include <vector>

#include "program/program.hpp"
#include "support/buffer.hpp"
#include "support/errors.hpp"
#include "support/index_buffer.hpp"
#include "support/monitor.hpp"

namespace py = pybind11;

namespace feint::bindings {

template <typename T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

/// The type of an index there. NumPy would add uint64 to a signed integer in doubles.
template <typename Number>
using InNumPy = std::conditional_t<sizeof(Number) == 8, int64_t, Number>;

using namespace py::literals;

template <typename T>
std::span<const T> span_of(const Array<T>& array) {
  return {array.data(), static_cast<size_t>(array.size())};
}

/// The entries of an array that must be flat.
template <typename T>
std::span<const T> view(const Array<T>& array) {
  require(array.ndim() == 1, "an array has the wrong shape");
  return span_of(array);
}

template <typename T>
std::span<const T> view(const Array<T>& array, int64_t size) {
  require(array.size() == size, "an array has the wrong length");
  return view(array);
}

/// The number of rows of a matrix, which must have `columns`.
inline size_t rows_of(const py::array& matrix, size_t columns) {
  require(matrix.ndim() == 2 && static_cast<size_t>(matrix.shape(1)) == columns,
          "a matrix has the wrong shape");
  return static_cast<size_t>(matrix.shape(0));
}

template <typename T>
py::array_t<T> new_matrix(size_t rows, size_t columns) {
  return py::array_t<T>(std::vector{rows, columns});
}

template <typename T>
py::array_t<T> copy_matrix(const void* data, size_t rows, size_t columns) {
  return py::array_t<T>(std::vector{rows, columns}, static_cast<const T*>(data));
}

/// Hands the memory of a Buffer or a vector to a flat NumPy array of `Element`s, with no copy.
template <typename Element, typename Items>
py::array_t<Element> adopt_as(Items&& items) {
  using Owner = std::remove_reference_t<Items>;
  // NOLINTNEXTLINE(bugprone-move-forwarding-reference): it takes named arrays over too.
  auto owned = std::make_unique<Owner>(std::move(items));
  const auto* data = reinterpret_cast<const Element*>(owned->data());
  const auto size =
      static_cast<py::ssize_t>(owned->size() * sizeof(*owned->data()) / sizeof(Element));
  const py::capsule owner(owned.release(), [](void* held) { delete static_cast<Owner*>(held); });
  return py::array_t<Element>(size, data, owner);
}

template <typename Items>
auto adopt(Items&& items) {
  return adopt_as<std::remove_cvref_t<decltype(*items.data())>>(items);
}

inline py::array adopt_numbers(IndexBuffer& numbers) {
  return numbers.visit(
      []<typename T>(Buffer<T>& entries) -> py::array { return adopt_as<InNumPy<T>>(entries); });
}

/// A monitor, for use without the GIL, that answers Ctrl-C and calls `poll` unless it is None.
inline Monitor monitor_of(const py::object& poll) {
  return Monitor([&poll](uint64_t states) {
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    return !poll.is_none() && poll(states).cast<bool>();
  });
}

std::vector<Variable> read_variables(const py::handle& variables);

void bind_dynamics(py::module_& module);
void bind_agent(py::module_& module);
void bind_controllers(py::module_& module);
void bind_explorer(py::module_& module);
void bind_simulator(py::module_& module);
void bind_mdp(py::module_& module);
void bind_wide_mdp(py::module_& module);
void bind_defence(py::module_& module);
void bind_bounds(py::module_& module);

}  // namespace feint::bindings
