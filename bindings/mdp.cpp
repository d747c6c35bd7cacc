// Binds the MDP that the solver works on.
#include "mdp.hpp"

namespace feint::bindings::inline FEINT_INDICES {
namespace {

void bind_classes(py::module_& module, const char* mdp_name, const char* schedule_name) {
  py::class_<Mdp> mdp(module, mdp_name);
  mdp.def(py::init<Array<int64_t>, Array<int64_t>, IndexArray, Array<double>, py::function, int,
                   bool, size_t>(),
          "first_choice"_a, "first_branch"_a, "target"_a, "probability"_a, "check"_a,
          "threads"_a = 1, "shares_graphs"_a = true, "grain"_a = Sharing().grain);
  py::class_<BoundSchedule>(module, schedule_name)
      .def(py::init<const Mdp&, Array<int32_t>, Array<bool>, Array<int64_t>>(),
           py::keep_alive<1, 2>(), "mdp"_a, "decision"_a, "costly"_a, "entries"_a)
      .def(
          "find",
          [](const BoundSchedule& self, const IndexArray& states, const Array<int64_t>& steps) {
            const auto step = view(steps, states.size());
            std::vector<int64_t> found;
            for (Index state : self.mdp.states(states))
              found.push_back(self.schedule.find(state, step[found.size()]));
            return adopt(found);
          },
          "states"_a, "steps"_a);
  bind_graph_analysis(mdp);
  bind_products(mdp);
  bind_runs(mdp);
}

}  // namespace
}  // namespace feint::bindings::inline FEINT_INDICES

#ifdef FEINT_WIDE
void feint::bindings::bind_wide_mdp(py::module_& module) {
  bind_classes(module, "WideMdp", "WideSchedule");
}
#else
void feint::bindings::bind_mdp(py::module_& module) { bind_classes(module, "Mdp", "Schedule"); }
#endif
