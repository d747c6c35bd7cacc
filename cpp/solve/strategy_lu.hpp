// Solves the linear equations of one strategy after another, by a sparse LU decomposition.
#pragma once

#include "solve/factors.hpp"

namespace feint::inline FEINT_INDICES {

/// One order of the states serves all strategies, so the cost of each is known beforehand.
class StrategyLu {
 public:
  StrategyLu(const System& system, const MakeLuHost& make_host, const Team& team)
      : system_(system), make_host_(make_host), team_(team) {}

  /// Finds the order, and makes sure of the memory. It may be repeated if it ran out of work.
  /// kTooImprecise means that the system does not suit this method.
  Attempt prepare(WorkQuota& quota);
  /// The work of one decomposition, once it is prepared.
  double cost() const { return cost_; }
  /// As in Factors.
  bool factor(std::span<const int64_t> strategy, WorkQuota& quota);
  template <typename Real>
  bool add_values(std::span<const double> gain, std::vector<Real>& x, WorkQuota& quota) const {
    quota.spend(4 * static_cast<double>(fronts_->entries()));
    return factors_->add_values(gain, std::span(x));
  }

 private:
  Attempt find_fronts(WorkQuota& quota);

  const System& system_;
  const MakeLuHost& make_host_;
  Team team_;
  std::unique_ptr<LuHost> host_;
  std::unique_ptr<Fronts> fronts_;
  std::unique_ptr<Factors> factors_;
  // The work of finding the order, once the width is known.
  double ordering_ = 0;
  double cost_ = 0;
};

}  // namespace feint::inline FEINT_INDICES
