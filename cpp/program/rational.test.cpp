#include "program/rational.hpp"

#include <doctest/doctest.h>

namespace feint {

TEST_CASE("fractions stay in lowest terms") {
  CHECK(Rational{1, 6} + Rational{1, 3} == Rational{1, 2});
  CHECK(Rational{2, 3} / Rational{-4, 9} == Rational{-3, 2});
  CHECK(power({2, 3}, {-2, 1}) == Rational{9, 4});
  CHECK(minimum({2, 3}, {3, 5}) == Rational{3, 5});
}

TEST_CASE("fractions compare and round where cross products would not fit") {
  const Int128 large = Int128{1} << 120;
  CHECK(Rational{large - 1, large} < Rational{large, large + 1});
  CHECK(Rational{-1, 3} < Rational{-1, 4});
  CHECK(Rational{2, 7} <= Rational{2, 7});
  CHECK(Rational{round_down({-1, 3})} == Rational{-1});
  CHECK(modulo({-1, 4}, {-2, 3}) == Rational{5, 12});
  CHECK(Rational{1, 6} + Rational{-1, 6} == Rational{0});
}

TEST_CASE("what has no 128-bit fraction is unknown, and stays so") {
  const Rational large{Int128{1} << 126};
  CHECK_FALSE((large + large).known());
  CHECK_FALSE((Rational{1} / Rational{0}).known());
  CHECK_FALSE(power({2, 1}, {1, 2}).known());
  CHECK_FALSE((Rational::unknown() + Rational{1}).known());
}

}  // namespace feint
