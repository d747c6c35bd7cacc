// What enclosures allow for rounding: their own, and that of a float32 runtime.
#pragma once

#include <cmath>
#include <cstddef>

namespace feint {

constexpr double kFloatUnit = 0x1p-24;
/// Outweighs the rounding of a handful of double operations.
constexpr double kDoubleRounding = 0x1p-48;
/// Allowed to a float32 runtime at each unit, relative to the magnitudes of its terms. Half of it
/// also covers a weight that was a double, and the sum of a centre in doubles.
constexpr double kRuntimeRounding = 2 * kFloatUnit;

/// What a float sum of products loses, relative to their magnitudes, with four more roundings:
/// γₙ = n·u / (1 − n·u) (Higham, "Accuracy and stability of numerical algorithms", §3.1).
inline double sum_rounding(size_t terms) {
  const double product = static_cast<double>(terms + 4) * kFloatUnit;
  return product < 0.5 ? product / (1 - product) : HUGE_VAL;
}

}  // namespace feint
