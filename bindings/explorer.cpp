// Binds the explorer.
#include "explore/explorer.hpp"

#include "batch.hpp"
#include "common.hpp"
#include "explore/mixture.hpp"

namespace feint::bindings {
namespace {

py::dict to_arrays(SparseModel& model) {
  return py::dict(
      "first_choice"_a = adopt(model.first_choice), "first_branch"_a = adopt(model.first_branch),
      "target"_a = adopt(model.target), "probability"_a = adopt(model.probability),
      "keys"_a = adopt(model.keys), "kind"_a = adopt_as<uint8_t>(model.kind),
      "atoms"_a = adopt_as<bool>(model.atoms), "action"_a = adopt(model.action),
      "access"_a = adopt(model.access), "rewards"_a = adopt(model.rewards),
      "exact_probability"_a = adopt_as<int64_t>(model.exact_probability),
      "exact_rewards"_a = adopt_as<int64_t>(model.exact_rewards),
      "initial_states"_a = model.initial_states, "was_cut_short"_a = model.was_cut_short);
}

py::dict run_explorer(const Dynamics& dynamics, Controller* controller,
                      std::vector<int32_t> controlled, std::vector<NodeId> atoms,
                      std::vector<uint32_t> rewards, std::vector<std::vector<uint8_t>> decided_by,
                      std::optional<uint64_t> horizon, std::optional<uint64_t> max_states,
                      size_t threads, bool with_fractions, bool tolerates_faults,
                      const py::object& poll) {
  const Request request{.controlled = std::move(controlled),
                        .atoms = std::move(atoms),
                        .rewards = std::move(rewards),
                        .decided_by = std::move(decided_by),
                        .horizon = horizon.value_or(Request::kUnlimited),
                        .max_states = max_states.value_or(Request::kUnlimited),
                        .threads = threads,
                        .with_fractions = with_fractions,
                        .tolerates_faults = tolerates_faults};
  const InUse use(controller == nullptr ? nullptr : controller->agent());
  Monitor monitor = monitor_of(poll);
  SparseModel model;
  {
    const py::gil_scoped_release released;
    model = explore(dynamics, request, controller, monitor);
  }
  return to_arrays(model);
}

py::dict mix(const Array<int64_t>& first_choice, const Array<int64_t>& first_branch,
             const Array<uint32_t>& target, const Array<double>& probability,
             const Array<int32_t>& action, const Array<double>& rewards,
             const Array<int64_t>& first_view, const Array<double>& weights,
             const py::object& poll) {
  require(rewards.ndim() == 2 && weights.ndim() == 2, "rewards and weights are matrices");
  const MixtureInput input{.first_choice = span_of(first_choice),
                           .first_branch = span_of(first_branch),
                           .target = span_of(target),
                           .probability = span_of(probability),
                           .action = span_of(action),
                           .rewards = span_of(rewards),
                           .structures = static_cast<size_t>(rewards.shape(1)),
                           .first_view = span_of(first_view),
                           .weights = span_of(weights),
                           .actions = static_cast<size_t>(weights.shape(1))};
  Monitor monitor = monitor_of(poll);
  SparseModel model;
  {
    const py::gil_scoped_release released;
    model = mix_actions(input, monitor);
  }
  return to_arrays(model);
}

}  // namespace

void bind_explorer(py::module_& module) {
  module.def("explore", &run_explorer, "dynamics"_a, "controller"_a, "controlled"_a, "atoms"_a,
             "rewards"_a, "decided_by"_a, "horizon"_a, "max_states"_a, "threads"_a,
             "with_fractions"_a, "tolerates_faults"_a, "poll"_a);
  module.def("mix_actions", &mix, "first_choice"_a, "first_branch"_a, "target"_a, "probability"_a,
             "action"_a, "rewards"_a, "first_view"_a, "weights"_a, "poll"_a);
}

}  // namespace feint::bindings
