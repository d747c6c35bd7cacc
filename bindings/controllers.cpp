// Binds the controllers, which say which actions are open in a state.
#include "batch.hpp"
#include "common.hpp"
#include "threat/attacker.hpp"
#include "threat/smallest_offsets.hpp"
#include "threat/witness_search.hpp"

namespace feint::bindings {
namespace {

/// Leaves the decision, a batch at a time, to a Python function.
class Callback : public Controller {
 public:
  Callback(size_t variables, size_t actions, py::function decide)
      : variables_(variables), actions_(actions), decide_(std::move(decide)) {}

  size_t variables() const override { return variables_; }
  size_t actions() const override { return actions_; }

  void decide(const StateBatch& batch, Monitor& /*monitor*/) override {
    const py::gil_scoped_acquire gil;
    const py::object answer = decide_(copy_matrix<int64_t>(batch.values, batch.size, variables_),
                                      copy_matrix<bool>(batch.enabled, batch.size, actions_));
    if (answer.is_none()) throw StopRequest();
    const auto access = answer.cast<Array<uint8_t>>();
    require(rows_of(access, actions_) == batch.size, "one row of access a state");
    std::ranges::copy(span_of(access), batch.access);
  }

 private:
  size_t variables_;
  size_t actions_;
  py::function decide_;
};

py::array_t<uint8_t> decide(Attacker& attacker, const Array<int64_t>& states,
                            const Array<bool>& enabled, const py::object& poll) {
  const InUse use(attacker.agent());
  StateBatch batch = batch_of(states, enabled, attacker.variables(), attacker.actions());
  std::vector<uint8_t> access(batch.size * attacker.actions(), kClosed);
  batch.access = access.data();
  Monitor monitor = monitor_of(poll);
  {
    const py::gil_scoped_release released;
    attacker.decide(batch, monitor);
  }
  return copy_matrix<uint8_t>(access.data(), batch.size, attacker.actions());
}

size_t refine(WitnessSearch& search, const Array<int64_t>& states, const Array<bool>& enabled,
              const py::object& poll) {
  const InUse use(search.agent());
  const StateBatch batch = batch_of(states, enabled, search.variables(), search.actions());
  Monitor monitor = monitor_of(poll);
  const py::gil_scoped_release released;
  return search.refine(batch, monitor);
}

py::array_t<int64_t> smallest(Agent& agent, const Neighbourhood& neighbourhood,
                              const Array<int64_t>& states, const Array<bool>& enabled,
                              const Array<int64_t>& wanted, WitnessSearch* search,
                              const py::object& poll) {
  const InUse use(&agent);
  const StateBatch batch = batch_of(states, enabled, agent.variables(), agent.actions());
  Monitor monitor = monitor_of(poll);
  std::vector<int64_t> offsets;
  {
    const py::gil_scoped_release released;
    offsets = smallest_offsets(agent, neighbourhood, batch, span_of(wanted), search, monitor);
  }
  return copy_matrix<int64_t>(offsets.data(), batch.size, agent.features());
}

}  // namespace

void bind_controllers(py::module_& module) {
  const py::class_<Controller> base(module, "Controller");
  py::class_<Attacker, Controller>(module, "Attacker")
      .def(py::init<Agent&, Neighbourhood, bool>(), py::keep_alive<1, 2>(), "agent"_a,
           "neighbourhood"_a, "may_skip"_a)
      .def_property_readonly("near_ties", [](const Attacker& self) { return self.near_ties(); })
      .def("decide", &decide, "states"_a, "enabled"_a, "poll"_a = py::none());
  py::class_<WitnessSearch, Controller>(module, "WitnessSearch")
      .def(py::init<Agent&, Neighbourhood>(), py::keep_alive<1, 2>(), "agent"_a, "neighbourhood"_a)
      .def_property_readonly("near_ties",
                             [](const WitnessSearch& self) { return self.near_ties(); })
      .def("set_optimistic", &WitnessSearch::set_optimistic, "is_optimistic"_a)
      .def("refine", &refine, "states"_a, "enabled"_a, "poll"_a = py::none());
  py::class_<Callback, Controller>(module, "Callback")
      .def(py::init<size_t, size_t, py::function>(), "variables"_a, "actions"_a, "decide"_a);
  module.def("smallest_offsets", &smallest, "agent"_a, "neighbourhood"_a, "states"_a, "enabled"_a,
             "wanted"_a, "search"_a, "poll"_a = py::none());
}

}  // namespace feint::bindings
