// Policy iteration for large systems that mix slowly, on a library's sparse LU in doubles.
//
// Values are held as sums of two doubles, and iterative refinement (Moler, 1967) fills both. So the
// margin that a proof needs at every step of a run is far smaller than in doubles, though nothing
// is decomposed in wider numbers. Gains have that margin from the start, so that the last strategy
// gives both bounds. Refinement fails if runs take more than about 10¹⁵ steps.
#pragma once

#include "solve/local_improvement.hpp"
#include "solve/strategy_lu.hpp"

namespace feint::inline FEINT_INDICES {

class RefinedIteration {
 public:
  /// The result is the same for any `team`.
  RefinedIteration(const System& system, const MakeSparseLu& make, const Team& team)
      : system_(system), lu_(system, make), team_(team) {}

  /// Improves `best`, whose error should come down to `precision`. The first strategy comes from
  /// `guess`. An attempt that ran out of work may be repeated, and goes on from where it stopped.
  /// kTooImprecise means that this method can't solve the system.
  Attempt attempt(const std::vector<double>& guess, double precision, bool wants_regret,
                  WorkQuota quota, Estimate& best);
  /// The latest strategy, or nothing if none has been evaluated.
  const Strategy& strategy() const { return evaluated_; }

 private:
  struct Sum {
    double high;
    double low;
  };

  Residual<double> step(Index state, int64_t choice, Side side) const;
  bool evaluate(WorkQuota& quota);
  bool refine(Side side, WorkQuota& quota);
  bool improve(WorkQuota& quota);
  bool take_best(std::span<const double> advantage, const std::vector<double>& rise);
  void follow_up(std::span<const double> advantage, std::span<double> rise, WorkQuota& quota);
  bool prove(double precision, bool wants_regret, WorkQuota& quota, Estimate& best);
  /// The side on which every choice must keep a bound.
  Side favoured() const { return system_.maximise ? Side::kUpper : Side::kLower; }

  const System& system_;
  StrategyLu lu_;
  Team team_;
  std::optional<LocalImprovement> local_;
  Strategy strategy_;
  Strategy evaluated_;
  std::vector<Sum> x_;
  int rounds_ = 0;
  // What earlier attempts left of their work.
  double credit_ = 0;
};

}  // namespace feint::inline FEINT_INDICES
