// Binds graph analysis and the Bellman equations of an MDP.
#include "lu_host.hpp"
#include "mdp.hpp"
#include "solve/components.hpp"
#include "solve/tarjan.hpp"
#include "solve/topological.hpp"

namespace feint::bindings::inline FEINT_INDICES {
namespace {

using Bools = const Array<bool>&;

auto bound_stays_in(const Mdp& self, Bools states) {
  return adopt_as<bool>(self.run_together([&, states = self.by_state(states)](const Team& team) {
    return stays_in(self.mdp, states, team);
  }));
}

auto bound_reachable(const Mdp& self, const IndexArray& roots, Bools allowed) {
  const States from = self.states(roots);
  const Mask choices = self.by_choice(allowed);
  return adopt_as<bool>(self.run_together(
      [&](const Team& team) { return reachable(self.mdp, from, choices, team); }));
}

auto bound_may_reach(Mdp& self, Bools goal, Bools allowed, bool unavoidably) {
  const Mask states = self.by_state(goal), choices = self.by_choice(allowed);
  return adopt_as<bool>(self.run_backwards([&](const Predecessors& back, const Team& team) {
    return may_reach(self.mdp, back, states, choices, unavoidably, team);
  }));
}

auto bound_surely_reach(Mdp& self, Bools goal, Bools allowed) {
  const Mask states = self.by_state(goal), choices = self.by_choice(allowed);
  return adopt_as<bool>(self.run_backwards([&](const Predecessors& back, const Team& team) {
    return surely_reach(self.mdp, back, states, choices, team);
  }));
}

auto bound_approach(Mdp& self, Bools goal, Bools allowed, const Array<uint8_t>& tie_rank) {
  const Mask states = self.by_state(goal), choices = self.by_choice(allowed);
  const Mask ranks = view(tie_rank, self.mdp.choices());
  return adopt(self.run_backwards([&](const Predecessors& back, const Team& team) {
    return approach(self.mdp, back, states, choices, ranks, team.monitor());
  }));
}

py::tuple bound_end_components(Mdp& self, Bools allowed) {
  const Mask choices = self.by_choice(allowed);
  auto result = self.run_backwards([&](const Predecessors& back, const Team& team) {
    return end_components(self.mdp, back, choices, team);
  });
  return py::make_tuple(adopt(result.leader), adopt_as<bool>(result.inside));
}

py::tuple bound_components(const Mdp& self, const IndexArray& roots, Bools within, Bools allowed) {
  const States from = self.states(roots);
  const Mask choices = self.by_choice(allowed);
  std::vector<Index> mark, order, first{0};
  for (uint8_t is_in : self.by_state(within)) mark.push_back(is_in ? kUnvisited : kFinished);
  const auto add = [&](States members) {
    order.insert(order.end(), members.begin(), members.end());
    first.push_back(static_cast<Index>(order.size()));
  };
  self.run(
      [&](Monitor& monitor) { for_each_component(self.mdp, from, choices, mark, add, monitor); });
  return py::make_tuple(adopt_indices(first), adopt_indices(order));
}

template <typename T>
using Optional = const std::optional<Array<T>>&;

py::tuple bound_solve(const Mdp& self, const IndexArray& roots, Bools unknown, bool maximise,
                      Optional<bool> success, Optional<bool> kept, Optional<double> reward,
                      Optional<double> guess, double precision, bool wants_regret,
                      const std::optional<py::function>& make_lu_host, bool counts_endless_runs,
                      bool tries_depth_first) {
  require(!counts_endless_runs || (reward && maximise), "only a greatest total can be endless");
  require(success.has_value() != reward.has_value(), "give either success or reward");
  require(precision > 0 && precision < 1e-3, "the precision is out of range");
  BellmanTask task;
  task.roots = self.states(roots);
  task.unknown = self.by_state(unknown);
  if (success) task.success = self.by_state(*success);
  if (kept) task.kept = self.by_choice(*kept);
  if (reward) task.reward = view(*reward, self.mdp.choices());
  if (guess) task.guess = view(*guess, self.mdp.states());
  task.maximise = maximise;
  task.counts_endless_runs = counts_endless_runs;
  task.tries_depth_first = tries_depth_first;
  task.precision = precision;
  task.wants_regret = wants_regret;
  task.sharing = self.sharing;
  if (make_lu_host)
    task.make_lu_host = [&] { return std::make_unique<PythonLuHost>(*make_lu_host); };
  auto result = self.run([&](Monitor& monitor) { return solve_bellman(self.mdp, task, monitor); });
  return py::make_tuple(adopt(result.values), adopt(result.regret));
}

}  // namespace

void bind_graph_analysis(py::class_<Mdp>& mdp) {
  mdp.def("stays_in", bound_stays_in, "states"_a)
      .def("reachable", bound_reachable, "roots"_a, "allowed"_a)
      .def("may_reach", bound_may_reach, "goal"_a, "allowed"_a, "unavoidably"_a = false)
      .def("surely_reach", bound_surely_reach, "goal"_a, "allowed"_a)
      .def("approach", bound_approach, "goal"_a, "allowed"_a, "tie_rank"_a)
      .def("end_components", bound_end_components, "allowed"_a)
      .def("components", bound_components, "roots"_a, "within"_a, "allowed"_a)
      .def("solve", bound_solve, "roots"_a, "unknown"_a, "maximise"_a, "success"_a, "kept"_a,
           "reward"_a, "guess"_a, "precision"_a, "wants_regret"_a, "make_lu_host"_a = py::none(),
           "counts_endless_runs"_a = false, "tries_depth_first"_a = true)
      .def("forget_predecessors", [](Mdp& self) { self.forget_predecessors(); });
}

}  // namespace feint::bindings::inline FEINT_INDICES
