#include "solve/strategy.hpp"

#include "solve/reach.hpp"

namespace feint::inline FEINT_INDICES {

Strategy greedy_strategy(const System& system, const std::vector<double>& x) {
  const double sign = system.maximise ? 1 : -1;
  Strategy strategy(system.unknowns());
  for (Index state = 0; state < system.unknowns(); ++state) {
    strategy[state] = std::ranges::max(system.mdp.view().choices_of(state), {}, [&](int64_t c) {
      return sign * residual(system, x, state, c).rise;
    });
  }
  return strategy;
}

bool improve_choice(const System& system, Index state, std::span<const double> advantage,
                    std::span<const double> rise, int64_t& chosen) {
  const MdpView mdp = system.mdp.view();
  const double sign = system.maximise ? 1 : -1;
  const auto worth = [&](int64_t choice, double margin) {
    double sum = advantage[choice], variation = std::abs(sum);
    for (const int64_t branch : mdp.branches_of(choice)) {
      const double term = mdp.probability[branch] * rise[mdp.target[branch]];
      sum += term, variation += std::abs(term);
    }
    return sign * sum + margin * variation;
  };
  const int64_t before = chosen;
  double best = worth(before, system.noise);
  for (const int64_t choice : mdp.choices_of(state))
    if (const double other = worth(choice, -system.noise); other > best)
      best = other, chosen = choice;
  return chosen != before;
}

bool make_proper(const System& system, Strategy& strategy, Monitor& monitor) {
  if (system.maximise || system.is_chain()) return true;
  const MdpView mdp = system.mdp.view();
  Flags sinks(mdp.states()), differs(mdp.choices(), 1);
  sinks[system.unknowns()] = sinks[system.unknowns() + 1] = 1;
  for (int64_t choice : strategy) differs[choice] = 0;
  Strategy proper =
      approach(mdp, Predecessors(mdp, monitor), sinks, Flags(mdp.choices(), 1), differs, monitor);
  proper.resize(system.unknowns());
  if (std::ranges::count(proper, kNoChoice) > 0) return false;
  strategy = std::move(proper);
  return true;
}

}  // namespace feint::inline FEINT_INDICES
