// The Bellman equations of one strongly connected component, and the check that proves a bound.
//
// The equations have one solution v, and the Bellman operator B is monotone. So B(x) ≤ x proves
// v ≤ x, and x ≤ B(x) proves x ≤ v, wherever x came from (Hartmanns and Kaminski, "Optimistic
// value iteration", 2020). Every bound on a cycle goes through `proves` or `shortfall`.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "solve/team.hpp"

namespace feint::inline FEINT_INDICES {

inline constexpr double kUnitRoundoff = 0x1p-53;
inline constexpr double kUnproved = std::numeric_limits<double>::infinity();

/// x[s] is the best, over the choices c of s, of gain[c] plus the mean of x over c's targets.
///
/// The last two states of `mdp` are sinks, where x is 0: what lies beyond them is in the gains. No
/// other choice loops, and each has weights that sum to one but for rounding. The solution is
/// positive. A strategy that may avoid the sinks for ever must cost a minimiser something.
struct System {
  OwnedMdp mdp;
  Buffer<double> gain;
  bool maximise = false;
  /// How far each weight and gain may be from the true one, relatively. It also covers one
  /// rounding for each term of the widest choice.
  double noise = 0;
  /// How far a weight or a gain may be off besides, absolutely, because it underflowed.
  double underflow = 0;

  Index unknowns() const { return static_cast<Index>(mdp.first_choice.size() - 3); }
  bool is_chain() const { return mdp.first_choice.size() == mdp.first_branch.size(); }
};

/// Values of a system's unknowns. The true ones lie within a factor exp(±error) of them.
struct Estimate {
  std::vector<double> value;
  double error = kUnproved;
  /// By choice, if asked for: how far it falls short of the best, relative to the state's value.
  std::vector<float> regret;
};

enum class Side : int8_t { kLower = -1, kNeither = 0, kUpper = 1 };

/// By how much one step under a choice raises x, and a bound on the error in that.
template <typename Real>
struct Residual {
  Real rise;
  Real error;

