// Numbers with twice the digits of a double, as the sum of two (Dekker, 1971).
#pragma once

namespace feint {

/// It has only what iterative refinement needs, and no proof rests on it.
struct DoubleDouble {
  double high = 0;
  double low = 0;

  explicit operator double() const { return high + low; }

  friend DoubleDouble operator+(DoubleDouble a, DoubleDouble b) {
    const double sum = a.high + b.high, part = sum - a.high;
    const double rest = (a.high - (sum - part)) + (b.high - part) + (a.low + b.low);
    const double high = sum + rest;
    return {high, rest - (high - sum)};
  }
  /// It keeps its digits however close the two are.
  friend double operator-(DoubleDouble a, DoubleDouble b) {
    return (a.high - b.high) + (a.low - b.low);
  }
};

}  // namespace feint
