// Draws initial states, each with the same chance, however many there are.
#pragma once

#include <cstdint>
#include <vector>

#include "program/program.hpp"
#include "support/monitor.hpp"
#include "support/random.hpp"

namespace feint {

/// The values of `count` independent draws, one state after another.
///
/// Few starts are listed. Of many, those that meet the linear conjuncts of the initial condition
/// are counted and drawn, and the other conjuncts reject some. Throws LimitError if they reject
/// nearly all, and the starts are also too many to list.
std::vector<int64_t> draw_uniform_starts(const Program& program, size_t count, Random& random,
                                         Monitor& monitor);

/// About how many initial states there are, or 0 if the draws can't tell. There must be one.
double estimate_starts(const Program& program, Monitor& monitor);

}  // namespace feint
