// Solves a system by optimistic value iteration (Hartmanns and Kaminski, 2020).
//
// Gauss–Seidel sweeps run until x seems to be close to the solution. Then x is moved outwards a
// little, and swept on until it passes `proves`.
#pragma once

#include "solve/anderson.hpp"
#include "solve/depth_first_sweeper.hpp"
#include "solve/sweeper.hpp"

namespace feint::inline FEINT_INDICES {

class ValueIteration {
 public:
  /// `start` has a positive entry for each unknown. The result is the same for any `team`.
  ValueIteration(const System& system, std::vector<double> start, const Team& team,
                 bool tries_depth_first = true);

  /// Sets `best`, with an error of about `precision`. An attempt that ran out of work may be
  /// repeated, and goes on from where it stopped. kTooImprecise means that runs are too long for a
  /// proof in doubles.
  Attempt attempt(double precision, bool wants_regret, WorkQuota quota, Estimate& best);
  /// The work that is left, if progress goes on as in the last attempt.
  double work_ahead() const { return work_ahead_; }
  /// The latest values, followed by those of the two sinks, until an attempt is done.
  const std::vector<double>& current() const { return x_; }

 private:
  bool advance(WorkQuota& quota);
  bool switch_sweeper(bool is_quick);
  void sweep(std::span<double> x, double factor, int times, WorkQuota& quota);
  bool settle(Buffer<double>& bound, Side side, double distance, WorkQuota& quota);

  const System& system_;
  Team team_;
  bool tries_depth_first_;
  Sweeper sweeper_;
  // While there is one, it sweeps in the place of sweeper_.
  std::optional<DepthFirstSweeper> depth_first_;
  Anderson anderson_;
  std::vector<double> x_;
  Buffer<double> before_;
  int64_t sweeps_ = 0;
  // Of the latest sweeps: the greatest relative change, the least of those since extrapolation
  // began, and the share of the error that they remove.
  double change_ = 1;
  double least_change_ = 1;
  double rate_ = 1;
  double work_ahead_ = kUnproved;
  // The share of the precision that x must seem to have before a proof is tried.
  double caution_ = 0.25;
};

}  // namespace feint::inline FEINT_INDICES
