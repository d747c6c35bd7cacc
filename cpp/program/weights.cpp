// Evaluates probabilities and rewards with a running error bound (Higham, "Accuracy and Stability
// of Numerical Algorithms", 3.3). Where that is too wide it turns to fractions, and where those are
// too long to numbers of 512 bits.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <optional>

#include "bellman/wide.hpp"
#include "program/evaluator.hpp"

namespace feint {
namespace {

constexpr double kRoundoff = 0x1p-53;
constexpr double kAllowedError = 8 * kRoundoff;
constexpr uint64_t kInEveryState = std::numeric_limits<uint64_t>::max();

using Long = Wide<8>;

// What is left of a sum below this share of its first term is rounding.
constexpr double kCancelled = 0x1p-440;
constexpr Int128 kMaxExponent = 0x1'0000'0000;

Long widened(Int128 whole) {
  // Each remainder has the sign of `whole`, so the digits add up without cancelling.
  constexpr Int128 kBase = 0x1'0000'0000;
  Long value;
  for (Int128 place = kBase * kBase * kBase; place > 0; place /= kBase) {
    const Int128 digit = whole / place % kBase;
    value = value * 0x1p32 + static_cast<double>(digit);
  }
  return value;
}

bool is_zero(const Long& value) { return !(Long() < abs(value)); }

std::optional<Long> raised(Long base, Rational exponent) {
  const Int128 count = exponent.numerator < 0 ? -exponent.numerator : exponent.numerator;
  if (exponent.denominator != 1 || count > kMaxExponent || is_zero(base)) return {};
  if (exponent.numerator < 0) base = reciprocal(base);
  Long result = 1;
  for (Int128 rest = count; rest != 0; rest /= 2, base = base * base) {
    if (rest % 2 == 1) result = result * base;
  }
  return result;
}

std::optional<Long> combined(Op op, const Long& a, const Long& b) {
  switch (op) {
    case Op::kAdd:
      return abs(a + b) < abs(a) * kCancelled ? Long() : a + b;
    case Op::kMul:
      return a * b;
    case Op::kDiv:
      return is_zero(b) ? std::nullopt : std::optional(a * reciprocal(b));
    case Op::kMin:
      return std::min(a, b);
    case Op::kMax:
      return std::max(a, b);
    default:
      return {};
  }
}

// A weight too small for a double is still not 0: its transition exists.
double narrowed(const Long& value) {
  const auto nearest = static_cast<double>(value);
  if (nearest != 0 || is_zero(value)) return nearest;
  return std::copysign(std::numeric_limits<double>::denorm_min(), nearest);
}

}  // namespace

double Evaluator::weight(NodeId id) {
  if (program_.is_exact) return real(id);
  const Estimate quick = estimate(id);
  if (quick.error <= kAllowedError * std::abs(quick.value)) return quick.value;
  if (const Rational fraction = exact(id); fraction.known()) return fraction.to_double();

  // A constant with no fraction counts as its double, unless a sum could cancel its digits.
  bool has_doubles = false, has_sums = false;
  std::unordered_map<NodeId, std::optional<Long>> found;
  std::function<std::optional<Long>(NodeId)> wide;
  const auto compute = [&](NodeId at) -> std::optional<Long> {
    if (const Rational fraction = exact(at); fraction.known()) {
      return widened(fraction.numerator) * reciprocal(widened(fraction.denominator));
    }
    const Node& node = program_.nodes[at];
    const std::span<const NodeId> ids = node.operands;
    has_doubles |= node.op == Op::kLiteral, has_sums |= node.op == Op::kAdd;
    if (ids.empty()) return node.op == Op::kLiteral ? std::optional<Long>(node.real) : std::nullopt;
    if (node.op == Op::kCases) return wide(chosen_case(ids));
    std::optional<Long> result = wide(ids[0]);
    if (ids.size() == 1)
      return result && node.op == Op::kNeg ? std::optional(-*result) : std::nullopt;
    for (const NodeId next : ids.subspan(1)) {
      const std::optional<Long> operand = wide(next);
      if (!result || !operand) return {};
      result =
          node.op == Op::kPow ? raised(*result, exact(next)) : combined(node.op, *result, *operand);
    }
    return result;
  };
  wide = [&](NodeId at) { return found.contains(at) ? found[at] : found[at] = compute(at); };
  const std::optional<Long> value = wide(id);
  return value && !(has_doubles && has_sums) ? narrowed(*value) : quick.value;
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
  const auto scaled = [&](double value, double error, bool is_nonzero) {
    const bool underflows = is_nonzero && std::abs(value) < std::numeric_limits<double>::min();
    return rounded(value, underflows ? std::numeric_limits<double>::infinity() : error);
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
        return scaled(a.value * b.value, error, a.value != 0 && b.value != 0);
      });
    case Op::kDiv:
      return fold([&](Estimate a, Estimate b) {
        const double quotient = a.value / b.value;
        const double error = (a.error + std::abs(quotient) * b.error) / std::abs(b.value);
        return scaled(quotient, error, a.value != 0);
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
