// The values of a strategy, to as many digits as its runs are long.
//
// A proof needs a margin at every step of a run, so neighbouring values must be told apart far more
// finely than doubles do. Iterative refinement (Moler, 1967) fills the digits, though nothing is
// decomposed in wider numbers. Gains have the margin from the start, so that the last strategy of
// policy iteration gives both bounds.
#pragma once

#include "solve/strategy.hpp"
#include "solve/strategy_lu.hpp"

namespace feint::inline FEINT_INDICES {

class StrategyValues {
 public:
  /// The quickest kind for runs of so many steps, or nothing if none has enough digits. It follows
  /// `strategy`, which `lu` must have decomposed before each evaluation.
  static std::unique_ptr<StrategyValues> for_runs_of(double steps, const System& system,
                                                     const Strategy& strategy, const StrategyLu& lu,
                                                     const Team& team);
  virtual ~StrategyValues() = default;

  /// The most steps that it has enough digits for.
  virtual double most_steps() const = 0;
  /// Returns false if refinement fails.
  virtual bool evaluate(WorkQuota& quota) = 0;
  /// Writes what each choice that the strategy does not take surely gains over the values, and
  /// returns how many are better than the strategy's. None is where the value is `enough`.
  virtual size_t compare(double enough, std::span<double> advantage) const = 0;
  /// For a strategy that no choice improves, except near the ceiling. Returns whether the error is
  /// within `precision`, or about as small as it can be.
  virtual bool prove(double precision, bool wants_regret, WorkQuota& quota, Estimate& best) = 0;
};

}  // namespace feint::inline FEINT_INDICES
