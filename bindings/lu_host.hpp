// The order and the memory of a sparse LU decomposition, which Python supplies.
#pragma once

#include "indices.hpp"
#include "solve/lu_host.hpp"

namespace feint::bindings::inline FEINT_INDICES {

/// Calls an object with the methods of `feint.solver.direct.lu_host.LuHost`. It needs no GIL.
class PythonLuHost final : public LuHost {
 public:
  explicit PythonLuHost(const py::handle& make) {
    const py::gil_scoped_acquire gil;
    object_ = make();
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): pybind11 throws others only if it is broken.
  ~PythonLuHost() override {
    const py::gil_scoped_acquire gil;
    try {
      std::exchange(object_, {}).attr("close")();
    } catch (py::error_already_set& error) {
      error.discard_as_unraisable("closing a sparse decomposition");
    }
  }

  bool order(SparseMatrix pattern, double work, std::span<Index> states,
             Monitor& monitor) override {
    const py::gil_scoped_acquire gil;
    const py::tuple rows = py::make_tuple(adopt(pattern.entry), adopt_indices(pattern.column),
                                          adopt(pattern.first_entry));
    const py::object answer = call("order", monitor, rows, work);
    if (answer.is_none()) return false;
    const auto array = answer.cast<Array<Index>>();
    std::ranges::copy(view(array, std::ssize(states)), states.begin());
    Flags is_taken(states.size());
    for (Index state : states)
      require(state < states.size() && !std::exchange(is_taken[state], 1), "that is no order");
    return true;
  }
  bool reserve(double bytes, Monitor& monitor) override {
    const py::gil_scoped_acquire gil;
    return call("reserve", monitor, bytes).cast<bool>();
  }

 private:
  template <typename... Arguments>
  py::object call(const char* method, Monitor& monitor, const Arguments&... arguments) {
    return object_.attr(method)(arguments..., py::cpp_function([&monitor] { monitor.poll(); }));
  }

  py::object object_;
};

}  // namespace feint::bindings::inline FEINT_INDICES
