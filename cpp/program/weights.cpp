// Evaluates probabilities and rewards with a running error bound (Higham, "Accuracy and Stability
// of Numerical Algorithms", 3.3), and turns to fractions where that is too wide.
#include <algorithm>
#include <cmath>
#include <limits>

#include "program/evaluator.hpp"

namespace feint {
namespace {

constexpr double kRoundoff = 0x1p-53;
constexpr double kAllowedError = 8 * kRoundoff;
constexpr uint64_t kInEveryState = std::numeric_limits<uint64_t>::max();

}  // namespace

double Evaluator::weight(NodeId id) {
  if (program_.is_exact) return real(id);
  const Estimate quick = estimate(id);
  if (quick.error <= kAllowedError * std::abs(quick.value)) return quick.value;
  const Rational fraction = exact(id);
  return fraction.known() ? fraction.to_double() : quick.value;
}

Evaluator::Estimate Evaluator::estimate(NodeId id) {
  if (estimates_[id].stamp < stamp_) {
    estimates_[id] = compute_estimate(id);
    estimates_[id].stamp = steps_[id].shape == Shape::kConstant ? kInEveryState : stamp_;
  }
  return estimates_[id];
}

Evaluator::Estimate Evaluator::compute_estimate(NodeId id) {
  const Step& step = steps_[id];
  const auto rounded = [](double value, double error = 0) {
    return Estimate{value, error + kRoundoff * std::abs(value)};
  };
  if (step.shape == Shape::kConstant) {
    const Node& node = program_.nodes[id];
    const double value = node.exact.known() ? node.exact.to_double() : node.real;
    return node.exact.denominator == 1 && std::abs(value) < 0x1p53 ? Estimate{value}
                                                                   : rounded(value);
  }
  const std::span<const NodeId> ids = operands(step);
  const auto fold = [&](auto combine) {
    Estimate result = estimate(ids[0]);
    for (const NodeId operand : ids.subspan(1)) result = combine(result, estimate(operand));
    return result;
  };
  switch (step.op) {
    case Op::kToReal: {
      const auto value = static_cast<double>(integer(ids[0]));
      return std::abs(value) < 0x1p53 ? Estimate{value} : rounded(value);
    }
    case Op::kCases:
      return estimate(chosen_case(ids));
    case Op::kNeg: {
      const Estimate operand = estimate(ids[0]);
      return {-operand.value, operand.error};
    }
    case Op::kAdd:
      return fold(
          [&](Estimate a, Estimate b) { return rounded(a.value + b.value, a.error + b.error); });
    case Op::kMul:
      return fold([&](Estimate a, Estimate b) {
        const double error = (std::abs(a.value) + a.error) * b.error + std::abs(b.value) * a.error;
        return rounded(a.value * b.value, error);
      });
    case Op::kDiv:
      return fold([&](Estimate a, Estimate b) {
        const double quotient = a.value / b.value;
        return rounded(quotient, (a.error + std::abs(quotient) * b.error) / std::abs(b.value));
      });
    case Op::kMin:
    case Op::kMax:
      return fold([&](Estimate a, Estimate b) {
        const bool takes_b =
            std::isnan(b.value) || (step.op == Op::kMin ? b.value < a.value : b.value > a.value);
        const bool is_clear = std::abs(a.value - b.value) > a.error + b.error;
        const Estimate taken = takes_b ? b : a;
        return is_clear ? taken : Estimate{taken.value, std::max(a.error, b.error)};
      });
    default:
      return {real(id), std::numeric_limits<double>::infinity()};
  }
}

}  // namespace feint
