#include "solve/refined_iteration.hpp"

#include "solve/sweeper.hpp"
#include "support/wide.hpp"

namespace feint::inline FEINT_INDICES {
namespace {

// The share of a value that refinement may leave in a residual.
constexpr double kResolution = 0x1p-93;
// In units of a residual's error: the margin, and the least advantage that changes a strategy.
constexpr double kStepMargin = 6;
constexpr double kLeastAdvantage = 2;
constexpr int kMaxRefinements = 40;
constexpr int kMaxRounds = 200;
// The sweeps between two decompositions take this share of the work of one.
constexpr double kShareOfSweeps = 0.5;
// Once only one state in so many can improve, sweeps get less, and local rounds follow them.
constexpr size_t kStatesPerLateChange = 128;
constexpr double kShareOfLateSweeps = 0.1, kShareOfLocalRounds = 0.5;
// Far below any advantage that counts. From 0, a rise would spread as subnormal numbers, which
// processors are slow at.
constexpr double kLeastRise = 0x1p-700;

}  // namespace

Attempt RefinedIteration::attempt(const std::vector<double>& guess, double precision,
                                  bool wants_regret, WorkQuota quota, Estimate& best) {
  WorkQuota all(credit_ + quota.left(), quota.monitor());
  Attempt end = lu_.prepare(all);
  if (end == Attempt::kDone && strategy_.empty()) strategy_ = greedy_strategy(system_, guess);
  while (end == Attempt::kDone && all.left() >= lu_.cost()) {
    if (++rounds_ > kMaxRounds || !evaluate(all)) return Attempt::kTooImprecise;
    if (improve(all)) continue;
    return prove(precision, wants_regret, all, best) ? Attempt::kDone : Attempt::kTooImprecise;
  }
  credit_ = all.left();
  return end == Attempt::kDone ? Attempt::kOutOfWork : end;
}

// The residual, with the margin for that side. Differences keep their digits however close the
// values are, so doubles will do for the rest.
Residual<double> RefinedIteration::step(Index state, int64_t choice, Side side) const {
  const OwnedMdp& mdp = system_.mdp;
  const int64_t begin = mdp.first_branch[choice], end = mdp.first_branch[choice + 1];
  const Sum own = x_[state];
  double rise = system_.gain[choice], variation = rise, spread = 1;
  for (int64_t branch = begin; branch < end; ++branch) {
    const Sum next = x_[mdp.target[branch]];
    const double difference = (next.high - own.high) + (next.low - own.low);
    rise += mdp.probability[branch] * difference;
    variation += mdp.probability[branch] * std::abs(difference);
    spread += std::abs(difference);
  }
  const double error = static_cast<double>(end - begin + 4) * kUnitRoundoff * variation +
                       kResolution * std::abs(own.high) + system_.underflow * spread;
  return {rise + kStepMargin * static_cast<int>(side) * error, error};
}

// Goes on from the last values, so that their rounding stays as it is. New rounding would break
// ties anew in every round, and the strategy would never settle. It starts afresh if a correction
// cancels, as where a value falls by many orders of magnitude.
bool RefinedIteration::evaluate(WorkQuota& quota) {
  if (!make_proper(system_, strategy_, quota.monitor())) return false;
  if (!lu_.factor(strategy_, quota)) return false;
  if (x_.empty() || !refine(favoured(), quota)) {
    x_.assign(system_.unknowns() + 2, {});
    if (!refine(favoured(), quota)) return false;
  }
  evaluated_ = strategy_;
  return true;
}

// Leaves in x the values of the strategy, with the margin for that side. A residual that may be
// mere rounding is left alone.
bool RefinedIteration::refine(Side side, WorkQuota& quota) {
  std::vector<double> correction(system_.unknowns());
  for (int refinement = 0; refinement < kMaxRefinements; ++refinement) {
    bool is_settled = true;
    for (Index state = 0; state < correction.size(); ++state) {
      const auto [rise, error] = step(state, strategy_[state], side);
      correction[state] = std::abs(rise) <= error / 2 ? 0 : rise;
      is_settled &= std::abs(rise) <= error;
    }
    if (is_settled) return true;
    if (!lu_.solve(correction, quota)) return false;
    for (Index state = 0; state < correction.size(); ++state) {
      auto& [high, low] = x_[state];
      const double addend = low + correction[state], sum = high + addend;
      if (!(sum > 0 && sum < kUnproved)) return false;
      low = addend - (sum - high), high = sum;
    }
  }
  return false;
}

// Sweeps look ahead, to see how far values would rise if the strategy changed in many states at
// once. That spares most rounds (Puterman and Shin's modified policy iteration, 1978).
bool RefinedIteration::improve(WorkQuota& quota) {
  if (system_.is_chain()) return false;
  const MdpView mdp = system_.mdp.view();
  const double sign = system_.maximise ? 1 : -1;
  std::vector<double> advantage(system_.gain.size(), sign * kLeastRise);
  size_t better = 0;
  for (Index state = 0; state < system_.unknowns(); ++state) {
    for (int64_t choice : mdp.choices_of(state)) {
      if (choice == strategy_[state]) continue;
      const auto [rise, error] = step(state, choice, favoured());
      advantage[choice] = rise - sign * kLeastAdvantage * error;
      better += sign * advantage[choice] > 0;
    }
  }
  if (better == 0) return false;
  std::vector<double> rise(x_.size());
  const bool is_late = better * kStatesPerLateChange < system_.unknowns();
  const double sweeps = (is_late ? kShareOfLateSweeps : kShareOfSweeps) * lu_.cost() /
                        static_cast<double>(mdp.target.size());
  Sweeper(system_, advantage, team_)
      .sweep(rise, 1.0, static_cast<int>(std::min(sweeps, 1e6)), quota);
  if (take_best(advantage, rise)) follow_up(advantage, rise, quota);
  return strategy_ != evaluated_ || take_best(advantage, std::vector<double>(x_.size()));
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

bool RefinedIteration::prove(double precision, bool wants_regret, WorkQuota& quota,
                             Estimate& best) {
  const auto widened = [&] {
    std::vector<Wide<2>> wide;
    wide.reserve(x_.size());
    for (const auto& [high, low] : x_) wide.push_back(Wide<2>(high) + low);
    return wide;
  };
  std::vector<Wide<2>> lower, upper;
  for (Side side : {favoured(), system_.maximise ? Side::kLower : Side::kUpper}) {
    if (!refine(side, quota)) return false;
    std::vector<Wide<2>>& bound = side == Side::kLower ? lower : upper;
    bound = widened();
    if (!proves(system_, bound, side, team_)) return false;
  }
  if (!refine(Side::kNeither, quota)) return false;
  std::vector<double> value(system_.unknowns());
  for (size_t state = 0; state < value.size(); ++state) value[state] = x_[state].high;
  const double own = error_within(lower, value, upper, team_), error = own + sensitivity(system_);
  if (error < best.error) {
    best = {std::move(value), error, {}};
    if (wants_regret) best.regret = regrets(system_, widened(), team_);
  }
  return own <= precision;
}

}  // namespace feint::inline FEINT_INDICES
