// Binds graph analysis on an MDP.
#include "mdp.hpp"
#include "solve/components.hpp"
#include "solve/quotient.hpp"

namespace feint::bindings {
namespace {

using Bools = const Array<bool>&;

auto bound_stays_in(const Mdp& self, Bools states) {
  Flags result = self.run([&, states = self.by_state(states)](Monitor& monitor) {
    return stays_in(self.mdp, states, monitor);
  });
  return adopt_as<bool>(result);
}

auto bound_reachable(const Mdp& self, const Array<uint32_t>& roots, Bools allowed) {
  const States from = self.states(roots);
  const Mask choices = self.by_choice(allowed);
  Flags result =
      self.run([&](Monitor& monitor) { return reachable(self.mdp, from, choices, monitor); });
  return adopt_as<bool>(result);
}

auto bound_may_reach(Mdp& self, Bools goal, Bools allowed, bool unavoidably) {
  const Mask states = self.by_state(goal), choices = self.by_choice(allowed);
  Flags result = self.run_backwards([&](const Predecessors& back, Monitor& monitor) {
    return may_reach(self.mdp, back, states, choices, unavoidably, monitor);
  });
  return adopt_as<bool>(result);
}

auto bound_surely_reach(Mdp& self, Bools goal, Bools allowed) {
  const Mask states = self.by_state(goal), choices = self.by_choice(allowed);
  Flags result = self.run_backwards([&](const Predecessors& back, Monitor& monitor) {
    return surely_reach(self.mdp, back, states, choices, monitor);
  });
  return adopt_as<bool>(result);
}

auto bound_approach(Mdp& self, Bools goal, Bools allowed, const Array<uint8_t>& reluctance) {
  const Mask states = self.by_state(goal), choices = self.by_choice(allowed);
  const Mask ranks = view(reluctance, self.mdp.choices());
  auto result = self.run_backwards([&](const Predecessors& back, Monitor& monitor) {
    return approach(self.mdp, back, states, choices, ranks, monitor);
  });
  return adopt(result);
}

py::tuple bound_end_components(Mdp& self, Bools allowed) {
  const Mask choices = self.by_choice(allowed);
  auto result = self.run_backwards([&](const Predecessors& back, Monitor& monitor) {
    return end_components(self.mdp, back, choices, monitor);
  });
  return py::make_tuple(adopt(result.leader), adopt_as<bool>(result.inside));
}

py::tuple bound_quotient(const Mdp& self, const Array<uint32_t>& class_of, uint32_t open,
                         Bools kept) {
  const States classes = view(class_of, self.mdp.states());
  require(open <= self.mdp.states() &&
              std::ranges::all_of(classes, [&](uint32_t index) { return index < open + 2; }),
          "a class is out of range");
  const Mask choices = self.by_choice(kept);
  auto result = self.run(
      [&](Monitor& monitor) { return quotient(self.mdp, classes, open, choices, monitor); });
  return py::make_tuple(adopt_rows(result.mdp), adopt(result.origin), adopt(result.repeats));
}

}  // namespace

void bind_graph_analysis(py::class_<Mdp>& mdp) {
  mdp.def("stays_in", bound_stays_in, "states"_a)
      .def("reachable", bound_reachable, "roots"_a, "allowed"_a)
      .def("may_reach", bound_may_reach, "goal"_a, "allowed"_a, "unavoidably"_a = false)
      .def("surely_reach", bound_surely_reach, "goal"_a, "allowed"_a)
      .def("approach", bound_approach, "goal"_a, "allowed"_a, "reluctance"_a)
      .def("end_components", bound_end_components, "allowed"_a)
      .def("quotient", bound_quotient, "class_of"_a, "open"_a, "kept"_a)
      .def("forget_predecessors", [](Mdp& self) { self.forget_predecessors(); });
}

}  // namespace feint::bindings
