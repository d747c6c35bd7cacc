// Gauss–Seidel sweeps in the order in which a depth-first search leaves the states.
//
// A sweep carries values along any path on which each state comes after its successor. Where
// cycles are long and few edges close them, as in a protocol with timers, this order takes a value
// round a whole cycle at once. The order of exploration may need hundreds of sweeps for that.
#pragma once

#include <optional>

#include "solve/system.hpp"

namespace feint::inline FEINT_INDICES {

class DepthFirstSweeper {
 public:
  /// Nothing, unless far fewer edges then lead to a later state than in the system's own order.
  static std::optional<DepthFirstSweeper> if_promising(const System& system, const Team& team);

  /// As Sweeper::sweep, with the system's gains and on one thread. `x` ends with 0 for both sinks.
  void sweep(std::span<double> x, double factor, int times, WorkQuota& quota) const;
  /// The most steps by which one sweep carries a value.
  Index depth() const { return depth_; }

 private:
  explicit DepthFirstSweeper(const System& system) : system_(&system) {}

  /// Gives up, and returns false, once more edges than that have closed a cycle.
  bool search(int64_t most_back_edges, Monitor& monitor);

  const System* system_;
  Buffer<Index> order_;
  Index depth_ = 0;
};

}  // namespace feint::inline FEINT_INDICES
