#include "solve/topological.hpp"

#include "solve/backlog.hpp"
#include "solve/component_search.hpp"
#include "solve/cycle_solver.hpp"
#include "solve/step_solver.hpp"
#include "support/errors.hpp"

namespace feint::inline FEINT_INDICES {
namespace {

// A component of so many states keeps many threads busy by itself, in grains.
constexpr size_t kGrainsOfAHugeOne = 128;
// A component waits for others to be solved beside it if it has so many states. Where all threads
// search, a small one is as well solved by the thread that finds it.
constexpr size_t kWorthWaiting = 16, kShareOfAGrainWorthWaiting = 16;

// What one thread needs to solve any component.
class Solvers {
 public:
  Solvers(StateValues& values, const Team& team)
      : mdp_(values.mdp), monitor_(team.monitor()), steps_(values), cycles_(values, team) {}

  void solve(States members) {
    members.size() == 1 ? steps_.solve(members[0]) : cycles_.solve(members);
  }
  void solve(const Backlog::Batch& batch) {
    for (size_t at = 0; at < batch.size(); ++at) {
      mdp_.prefetch({batch[at].data(), batch.all_states + batch.first.back()}, true);
      solve(batch[at]), monitor_.add(8);
    }
  }

 private:
  const MdpView& mdp_;
  Monitor& monitor_;
  StepSolver steps_;
  CycleSolver cycles_;
};

// It is the client of its own ComponentSearch.
class TopologicalSolver {
 public:
  TopologicalSolver(const MdpView& mdp, const BellmanTask& task, Monitor& monitor)
      : mdp_(mdp),
        task_(task),
        team_(task.sharing, mdp.states(), monitor),
        values_(mdp, task, team_),
        backlog_(values_, team_),
        together_(values_, team_) {}

  BellmanResult run() {
    const auto is_allowed = [&](int64_t choice) {
      return task_.reward[choice] >= 0 || !values_.is_kept(choice);
    };
    require(team_.all_of(task_.reward.size(), is_allowed), "a reward is negative");
    ComponentSearch(mdp_, task_.kept, *this, team_).run({mdp_.states()});
    solve_backlog();
    const size_t roots = task_.roots.size();
    Buffer<double> values;
    values.resize(3 * roots);
    team_.for_all(roots, [&](size_t at) {
      const StateValue& node = values_.nodes[task_.roots[at]];
      // The floor and underflow may each have added kFloor once for each component on a path.
      // A path with 2³¹ of them has no bound, as each adds at least 2 to the error.
      const double floors = node.error == 0 ? 0 : 0x1p34 * kFloor;
      const double error = 1.001 * kWeightError * node.error;
      const bool is_bounded = node.error != StateValue::kUnbounded;
      const double upper = is_bounded ? node.value * (1 + error) + floors : kUnproved;
      values[at] = is_bounded ? std::max(node.value * (1 - error) - floors, 0.0) : 0;
      values[roots + at] = node.value;
      values[2 * roots + at] = values_.is_probability ? std::min(upper, 1.0) : upper;
    });
    return {std::move(values), std::move(values_.regret)};
  }

  Index& of(Index state) { return values_.of(state); }
  void prefetch(Index state) const { values_.prefetch(state); }
  auto finder(size_t thread, Monitor& monitor, bool is_alone) {
    const size_t large = team_.threads() == 1 ? SIZE_MAX
                         : is_alone
                             ? kWorthWaiting
                             : std::max<size_t>(team_.grain() / kShareOfAGrainWorthWaiting, 2);
    return [=, this, own = Solvers(values_, Team(monitor, team_.grain()))](States members) mutable {
      if (!backlog_.add(members, members.size() >= large, thread)) return own.solve(members);
      if (is_alone) pause();
    };
  }
  void take_large(States members) { solve_backlog(), together_.solve(members); }
  void pause() {
    if (backlog_.is_due()) solve_backlog();
  }

 private:
  void solve_backlog() {
    backlog_.drain([&](std::span<const Backlog::Batch> batches) {
      size_t states = 0;
      for (const Backlog::Batch& batch : batches) states += batch.states();
      // One that outweighs the others is better solved by all threads.
      const auto goes_first = [&](size_t size) {
        return 4 * states < team_.grain() || 8 * size > 7 * states ||
               (size >= kGrainsOfAHugeOne * team_.grain() && size * team_.threads() > states);
      };
      for (; !batches.empty() && goes_first(batches[0].states()); batches = batches.subspan(1))
        together_.solve(batches[0]), states -= batches[0].states();
      team_.for_each_long(batches.size(), [&](size_t at, size_t /*thread*/, Monitor& monitor) {
        Solvers(values_, Team(monitor, team_.grain())).solve(batches[at]);
      });
    });
  }

  const MdpView& mdp_;
  const BellmanTask& task_;
  const Team team_;
  StateValues values_;
  Backlog backlog_;
  Solvers together_;
};

}  // namespace

BellmanResult solve_bellman(const MdpView& mdp, const BellmanTask& task, Monitor& monitor) {
  return TopologicalSolver(mdp, task, monitor).run();
}

}  // namespace feint::inline FEINT_INDICES
