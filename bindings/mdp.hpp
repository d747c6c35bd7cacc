// An MDP over NumPy arrays, shared by the solver's bindings.
#pragma once

#include <algorithm>
#include <memory>

#include "indices.hpp"
#include "solve/reach.hpp"
#include "solve/schedule.hpp"

namespace feint::bindings::inline FEINT_INDICES {

inline Mask mask(const Array<bool>& array, int64_t size) {
  const auto flags = view(array, size);
  return {reinterpret_cast<const uint8_t*>(flags.data()), flags.size()};
}

inline std::span<const ScheduleEntry> entries(const Array<int64_t>& table) {
  return {reinterpret_cast<const ScheduleEntry*>(table.data()), rows_of(table, 4)};
}

// A validated MDP that keeps its arrays alive. Its methods are for one thread at a time.
class Mdp {
 public:
  Mdp(Array<int64_t> first_choice, Array<int64_t> first_branch, IndexArray target,
      Array<double> probability, py::function check, int threads, bool shares_graphs, size_t grain)
      : mdp{view(first_choice), view(first_branch), indices_of(target), view(probability)},
        sharing{threads, shares_graphs, grain},
        arrays_(py::make_tuple(first_choice, first_branch, target, probability)),
        check_(std::move(check)) {
    require(threads > 0 && grain > 0 && grain <= size_t{1} << 20,
            "the threads or their grain are out of range");
    run_together([&](const Team& team) { mdp.validate(team); });
  }

  // Runs `work` without the GIL, which it takes now and then for Ctrl-C and for `check`.
  template <typename Work>
  std::invoke_result_t<Work, Monitor&> run(const Work& work) const {
    Monitor monitor([this](uint64_t /*states*/) {
      const py::gil_scoped_acquire gil;
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
      check_();
      return false;
    });
    check_();
    const py::gil_scoped_release released;
    return work(monitor);
  }

  // The same, for work that threads can share.
  template <typename Work>
  std::invoke_result_t<Work, const Team&> run_together(const Work& work) const {
    return run([&](Monitor& monitor) {
      const size_t states = mdp.first_choice.size();
      return work(Team(sharing, states, monitor).for_graph(states));
    });
  }

  // The same, for work that follows edges backwards.
  template <typename Work>
  auto run_backwards(Work work) {
    if (!back_)
      back_ =
          run_together([&](const Team& team) { return std::make_shared<Predecessors>(mdp, team); });
    return run_together([&, back = back_](const Team& team) { return work(*back, team); });
  }
  void forget_predecessors() { back_.reset(); }

  Mask by_state(const Array<bool>& array) const { return mask(array, mdp.states()); }
  Mask by_choice(const Array<bool>& array) const { return mask(array, mdp.choices()); }
  States states(const IndexArray& array) const {
    require(
        std::ranges::all_of(indices_of(array), [&](Index state) { return state < mdp.states(); }),
        "a root is not a state");
    return indices_of(array);
  }

  const MdpView mdp;
  const Sharing sharing;

 private:
  py::tuple arrays_;
  py::function check_;
  std::shared_ptr<const Predecessors> back_;
};

// A Schedule that keeps its arrays alive.
struct BoundSchedule {
  BoundSchedule(const Mdp& owner, Array<int32_t> decision, Array<bool> costly, Array<int64_t> table)
      : mdp(owner),
        arrays(py::make_tuple(decision, costly, table)),
        schedule(owner.mdp, {view(decision, owner.mdp.choices()), owner.by_choice(costly)},
                 entries(table)) {}

  const Schedule& on(const Mdp& other) const {
    require(&other == &mdp, "the schedule belongs to another MDP");
    return schedule;
  }

  const Mdp& mdp;
  py::tuple arrays;
  Schedule schedule;
};

void bind_graph_analysis(py::class_<Mdp>& mdp);
void bind_products(py::class_<Mdp>& mdp);
void bind_runs(py::class_<Mdp>& mdp);

}  // namespace feint::bindings::inline FEINT_INDICES
