#include "explore/simulator.hpp"

#include <doctest/doctest.h>

#include "program/sketch.test.hpp"

namespace feint {

TEST_CASE("steps follow the model's probabilities and rewards") {
  const Dynamics dynamics(ledge(5).program);
  Simulator simulator(dynamics, {0, 1}, 0, std::nullopt);
  Random random;
  int falls = 0;
  double reward = 0;
  for (int episode = 0; episode < 4000; ++episode) {
    int64_t x = 0;
    reward += simulator.step(&x, 1, random).reward;
    falls += x == 5 ? 1 : 0;
  }
  CHECK(falls == doctest::Approx(2000).epsilon(0.05));
  CHECK(reward == 6000);
  const int64_t end = 5;
  std::vector<uint8_t> enabled(2);
  CHECK(simulator.inspect(&end, enabled.data()).is_absorbing);
}

}  // namespace feint
