#include "solve/refined_iteration.hpp"

#include "solve/sweeper.hpp"
#include "support/double_double.hpp"

namespace feint::inline FEINT_INDICES {
namespace {

constexpr int kMaxRounds = 1000;
// The sweeps between two decompositions take this share of the work of one.
constexpr double kShareOfSweeps = 0.5;
// Once only one state in so many can improve, sweeps get less, and local rounds follow them.
constexpr size_t kStatesPerLateChange = 128;
constexpr double kShareOfLateSweeps = 0.1, kShareOfLocalRounds = 0.5;
// Far below any advantage that counts. From 0, a rise would spread as subnormal numbers, which
// processors are slow at.
constexpr double kLeastRise = 0x1p-960;

}  // namespace

Attempt RefinedIteration::attempt(const std::vector<double>& guess, double precision,
                                  bool wants_regret, WorkQuota quota, Estimate& best) {
  WorkQuota all(credit_ + quota.left(), quota.monitor());
  Attempt end = lu_.prepare(all);
  if (end == Attempt::kDone && strategy_.empty()) strategy_ = greedy_strategy(system_, guess);
  while (end == Attempt::kDone && all.left() >= lu_.cost()) {
    if (++rounds_ > kMaxRounds || !evaluate(all)) return Attempt::kTooImprecise;
    if (improve(precision, all)) continue;
    return values_->prove(precision, wants_regret, all, best) ? Attempt::kDone
                                                              : Attempt::kTooImprecise;
  }
  credit_ = all.left();
  return end == Attempt::kDone ? Attempt::kOutOfWork : end;
}

bool RefinedIteration::evaluate(WorkQuota& quota) {
  if (!make_proper(system_, strategy_, quota.monitor())) return false;
  if (!lu_.factor(strategy_, quota)) return false;
  std::vector<DoubleDouble> steps(system_.unknowns());
  if (!lu_.add_values(std::vector<double>(steps.size(), 1), steps, quota)) return false;
  const double longest = std::ranges::max(steps, {}, &DoubleDouble::high).high;
  if (!values_ || longest > values_->most_steps()) {
    values_ = StrategyValues::for_runs_of(longest, system_, strategy_, lu_, team_);
    if (!values_) return false;
    // Such long runs may have seemed good only for the coarser margin that they collect.
    if (!evaluated_.empty()) {
      strategy_ = evaluated_;
      if (!lu_.factor(strategy_, quota)) return false;
    }
  }
  if (!values_->evaluate(quota)) return false;
  evaluated_ = strategy_;
  return true;
}

// Sweeps look ahead, to see how far values would rise if the strategy changed in many states at
// once. That spares most rounds (Puterman and Shin's modified policy iteration, 1978).
bool RefinedIteration::improve(double precision, WorkQuota& quota) {
  if (system_.is_chain()) return false;
  const MdpView mdp = system_.mdp.view();
  const double sign = system_.maximise ? 1 : -1;
  std::vector<double> advantage(system_.gain.size(), sign * kLeastRise);
  // An attacker often gets a probability within 10⁻⁵⁰ of 1, and most rounds would go into those
  // digits.
  const double enough = system_.maximise ? ceiling(system_) / (1 + precision / 16) : kUnproved;
  const size_t better = values_->compare(enough, advantage);
  if (better == 0) return false;
  std::vector<double> rise(mdp.states());
  const bool is_late = better * kStatesPerLateChange < system_.unknowns();
  const double sweeps = (is_late ? kShareOfLateSweeps : kShareOfSweeps) * lu_.cost() /
                        static_cast<double>(mdp.target.size());
  Sweeper(system_, advantage, team_)
      .sweep(rise, 1 - 4 * system_.noise, static_cast<int>(std::min(sweeps, 1e6)), quota);
  if (take_best(advantage, rise)) follow_up(advantage, rise, quota);
  return strategy_ != evaluated_ || take_best(advantage, std::vector<double>(mdp.states()));
}

void RefinedIteration::follow_up(std::span<const double> advantage, std::span<double> rise,
                                 WorkQuota& quota) {
  std::vector<Index> changed;
  for (Index state = 0; state < system_.unknowns(); ++state)
    if (strategy_[state] != evaluated_[state]) changed.push_back(state);
  if (changed.size() * kStatesPerLateChange >= system_.unknowns()) return;
  if (!local_) local_.emplace(system_, team_);
  const double work = kShareOfLocalRounds * lu_.cost();
  WorkQuota own(work, quota.monitor());
  local_->run(advantage, std::move(changed), rise, strategy_, own);
  quota.spend(work - own.left());
}

// Takes the choices that are clearly better once values have risen so, and says if there were any.
bool RefinedIteration::take_best(std::span<const double> advantage,
                                 const std::vector<double>& rise) {
  for (Index state = 0; state < system_.unknowns(); ++state)
    improve_choice(system_, state, advantage, rise, strategy_[state]);
  return strategy_ != evaluated_;
}

}  // namespace feint::inline FEINT_INDICES
