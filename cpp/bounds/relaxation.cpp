// The strip has the slope of the secant (Chebyshev's affine approximation; Stolfi and de
// Figueiredo, "Self-validated numerical methods and applications"). Whatever the slope, f(x) −
// slope · x is extreme at an end, at a kink, or where f′ equals the slope, so those points give its
// width.
#include "bounds/relaxation.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace feint {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
/// Far more than the error of the few double operations here, the library's tanh included.
constexpr double kOwnRounding = 0x1p-44;
/// Runtimes approximate tanh and the sigmoid to a few units in the last place of 1.
constexpr double kApproximation = 0x1p-22;

/// Where the derivative of tanh is `slope`; far out if that is nowhere.
double tanh_tangent(double slope) {
  const double bounded = std::clamp(slope, 1e-300, 1.0);
  return std::acosh(1 / std::sqrt(bounded));
}

/// The kinks, and the points at which the derivative is `slope`.
std::array<double, 2> turning_points(const Function& function, double slope) {
  const auto both_signs = [](double x) { return std::array{-x, x}; };
  switch (function.curve) {
    case Curve::kClip:
      return {function.low, function.high};
    case Curve::kLeakyRelu:
      return {0, 0};
    case Curve::kTanh:
      return both_signs(tanh_tangent(slope));
    case Curve::kSigmoid:
      return both_signs(2 * tanh_tangent(4 * slope));
    case Curve::kSquare:
      return both_signs(slope / 2);
    case Curve::kSqrt:
      return both_signs(1 / (4 * slope * slope));
    case Curve::kReciprocal:
      return both_signs(1 / std::sqrt(std::abs(slope)));
  }
  return {kNan, kNan};
}

}  // namespace

Relaxation relax(const Function& function, double low, double high) {
  const Curve curve = function.curve;
  if (!std::isfinite(high - low) || (curve == Curve::kSqrt && low < 0) ||
      (curve == Curve::kReciprocal && low <= 0 && high >= 0)) {
    return {kNan, kNan, kNan, kNan};
  }
  if (curve == Curve::kClip) {
    if (high <= function.low) return {.intercept = function.low};
    if (low >= function.high) return {.intercept = function.high};
    if (low >= function.low && high <= function.high) return {.slope = 1};
  } else if (curve == Curve::kLeakyRelu && (low >= 0 || high <= 0)) {
    if (low >= 0) return {.slope = 1};
    return {.slope = function.low, .rounding = kApproximation * std::abs(function.low * low)};
  }
  const double at_low = function(low);
  const double at_high = function(high);
  const double slope = high > low ? (at_high - at_low) / (high - low) : 0;
  double least = std::min(at_low - slope * low, at_high - slope * high);
  double most = std::max(at_low - slope * low, at_high - slope * high);
  for (const double x : turning_points(function, slope)) {
    if (!(low < x && x < high)) continue;
    const double gap = function(x) - slope * x;
    least = std::min(least, gap);
    most = std::max(most, gap);
  }
  const bool is_bounded = curve == Curve::kTanh || curve == Curve::kSigmoid;
  const double size = is_bounded ? 1 : std::max(std::abs(at_low), std::abs(at_high));
  const double own = kOwnRounding * (size + std::abs(slope) * std::max(-low, high));
  const double runtime = curve == Curve::kClip ? 0 : kApproximation * size;
  return {slope, (least + most) / 2, (most - least) / 2, own + runtime};
}

}  // namespace feint