  /// Whether x is a bound on that side as far as this choice goes.
  bool keeps(Side side) const { return error < (side == Side::kUpper ? -rise : rise); }
};

/// Sums differences x[t] − x[s], so that the chance of staying is never needed: a cycle that is
/// left with 10⁻²⁰ is told from one that is never left, though 1 − 10⁻²⁰ is no double.
///
/// With doubles the error covers the system's noise. With wider numbers it takes the weights as
/// exact, and the caller allows for `sensitivity`.
template <typename Vector, typename Real = std::ranges::range_value_t<Vector>>
Residual<Real> residual(const System& system, const Vector& x, Index state, int64_t choice) {
  using std::abs;
  const OwnedMdp& mdp = system.mdp;
  const int64_t begin = mdp.first_branch[choice], end = mdp.first_branch[choice + 1];
  Real rise = system.gain[choice], variation = rise;
  for (int64_t branch = begin; branch < end; ++branch) {
    const Real term = Real(mdp.probability[branch]) * (x[mdp.target[branch]] - x[state]);
    rise += term;
    variation += abs(term);
  }
  Real lost = system.underflow;
  for (int64_t branch = begin; system.underflow > 0 && branch < end; ++branch)
    lost += Real(system.underflow) * abs(x[mdp.target[branch]] - x[state]);
  if constexpr (std::is_same_v<Real, double>) {
    // The least double covers terms that underflowed.
    return {rise, lost + system.noise * variation + 2 * kUnitRoundoff * abs(x[state]) +
                      std::numeric_limits<double>::min()};
  } else {
    const Real terms = static_cast<double>(end - begin + 4);
    return {rise, lost + Real::unit() * (terms * variation + 2 * abs(x[state]))};
  }
}

/// How far the noise can move the solution, as in Estimate. Under any strategy, a value is a ratio
/// of sums of products with one weight or gain from each state (the Markov chain tree theorem; see
/// O'Cinneide, "Entrywise perturbation theory and error analysis for Markov chains", 1993).
inline double sensitivity(const System& system) { return 2.01 * system.unknowns() * system.noise; }

/// Whether x bounds the solution on that side. It ends with the same entry for both sinks, and
/// the others are measured from that.
template <typename Vector>
bool proves(const System& system, const Vector& x, Side side, const Team& team) {
  const MdpView mdp = system.mdp.view();
  const bool needs_all = system.maximise == (side == Side::kUpper);
  return team.all_of(system.unknowns(), [&](Index state) {
    const auto keeps = [&](int64_t c) { return residual(system, x, state, c).keeps(side); };
    const auto choices = mdp.choices_of(state);
    return needs_all ? std::ranges::all_of(choices, keeps) : std::ranges::any_of(choices, keeps);
  });
}

/// A number that B does not raise as the value of all unknowns, or ∞. For probabilities it is about
/// the value of the best exit.
inline double ceiling(const System& system) {
  if (system.underflow > 0) return kUnproved;
  const MdpView mdp = system.mdp.view();
  double greatest = 0;
  for (int64_t choice = 0; choice < std::ssize(system.gain); ++choice) {
    if (system.gain[choice] == 0) continue;
    double leaving = 0;
    for (int64_t branch : mdp.branches_of(choice))
      if (mdp.target[branch] >= system.unknowns()) leaving += mdp.probability[branch];
    greatest = std::max(greatest, system.gain[choice] / leaving);
  }
  return greatest * (1 + 2 * system.noise + 4 * kUnitRoundoff);
}

/// A factor f such that f · x bounds the solution from above, or ∞. x is positive, and 0 at the
/// sinks. Where a choice raises x, f · x reaches the ceiling. B then does not raise the lesser of
/// the two: not where that is the ceiling, and not elsewhere, since no gain is negative.
template <typename Vector>
double shortfall(const System& system, const Vector& x, const Team& team) {
  const MdpView mdp = system.mdp.view();
  const double least =
      std::ranges::min(team.map_blocks(system.unknowns(), [&](size_t begin, size_t end) {
        double own = kUnproved;
        for (auto state = static_cast<Index>(begin); state < end; ++state)
          for (int64_t choice : mdp.choices_of(state))
            if (!residual(system, x, state, choice).keeps(Side::kUpper))
              own = std::min(own, static_cast<double>(x[state]));
        return own;
      }));
  if (least == kUnproved) return 1;
  if (!(std::isnormal(least) && least > 0)) return kUnproved;
  return std::max(ceiling(system) / least * (1 + 8 * kUnitRoundoff), 1.0);
}

/// The error of `value`, as in Estimate, given a proved bound on each side.
template <typename Vector>
double error_within(const Vector& lower, const std::vector<double>& value, const Vector& upper,
                    const Team& team) {
  const double ratio =
      std::ranges::max(team.map_blocks(value.size(), [&](size_t begin, size_t end) {
        double greatest = 1;
        for (size_t state = begin; state < end; ++state) {
          const auto low = static_cast<double>(lower[state]),
                     high = static_cast<double>(upper[state]);
          const double middle = value[state];
          if (!(std::isnormal(low) && low > 0 && middle > 0 && high < kUnproved)) return kUnproved;
          greatest = std::max({greatest, middle / low, high / middle});
        }
        return greatest;
      }));
  return ratio - 1 + 8 * kUnitRoundoff * ratio;
}

/// For Estimate::regret, from x near the solution. Only what rounding may hide counts as 0.
template <typename Real>
std::vector<float> regrets(const System& system, const std::vector<Real>& x, const Team& team) {
  using std::abs;
  const MdpView mdp = system.mdp.view();
  std::vector<float> regret(system.gain.size());
  team.for_parts(system.unknowns(), [&](size_t /*part*/, size_t begin, size_t end) {
    std::vector<Residual<Real>> steps;
    for (auto state = static_cast<Index>(begin); state < end; ++state) {
      steps.clear();
      for (int64_t choice : mdp.choices_of(state))
        steps.push_back(residual(system, x, state, choice));
      const Real best = std::ranges::max(steps, [&](const auto& a, const auto& b) {
                          return system.maximise ? a.rise < b.rise : b.rise < a.rise;
                        }).rise;
      int64_t choice = mdp.first_choice[state];
      for (const auto& [rise, error] : steps) {
        const double share =
            static_cast<double>(abs(rise - best)) / static_cast<double>(x[state] - x.back());
        regret[choice++] =
            error < abs(rise - best) ? static_cast<float>(std::clamp(share, 1e-30, 1e30)) : 0;
      }
    }
  });
  return regret;
}

/// The work that a method may still do, in units of about one multiplication and addition. Work
/// is counted, not timed, so that results do not depend on the machine.
class WorkQuota {
 public:
  WorkQuota(double work, Monitor& monitor) : left_(work), monitor_(monitor) {}

  double left() const { return left_; }
  /// Returns whether anything is left.
  bool spend(double work) {
    monitor_.add(static_cast<int64_t>(work));
    left_ -= work;
    return left_ >= 0;
  }
  Monitor& monitor() const { return monitor_; }

 private:
  double left_;
  Monitor& monitor_;
};

/// How an attempt to solve a system ended.
enum class Attempt : uint8_t { kDone, kOutOfWork, kTooImprecise };

}  // namespace feint::inline FEINT_INDICES
