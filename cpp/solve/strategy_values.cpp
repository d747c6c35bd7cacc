#include "solve/strategy_values.hpp"

#include "support/double_double.hpp"
#include "support/wide.hpp"

namespace feint::inline FEINT_INDICES {
namespace {

// In units of a residual's error: the margin, and the least advantage that changes a strategy.
constexpr double kStepMargin = 6;
constexpr double kLeastAdvantage = 2;
// Residuals are doubles, whose own rounding must not underflow.
constexpr double kLeastError = 0x1p-940;
// The share of a value that the resolution may add up to along a run.
constexpr double kResolutionOfARun = 0x1p-40;
constexpr int kMaxRefinements = 20;

// Proofs need numbers whose rounding has a bound.
template <int Limbs>
std::vector<Wide<Limbs>> for_proof(const std::vector<Wide<Limbs>>& x) {
  return x;
}
std::vector<Wide<2>> for_proof(const std::vector<DoubleDouble>& x) {
  std::vector<Wide<2>> wide;
  wide.reserve(x.size());
  for (const auto& [high, low] : x) wide.push_back(Wide<2>(high) + low);
  return wide;
}

template <typename Real>
class ValuesIn final : public StrategyValues {
 public:
  // `resolution` is the share of a value that refinement may leave in a residual.
  ValuesIn(double resolution, const System& system, const Strategy& strategy, const StrategyLu& lu,
           const Team& team)
      : resolution_(resolution), system_(system), strategy_(strategy), lu_(lu), team_(team) {}

  double most_steps() const override { return kResolutionOfARun / resolution_; }

  // Goes on from the last values, so that their rounding stays as it is. New rounding would break
  // ties anew in every round, and the strategy would never settle. It starts afresh if a correction
  // cancels, as where a value falls by many orders of magnitude.
  bool evaluate(WorkQuota& quota) override {
    if (!x_.empty() && refine(favoured(), quota)) return true;
    x_.assign(size_t{system_.unknowns()} + 2, {});
    return refine(favoured(), quota);
  }

  size_t compare(double enough, std::span<double> advantage) const override {
    const double sign = system_.maximise ? 1 : -1;
    std::atomic<size_t> better = 0;
    team_.for_all(system_.unknowns(), [&](Index state) {
      for (const int64_t choice : system_.mdp.view().choices_of(state)) {
        if (choice == strategy_[state]) continue;
        advantage[choice] = -enough;
        if (static_cast<double>(x_[state]) >= enough) continue;
        const auto [rise, error] = step(state, choice, favoured());
        advantage[choice] = rise - sign * kLeastAdvantage * error;
        if (sign * advantage[choice] > 0) better.fetch_add(1, std::memory_order_relaxed);
      }
    });
    return better;
  }

  bool prove(double precision, bool wants_regret, WorkQuota& quota, Estimate& best) override {
    decltype(for_proof(x_)) lower, upper;
    double factor = 1;
    for (const Side side : {favoured(), system_.maximise ? Side::kLower : Side::kUpper}) {
      if (!refine(side, quota)) return false;
      auto& bound = side == Side::kLower ? lower : upper;
      bound = for_proof(x_);
      if (system_.maximise && side == Side::kUpper)
        factor = shortfall(system_, bound, team_);
      else if (!proves(system_, bound, side, team_))
        return false;
    }
    if (!refine(Side::kNeither, quota)) return false;
    std::vector<double> value(system_.unknowns());
    for (size_t state = 0; state < value.size(); ++state)
      value[state] = static_cast<double>(x_[state]);
    // A logarithm is less than its argument minus one.
    const double own = error_within(lower, value, upper, team_) + (factor - 1);
    const double error = own + sensitivity(system_);
    if (error < best.error) {
      best = {std::move(value), error, {}};
      if (wants_regret) best.regret = regrets_beside_the_strategy();
    }
    // No method in wide numbers could do better than the sensitivity.
    return own <= precision + sensitivity(system_);
  }

 private:
  // The side on which every choice must keep a bound.
  Side favoured() const { return system_.maximise ? Side::kUpper : Side::kLower; }

  // Near the ceiling, rounding hides which choice is best. The strategy does attain the values.
  std::vector<float> regrets_beside_the_strategy() const {
    std::vector<float> regret = regrets(system_, for_proof(x_), team_);
    for (float& each : regret) each = std::max(each, std::numeric_limits<float>::min());
    for (const int64_t choice : strategy_) regret[choice] = 0;
    return regret;
  }

  // The residual, with the margin for that side. Differences keep their digits however close the
  // values are, so doubles will do for the rest.
  Residual<double> step(Index state, int64_t choice, Side side) const {
    const OwnedMdp& mdp = system_.mdp;
    const int64_t begin = mdp.first_branch[choice], end = mdp.first_branch[choice + 1];
    double rise = system_.gain[choice], variation = rise, spread = 1;
    for (int64_t branch = begin; branch < end; ++branch) {
      const auto difference = static_cast<double>(x_[mdp.target[branch]] - x_[state]);
      rise += mdp.probability[branch] * difference;
      variation += mdp.probability[branch] * std::abs(difference);
      spread += std::abs(difference);
    }
    const double error = static_cast<double>(end - begin + 4) * kUnitRoundoff * variation +
                         resolution_ * static_cast<double>(x_[state]) + system_.underflow * spread +
                         kLeastError;
    return {rise + kStepMargin * static_cast<int>(side) * error, error};
  }

  // Leaves in x the values of the strategy, with the margin for that side. A residual that may be
  // mere rounding is left alone.
  bool refine(Side side, WorkQuota& quota) {
    std::vector<double> unsettled(system_.unknowns());
    const auto is_positive = [&](Index state) {
      const auto value = static_cast<double>(x_[state]);
      return value > 0 && value < kUnproved;
    };
    for (int refinement = 0; refinement < kMaxRefinements; ++refinement) {
      std::atomic<bool> is_settled = true;
      team_.for_parts(unsettled.size(), [&](size_t /*part*/, size_t begin, size_t end) {
        bool are_small = true;
        for (auto state = static_cast<Index>(begin); state < end; ++state) {
          const auto [rise, error] = step(state, strategy_[state], side);
          unsettled[state] = std::abs(rise) <= error / 2 ? 0 : rise;
          are_small &= std::abs(rise) <= error;
        }
        if (!are_small) is_settled = false;
      });
      if (is_settled) return true;
      if (!lu_.add_values(unsettled, x_, quota) || !team_.all_of(unsettled.size(), is_positive))
        return false;
    }
    return false;
  }

  double resolution_;
  const System& system_;
  const Strategy& strategy_;
  const StrategyLu& lu_;
  Team team_;
  std::vector<Real> x_;
};

}  // namespace

// Each resolution is 13 bits coarser than its numbers.
std::unique_ptr<StrategyValues> StrategyValues::for_runs_of(double steps, const System& system,
                                                            const Strategy& strategy,
                                                            const StrategyLu& lu,
                                                            const Team& team) {
  std::unique_ptr<StrategyValues> kinds[] = {
      std::make_unique<ValuesIn<DoubleDouble>>(0x1p-93, system, strategy, lu, team),
      std::make_unique<ValuesIn<Wide<4>>>(0x1p-243, system, strategy, lu, team),
      std::make_unique<ValuesIn<Wide<14>>>(0x1p-883, system, strategy, lu, team)};
  for (auto& kind : kinds)
    if (steps <= kind->most_steps()) return std::move(kind);
  return nullptr;
}

}  // namespace feint::inline FEINT_INDICES
