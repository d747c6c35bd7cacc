// Solves one cyclic component of the model.
#pragma once

#include <vector>

#include "solve/component.hpp"
#include "solve/component_copy.hpp"

namespace feint::inline FEINT_INDICES {

/// Each thread needs its own.
class CycleSolver {
 public:
  CycleSolver(StateValues& values, const Team& team)
      : values_(values),
        task_(values.task),
        team_(team),
        components_(task_.wants_regret, task_.make_lu_host, task_.tries_depth_first, team) {}

  /// Sets the values of a component whose successors are all solved. They don't depend on the
  /// order of its members.
  void solve(States members);

 private:
  bool settle_certain(States members, Buffer<Index>& rest);
  bool is_endless() const;
  void set_certain(States members, double value);

  StateValues& values_;
  const BellmanTask& task_;
  Team team_;
  ComponentCopy copy_;
  ComponentSolver components_;
};

}  // namespace feint::inline FEINT_INDICES
