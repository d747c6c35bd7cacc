// Binds the explorer and the safety searches.
#include "explore/explorer.hpp"

#include "batch.hpp"
#include "explore/box_search.hpp"
#include "explore/safety_search.hpp"
#include "program/initial_states.hpp"
#include "support/work_ledger.hpp"

namespace feint::bindings {
namespace {

using Keys = std::optional<Array<uint64_t>>;
using Rows = std::vector<std::vector<uint8_t>>;

py::object to_python(ScaledSum scaled) {
  if (scaled.line == ScaledSum::kNoLine) return py::none();
  return py::make_tuple(scaled.line, scaled.sum);
}

py::object to_python(const Buffer<CancelledReward>& cancelled) {
  Buffer<int64_t> choices;
  Buffer<double> sizes;
  for (const auto [choice, size] : cancelled) {
    choices.push_back(static_cast<int64_t>(choice));
    sizes.push_back(size);
  }
  return py::make_tuple(adopt(choices), adopt(sizes));
}

/// NumPy takes over the model's memory.
py::object to_python(SparseModel model) {
  return py::module_::import("types").attr("SimpleNamespace")(
      "first_choice"_a = adopt(model.first_choice), "first_branch"_a = adopt(model.first_branch),
      "target"_a = adopt_numbers(model.target), "probability"_a = adopt(model.probability),
      "keys"_a = adopt(model.keys), "kind"_a = adopt_as<uint8_t>(model.kind),
      "atoms"_a = adopt_as<bool>(model.atoms), "action"_a = adopt(model.action),
      "decision"_a = adopt(model.decision), "access"_a = adopt(model.access),
      "amount"_a = adopt(model.amount), "rewards"_a = adopt(model.rewards),
      "cancelled"_a = to_python(model.cancelled), "scaled_sum"_a = to_python(model.scaled_sum),
      "exact_probability"_a = adopt_as<int64_t>(model.exact_probability),
      "exact_rewards"_a = adopt_as<int64_t>(model.exact_rewards),
      "initial_states"_a = model.initial_states, "was_cut_short"_a = model.was_cut_short);
}

const Agent* agent_of(const Controller* controller) {
  return controller == nullptr ? nullptr : controller->agent();
}

/// Packed states from Python, each checked, since the guard tables trust their ranges.
std::span<const uint64_t> checked_keys(const Dynamics& dynamics, const Array<uint64_t>& keys) {
  const Packing& packing = dynamics.packing;
  for (size_t row = 0, rows = rows_of(keys, packing.words()); row < rows; ++row) {
    for (size_t index = 0; index < packing.size(); ++index) {
      const int64_t value = packing.field(index).read(keys.data() + row * packing.words());
      require(dynamics.program.variables[index].range.contains(value), "a key is no state");
    }
  }
  return span_of(keys);
}

py::object run_explorer(const Dynamics& dynamics, Controller* controller,
                        std::vector<int32_t> controlled, std::vector<NodeId> atoms,
                        std::vector<uint32_t> rewards, Rows decided_by,
                        std::optional<uint64_t> horizon, std::optional<uint64_t> max_states,
                        size_t threads, bool with_fractions, bool tolerates_errors,
                        const py::object& poll, const Keys& starts, const Keys& only,
                        double least_probability, const py::object& lacks_memory,
                        bool caches_outcomes, size_t most_compact) {
  Request request{.controlled = std::move(controlled),
                  .atoms = std::move(atoms),
                  .rewards = std::move(rewards),
                  .decided_by = std::move(decided_by),
                  .horizon = horizon.value_or(Request::kUnlimited),
                  .max_states = max_states.value_or(Request::kUnlimited),
                  .threads = dynamics.usable(threads),
                  .with_fractions = with_fractions,
                  .tolerates_errors = tolerates_errors,
                  .caches_outcomes = caches_outcomes,
                  .most_compact = most_compact,
                  .least_probability = least_probability};
  request.lacks_memory = [&] {
    const py::gil_scoped_acquire gil;
    return !lacks_memory.is_none() && lacks_memory().cast<bool>();
  };
  if (starts) {
    const auto keys = checked_keys(dynamics, *starts);
    request.starts.assign(keys.begin(), keys.end());
  }
  if (only) {
    const auto keys = checked_keys(dynamics, *only);
    auto store = std::make_shared<KeyStore>(dynamics.packing.words());
    for (size_t at = 0; at < keys.size(); at += store->words()) store->insert(&keys[at]);
    request.only = std::move(store);
  }
  return to_python(released(agent_of(controller), poll, [&](Monitor& monitor) {
    return explore(dynamics, request, controller, monitor);
  }));
}

py::tuple run_search(const Dynamics& dynamics, Controller* controller,
                     std::vector<int32_t> controlled, std::vector<NodeId> atoms, Rows decided_by,
                     Rows violated_by, uint64_t least_states, bool counts_starts,
                     std::optional<uint64_t> max_states, size_t threads, const py::object& poll,
                     bool caches_outcomes, size_t most_compact) {
  const Request request{.controlled = std::move(controlled),
                        .atoms = std::move(atoms),
                        .rewards = {},
                        .decided_by = std::move(decided_by),
                        .max_states = max_states.value_or(Request::kUnlimited),
                        .threads = dynamics.usable(threads),
                        .caches_outcomes = caches_outcomes,
                        .most_compact = most_compact};
  const SafetyTask task{std::move(violated_by), least_states, counts_starts};
  const SafetyResult found = released(agent_of(controller), poll, [&](Monitor& monitor) {
    return search_violation(dynamics, request, task, controller, monitor);
  });
  const size_t words = dynamics.packing.words();
  return py::make_tuple(found.is_complete, found.is_violated, found.states, found.starts,
                        found.violating_starts,
                        copy_matrix<uint64_t>(found.run.data(), found.run.size() / words, words),
                        to_python(found.scaled_sum));
}

std::unique_ptr<BoxActions> make_box_actions(Agent& agent, const Circuit& circuit,
                                             std::vector<int64_t> radii, const Ends& limits) {
  return std::make_unique<BoxActions>(agent, std::make_shared<const Circuit>(circuit),
                                      std::move(radii), ranges_between(limits));
}

py::tuple run_box_search(const Dynamics& dynamics, BoxActions* actions,
                         std::vector<int32_t> controlled, std::vector<NodeId> atoms,
                         Rows decided_by, Rows violated_by, double most_work, double work_of_cell,
                         std::vector<uint32_t> widened, std::optional<uint64_t> max_states,
                         const py::object& poll) {
  const Request request{.controlled = std::move(controlled),
                        .atoms = std::move(atoms),
                        .rewards = {},
                        .decided_by = std::move(decided_by),
                        .max_states = max_states.value_or(Request::kUnlimited)};
  const BoxTask task{std::move(violated_by), most_work, work_of_cell, std::move(widened)};
  const BoxResult found = released(
      actions == nullptr ? nullptr : &actions->agent(), poll,
      [&](Monitor& monitor) { return search_boxes(dynamics, request, task, actions, monitor); });
  const auto ends = [](const std::vector<Range>& box) {
    return copy_matrix<int64_t>(box.data(), box.size(), 2);
  };
  return py::make_tuple(found.is_safe, found.boxes, found.start_boxes, ends(found.first_start),
                        ends(found.suspect_starts), to_python(found.scaled_sum));
}

double least_starts(const Dynamics& dynamics) {
  Monitor monitor;
  return InitialStates(dynamics.program, monitor).least_count();
}

py::tuple close_ledger() {
  const WorkLedger::Entries entries = WorkLedger::close();
  return py::make_tuple(entries.in_rounds, entries.serial,
                        copy_matrix<double>(entries.rounds.data(), entries.rounds.size(), 2));
}

}  // namespace

void bind_explorer(py::module_& module) {
  module.def("explore", &run_explorer, "dynamics"_a, "controller"_a, "controlled"_a, "atoms"_a,
             "rewards"_a, "decided_by"_a, "horizon"_a, "max_states"_a, "threads"_a,
             "with_fractions"_a, "tolerates_errors"_a, "poll"_a, "starts"_a = py::none(),
             "only"_a = py::none(), "least_probability"_a = 0.0, "lacks_memory"_a = py::none(),
             "caches_outcomes"_a = true, "most_compact"_a = kMostCompact);
  module.def("search_violation", &run_search, "dynamics"_a, "controller"_a, "controlled"_a,
             "atoms"_a, "decided_by"_a, "violated_by"_a, "least_states"_a, "counts_starts"_a,
             "max_states"_a, "threads"_a, "poll"_a, "caches_outcomes"_a = true,
             "most_compact"_a = kMostCompact);
  py::class_<BoxActions>(module, "BoxActions")
      .def(py::init(&make_box_actions), py::keep_alive<1, 2>(), "agent"_a, "circuit"_a, "radii"_a,
           "limits"_a);
  module.def("search_boxes", &run_box_search, "dynamics"_a, "actions"_a, "controlled"_a, "atoms"_a,
             "decided_by"_a, "violated_by"_a, "most_work"_a, "work_of_cell"_a, "widened"_a,
             "max_states"_a, "poll"_a);
  module.attr("MOST_COMPACT") = kMostCompact;
  module.def("open_ledger", &WorkLedger::open);
  module.def("close_ledger", &close_ledger);
  module.def("least_starts", &least_starts, "dynamics"_a);
}

}  // namespace feint::bindings
