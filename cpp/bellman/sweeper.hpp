// Gauss–Seidel sweeps over a system. No proof rests on them.
#pragma once

#include "bellman/system.hpp"

namespace feint {

class Sweeper {
 public:
  Sweeper(const System& system, int threads);

  /// Sets each unknown in turn to `factor` times the value of its best choice.
  void sweep(std::vector<double>& x, double factor);
  /// Of one sweep, in the units of an Allowance.
  double cost() const { return 2.0 * static_cast<double>(system_.mdp.target.size()); }

 private:
  const System& system_;
};

}  // namespace feint
