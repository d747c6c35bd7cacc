#include "solve/component.hpp"

#include <doctest/doctest.h>

#include "solve/examples.test.hpp"
#include "solve/value_iteration.hpp"

namespace feint::inline FEINT_INDICES {
namespace {

// Each step gains 1, and ends the run with a chance of a half or, by the other choice, a third.
System ring(Index size, bool maximise) {
  std::vector<std::vector<std::vector<Index>>> states;
  states.reserve(size + 2);
  for (Index state = 0; state < size; ++state)
    states.push_back({{(state + 1) % size, size}, {(state + 1) % size, (state + 2) % size, size}});
  states.push_back({{size}}), states.push_back({{size + 1}});
  return {uniform_mdp(states), Buffer<double>(2 * size_t{size}, 1), maximise, 1e-14};
}

// One long cycle with one way out, at state 0, which a run takes with a half. Each state but the
// last leads to a later one, so a sweep in their own order carries a value a single step.
System long_cycle(Index size) {
  std::vector<std::vector<std::vector<Index>>> states{{{1, size}}};
  for (Index state = 1; state < size; ++state) states.push_back({{(state + 1) % size}});
  states.push_back({{size}}), states.push_back({{size + 1}});
  return {uniform_mdp(states), Buffer<double>(size, 1), true, 1e-14};
}

}  // namespace

TEST_CASE("only true bounds are proved") {
  Monitor monitor;
  for (bool maximise : {false, true}) {
    const System system = ring(3, maximise);
    const double value = maximise ? 3 : 2;
    for (double factor : {1 - 1e-12, 1.0, 1 + 1e-12}) {
      const std::vector<double> x{value * factor, value * factor, value * factor, 0, 0};
      CHECK(proves(system, x, Side::kLower, monitor) == (factor < 1));
      CHECK(proves(system, x, Side::kUpper, monitor) == (factor > 1));
    }
  }
}

TEST_CASE("both methods enclose the solution") {
  Monitor monitor;
  for (bool maximise : {false, true}) {
    const System system = ring(50, maximise);
    Estimate eliminated, iterated;
    PolicyIteration policies;
    policies.start(system);
    CHECK(policies.attempt(1e-9, true, {10, monitor}, eliminated) == Attempt::kOutOfWork);
    CHECK(policies.attempt(1e-9, true, {1e9, monitor}, eliminated) == Attempt::kDone);
    ValueIteration values(system, std::vector<double>(50, 7), monitor);
    CHECK(values.attempt(1e-9, true, {1e9, monitor}, iterated) == Attempt::kDone);
    for (const Estimate& found : {eliminated, iterated}) {
      CHECK(found.error < 2e-9);
      CHECK(std::abs(std::log(found.value[0] / (maximise ? 3 : 2))) <= found.error);
      CHECK(found.regret[maximise] == 0);
      CHECK(found.regret[!maximise] > 0.1);
    }
  }
}

TEST_CASE("a long cycle is solved sooner depth first, with the same values") {
  constexpr Index kSize = 500;
  const System system = long_cycle(kSize);
  for (const bool tries_depth_first : {true, false}) {
    Monitor monitor;
    Estimate found;
    ValueIteration values(system, std::vector<double>(kSize, 1), monitor, tries_depth_first);
    const auto is_done = [&](double work) {
      return values.attempt(1e-9, false, {work, monitor}, found) == Attempt::kDone;
    };
    REQUIRE(is_done(400.0 * kSize) == tries_depth_first);
    REQUIRE((tries_depth_first || is_done(1e9)));
    CHECK(found.error < 2e-9);
    CHECK(std::abs(std::log(found.value[0] / (kSize + 1))) <= found.error);
    CHECK(std::abs(std::log(found.value[1] / (2 * kSize))) <= found.error);
  }
}

TEST_CASE("an order that has few edges to later states is kept") {
  constexpr Index kSize = 100;
  std::vector<std::vector<std::vector<Index>>> states;
  for (Index state = 0; state < kSize; ++state)
    states.push_back({{(state + kSize - 1) % kSize, kSize}});
  states.push_back({{kSize}}), states.push_back({{kSize + 1}});
  const System system{uniform_mdp(states), Buffer<double>(kSize, 1), true, 1e-14};
  Monitor monitor;
  CHECK(!DepthFirstSweeper::if_promising(system, monitor));
}

TEST_CASE("sweeps give the same on any number of threads") {
  // With no state after its successors, all are in a few wide levels.
  const System system = ring(70'000, true);
  Monitor monitor;
  WorkQuota quota(1e18, monitor);
  std::vector<double> one(70'002);
  for (size_t state = 0; state < 70'000; ++state) one[state] = static_cast<double>(state % 17);
  std::vector<double> two = one;
  Team alone(monitor), both({.threads = 2}, 70'000, monitor);
  Sweeper(system, system.gain, alone).sweep(one, 1, 1, quota);
  Sweeper(system, system.gain, both).sweep(two, 1, 1, quota);
  CHECK(one == two);
  CHECK(one[0] == 2);
  // It reads two states of its own level, and gets their old values.
  CHECK(one[1] == doctest::Approx(1 + (2.0 + 3.0) / 3));
}

}  // namespace feint::inline FEINT_INDICES
