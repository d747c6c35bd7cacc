// Strategies of a system, and the steps of policy iteration that choose them.
#pragma once

#include "solve/system.hpp"

namespace feint::inline FEINT_INDICES {

/// A choice for each unknown.
using Strategy = std::vector<int64_t>;

/// The best choices if the values were x.
Strategy greedy_strategy(const System& system, const std::vector<double>& x);

/// Takes the best choice of a state, if that is clearly better than `chosen`, and says whether it
/// has. `advantage` says by choice what it gains over some values, and `rise` by state how far
/// those move.
bool improve_choice(const System& system, Index state, std::span<const double> advantage,
                    std::span<const double> rise, int64_t& chosen);

/// Changes as few choices as it takes for every run to reach the sinks, and says whether they do.
bool make_proper(const System& system, Strategy& strategy, Monitor& monitor);

}  // namespace feint::inline FEINT_INDICES
