// Solves the system of one component, by whichever method gets there first.
#pragma once

#include "solve/lu_host.hpp"
#include "solve/policy_iteration.hpp"

namespace feint::inline FEINT_INDICES {

class ComponentSolver {
 public:
  ComponentSolver(bool wants_regret, const MakeLuHost& make_lu_host, bool tries_depth_first,
                  const Team& team)
      : wants_regret_(wants_regret),
        make_lu_host_(make_lu_host),
        tries_depth_first_(tries_depth_first),
        team_(team),
        monitor_(team.monitor()) {}

  /// The system may still have end components of `idle` choices, which gain nothing; each acts as
  /// one state. `start` has a positive guess for each unknown.
  Estimate solve(const System& system, Mask idle, std::vector<double> start, double precision);

 private:
  Estimate race(const System& system, std::vector<double> start, double precision);

  bool wants_regret_;
  const MakeLuHost& make_lu_host_;
  bool tries_depth_first_;
  Team team_;
  Monitor& monitor_;
  PolicyIteration policy_iteration_;
};

}  // namespace feint::inline FEINT_INDICES
