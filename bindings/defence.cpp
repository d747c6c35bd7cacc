// Binds the sets and the sweeps with which defences are planned.
#include "common.hpp"
#include "defence/subgame.hpp"
#include "defence/subsets.hpp"

namespace feint::bindings {
namespace {

std::unique_ptr<Moves> make_moves(size_t positions, const Array<int64_t>& first_choice,
                                  const Array<int64_t>& first_branch, const Array<int64_t>& target,
                                  const Array<double>& probability) {
  return std::make_unique<Moves>(positions, view(first_choice), view(first_branch), view(target),
                                 view(probability));
}

std::unique_ptr<Subgame> make_subgame(const Moves& moves, const Array<int64_t>& table,
                                      const Array<bool>& stops, const Array<int64_t>& starts) {
  return std::make_unique<Subgame>(moves, span_of(table), view(stops), view(starts));
}

/// Lets `sweep` change a copy of `by_position`, without the GIL.
template <typename Sweep>
py::array_t<double> swept(const Array<double>& by_position, const py::object& poll, Sweep sweep) {
  Buffer<double> numbers;
  numbers.append(view(by_position));
  Monitor monitor = monitor_of(poll);
  {
    const py::gil_scoped_release without_gil;
    sweep(numbers, monitor);
  }
  return adopt(numbers);
}

py::array_t<double> subgame_values(const Subgame& subgame, const Array<double>& prize,
                                   const Array<double>& reward, double discount, int64_t sweeps,
                                   double tolerance, const py::object& poll) {
  const std::span<const double> rewards = view(reward);
  return swept(prize, poll, [&](std::span<double> values, Monitor& monitor) {
    subgame.iterate(values, rewards, discount, sweeps, tolerance, monitor);
  });
}

py::array_t<double> subgame_visits(const Subgame& subgame, const Array<double>& start,
                                   double discount, int64_t steps, const py::object& poll) {
  return swept(start, poll, [&](std::span<double> shares, Monitor& monitor) {
    subgame.count_visits(shares, discount, steps, monitor);
  });
}

std::unique_ptr<Subsets> make_subsets(const Array<int64_t>& first_successor,
                                      const Array<int64_t>& successor, const Array<int64_t>& effect,
                                      const Array<int64_t>& group, const Array<int64_t>& views,
                                      const Array<int64_t>& position_bytes,
                                      const Array<int64_t>& pair_bytes,
                                      const Array<int64_t>& initial) {
  const Subsets::Model model{view(first_successor), view(successor), span_of(effect),
                             view(group),           span_of(views),  view(position_bytes),
                             view(pair_bytes)};
  return std::make_unique<Subsets>(model, view(initial));
}

py::tuple tables_of(const Subsets& subsets) {
  const auto copy = [](const Buffer<int64_t>& table) {
    return py::array_t<int64_t>(static_cast<py::ssize_t>(table.size()), table.data());
  };
  const Subsets::Tables& all = subsets.tables();
  return py::make_tuple(copy(all.narrowings), copy(all.edges), copy(all.next_memory),
                        copy(all.state), copy(all.edge), copy(all.pair), copy(all.pair_state),
                        copy(all.pair_belief));
}

py::array_t<uint32_t> positions_of(const Subsets& subsets, const Array<int64_t>& memory,
                                   const Array<int64_t>& first, const Array<int64_t>& states) {
  return adopt(subsets.positions(view(memory), view(first), view(states)));
}

}  // namespace

void bind_defence(py::module_& module) {
  py::class_<Moves>(module, "Moves")
      .def(py::init(&make_moves), "positions"_a, "first_choice"_a, "first_branch"_a, "target"_a,
           "probability"_a);
  py::class_<Subgame>(module, "Subgame")
      .def(py::init(&make_subgame), "moves"_a, "table"_a, "stops"_a, "starts"_a,
           py::keep_alive<1, 2>())
      .def("positions",
           [](const Subgame& self) {
             return adopt(std::vector(self.positions().begin(), self.positions().end()));
           })
      .def("values", &subgame_values, "prize"_a, "reward"_a, "discount"_a, "sweeps"_a,
           "tolerance"_a, "poll"_a = py::none())
      .def("visits", &subgame_visits, "start"_a, "discount"_a, "steps"_a, "poll"_a = py::none());
  py::class_<Subsets>(module, "Subsets")
      .def(py::init(&make_subsets), "first_successor"_a, "successor"_a, "effect"_a, "group"_a,
           "view"_a, "position_bytes"_a, "pair_bytes"_a, "initial"_a)
      .def_property_readonly("expanded", &Subsets::expanded)
      .def_property_readonly("is_complete", &Subsets::is_complete)
      .def_property_readonly("bytes", &Subsets::bytes)
      .def("expand", &Subsets::expand, "most_beliefs"_a, "most_bytes"_a)
      .def("forget", &Subsets::forget)
      .def("tables", &tables_of)
      .def("positions", &positions_of, "memory"_a, "first"_a, "states"_a);
}

}  // namespace feint::bindings
