// Fractions of 128-bit integers, for exact weights and guards.
#pragma once

#include <compare>

namespace feint {

using Int128 = __int128;

/// A fraction in lowest terms. One that does not fit is unknown, which spreads like NaN.
struct Rational {
  Int128 numerator = 0;
  Int128 denominator = 1;

  static Rational unknown() { return {0, 0}; }
  bool known() const { return denominator != 0; }
  double to_double() const;
  bool operator==(const Rational&) const = default;
};

Rational operator-(Rational value);
Rational operator+(Rational left, Rational right);
Rational operator*(Rational left, Rational right);
Rational operator/(Rational left, Rational right);
Rational minimum(Rational left, Rational right);
Rational power(Rational base, Rational exponent);
Rational modulo(Rational value, Rational divisor);

// These take known fractions, and can't overflow.
std::strong_ordering operator<=>(Rational left, Rational right);
Int128 round_down(Rational value);

}  // namespace feint
