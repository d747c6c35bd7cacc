// Policy iteration for large systems that mix slowly, on a sparse LU with iterative refinement.
#pragma once

#include "solve/local_improvement.hpp"
#include "solve/strategy_values.hpp"

namespace feint::inline FEINT_INDICES {

class RefinedIteration {
 public:
  /// The result is the same for any `team`.
  RefinedIteration(const System& system, const MakeLuHost& make_host, const Team& team)
      : system_(system), lu_(system, make_host, team), team_(team) {}

  /// Improves `best`, whose error should come down to `precision`. The first strategy comes from
  /// `guess`. An attempt that ran out of work may be repeated, and goes on from where it stopped.
  /// kTooImprecise means that this method can't solve the system.
  Attempt attempt(const std::vector<double>& guess, double precision, bool wants_regret,
                  WorkQuota quota, Estimate& best);
  /// The latest strategy, or nothing if none has been evaluated.
  const Strategy& strategy() const { return evaluated_; }

 private:
  bool evaluate(WorkQuota& quota);
  bool improve(double precision, WorkQuota& quota);
  bool take_best(std::span<const double> advantage, const std::vector<double>& rise);
  void follow_up(std::span<const double> advantage, std::span<double> rise, WorkQuota& quota);

  const System& system_;
  StrategyLu lu_;
  Team team_;
  std::optional<LocalImprovement> local_;
  Strategy strategy_;
  Strategy evaluated_;
  std::unique_ptr<StrategyValues> values_;
  int rounds_ = 0;
  // What earlier attempts left of their work.
  double credit_ = 0;
};

}  // namespace feint::inline FEINT_INDICES
