#include "program/long_real.hpp"

#include <doctest/doctest.h>

namespace feint {

TEST_CASE("logarithms and exponentials are right to 440 bits") {
  const auto log_of = [](const LongReal& value) { return logarithm(value).value_or(0); };
  const auto exp_of = [](const LongReal& value) { return exponential(value).value_or(0); };
  CHECK(narrowed(log_of(2)) == doctest::Approx(0.6931471805599453).epsilon(1e-15));
  CHECK(is_zero(log_of(1)));
  CHECK(is_zero(plus(log_of(6), -log_of(2) - log_of(3))));
  const LongReal root = exp_of(log_of(2) * 0.5);
  CHECK(is_zero(plus(root * root, -2)));
  for (const int exponent : {-100000, -700, 3, 5000}) {
    const LongReal power = whole_power(3, exponent).value_or(0);
    CHECK(is_zero(plus(log_of(power), -log_of(3) * exponent)));
    CHECK(is_zero(plus(exp_of(log_of(3) * exponent), -power)));
  }
  CHECK(!logarithm(0));
  CHECK(narrowed(long_modulo(-root, 1).value_or(0)) == doctest::Approx(2 - 1.4142135623730951));
}

}  // namespace feint
