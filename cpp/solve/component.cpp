#include "solve/component.hpp"

#include <numeric>
#include <optional>

#include "solve/components.hpp"
#include "solve/quotient.hpp"
#include "solve/refined_iteration.hpp"
#include "solve/relative_iteration.hpp"
#include "solve/value_iteration.hpp"

namespace feint::inline FEINT_INDICES {
namespace {

// Policy iteration gets this much work before any sweep, which is enough for most small systems.
constexpr double kHeadStart = 500'000;
// Value iteration gets this much for each branch at first.
constexpr double kFirstTurn = 128;
// A library takes long to load, so it is asked only once turns are this long.
constexpr double kBeforeTheLibrary = 1e7;

// A smaller system is solved as quickly as it is merged.
constexpr Index kLeastToShorten = 256;

// The states that gain nothing and can only go on to one other, and so have its value. Returns
// nothing if they are too few to matter.
Buffer<Index> passing_states(const System& system, const Team& team) {
  const MdpView mdp = system.mdp.view();
  if (system.unknowns() < kLeastToShorten) return {};
  Buffer<Index> passing = team.gather(system.unknowns(), [&](Index state, Buffer<Index>& list) {
    const int64_t choice = mdp.first_choice[state];
    const States targets = mdp.targets_of(choice);
    if (mdp.choices_of(state).size() == 1 && targets.size() == 1 && system.gain[choice] == 0 &&
        targets[0] < system.unknowns())
      list.push_back(state);
  });
  return passing.size() > system.unknowns() / 3 ? std::move(passing) : Buffer<Index>();
}

// By state: the one that stands for it, which is its end component's leader, or for a passing state
// that of the first other state on its way. A cycle of passing states would be an end component.
std::vector<Index> leaders(const MdpView& mdp, const EndComponents& ends, States passing,
                           Monitor& monitor) {
  std::vector<Index> leader(mdp.states()), path;
  std::iota(leader.begin(), leader.end(), Index{0});
  for (Index state : passing) leader[state] = kNoState;
  for (Index state = 0; state < ends.leader.size(); ++state)
    if (ends.leader[state] >= 0) leader[state] = static_cast<Index>(ends.leader[state]);
  for (Index state : passing) {
    for (path.clear(); leader[state] == kNoState; monitor.add(1)) {
      path.push_back(state);
      leader[state] = state;
      state = mdp.targets_of(mdp.first_choice[state])[0];
    }
    for (Index passed : path) leader[passed] = leader[state];
  }
  return leader;
}

}  // namespace

Estimate ComponentSolver::solve(const System& system, Mask idle, std::vector<double> start,
                                double precision) {
  const MdpView mdp = system.mdp.view();
  EndComponents ends;
  const Team team = team_.for_graph(mdp.states());
  const auto has_any = [&](Mask flags) {
    return !team.all_of(flags.size(), [flags](size_t at) { return flags[at] == 0; });
  };
  if (has_any(idle)) ends = end_components(mdp, Predecessors(mdp, team), idle, team);
  const Buffer<Index> passing = passing_states(system, team);
  if (passing.empty() && !has_any(ends.inside)) return race(system, std::move(start), precision);

  const std::vector<Index> leader = leaders(mdp, ends, passing, monitor_);
  std::vector<Index> class_of(mdp.states());
  Index classes = 0;
  for (Index state = 0; state < mdp.states(); ++state) {
    if (leader[state] != state) continue;
    if (state < start.size()) start[classes] = start[state];
    class_of[state] = classes++;
  }
  for (Index state = 0; state < mdp.states(); ++state) class_of[state] = class_of[leader[state]];
  start.resize(classes - 2);
  Quotient merged = quotient(mdp, class_of, classes - 2, team);
  System smaller{std::move(merged.mdp), {}, system.maximise, 4 * system.noise};
  smaller.gain.resize(merged.origin.size());
  team.for_all(merged.origin.size(), [&](size_t choice) {
    smaller.gain[choice] = system.gain[merged.origin[choice]] * merged.repeats[choice];
  });
  if (system.underflow > 0)
    smaller.underflow = 4 * system.underflow * std::ranges::max(merged.repeats);
  if (!(smaller.underflow < 1)) return {};
  if (!std::ranges::all_of(smaller.gain, [](double gain) { return gain < kUnproved; })) return {};
  const Estimate found = race(smaller, std::move(start), precision);
  if (found.value.empty()) return {};

  Estimate result{std::vector<double>(system.unknowns()), found.error, {}};
  team.for_all(system.unknowns(),
               [&](size_t state) { result.value[state] = found.value[class_of[state]]; });
  if (wants_regret_) {
    ends.inside.resize(mdp.choices());
    for (Index state : passing) ends.inside[mdp.first_choice[state]] = 1;
    for (size_t choice = 0; choice < system.gain.size(); ++choice)
      result.regret.push_back(ends.inside[choice] ? 0 : std::numeric_limits<float>::infinity());
    for (size_t choice = 0; choice < merged.origin.size(); ++choice)
      result.regret[merged.origin[choice]] = found.regret[choice];
  }
  return result;
}

// Value iteration is slow where runs are long, elimination and decomposition where the graph is
// well connected, and relative iteration where it is not. None of that is known beforehand, so they
// take turns, each twice as long as the last. The further value iteration seems from its end, the
// more the others get.
Estimate ComponentSolver::race(const System& system, std::vector<double> start, double precision) {
  Estimate best;
  policy_iteration_.start(system);
  const auto eliminates = [&](double work) {
    const Attempt end = policy_iteration_.attempt(precision, wants_regret_, {work, monitor_}, best);
    return end != Attempt::kOutOfWork;
  };
  const auto branches = static_cast<double>(system.mdp.target.size());
  if (2 * kFirstTurn * branches < kHeadStart && eliminates(kHeadStart)) return best;
  ValueIteration iteration(system, std::move(start), team_, tries_depth_first_);
  std::optional<RefinedIteration> refined;
  if (make_lu_host_) refined.emplace(system, make_lu_host_, team_);
  const auto is_refining = [&] { return refined && !refined->strategy().empty(); };
  const auto refines = [&](double work) {
    const Attempt end =
        refined->attempt(iteration.current(), precision, wants_regret_, {work, monitor_}, best);
    if (end == Attempt::kTooImprecise)
      policy_iteration_.adopt(refined->strategy()), refined.reset();
    return end == Attempt::kDone;
  };
  bool has_failed = false;
  for (double work = kFirstTurn * branches, last_ahead = kUnproved;; work *= 2) {
    if (!has_failed) {
      const Attempt end = iteration.attempt(precision, wants_regret_, {work, monitor_}, best);
      if (end == Attempt::kDone) return best;
      has_failed = end == Attempt::kTooImprecise;
    }
    const double ahead = has_failed ? kUnproved : iteration.work_ahead();
    // An end that recedes is further away than it seems.
    const bool recedes = ahead > std::max(work, std::exchange(last_ahead, ahead));
    const bool is_slow = ahead >= 16 * work;
    if (refined && work > kBeforeTheLibrary && (is_slow || recedes || is_refining())) {
      if (refines(recedes || is_refining() ? 16 * work : std::min(ahead / 4, 16 * work)))
        return best;
    }
    if (!is_slow || is_refining()) continue;
    policy_iteration_.suggest(iteration.current());
    if (eliminates(std::min(ahead / 32, 8 * work))) return best;
    if (ahead > 256 * work &&
        iterate_relatively(system, precision, wants_regret_, {4 * work, monitor_}, best))
      return best;
  }
}

}  // namespace feint::inline FEINT_INDICES
