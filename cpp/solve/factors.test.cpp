#include "solve/factors.hpp"

#include <doctest/doctest.h>

#include <numeric>
#include <random>

#include "solve/elimination.hpp"
#include "solve/examples.test.hpp"
#include "support/double_double.hpp"

namespace feint::inline FEINT_INDICES {
namespace {

// Each state has two choices. Each of those may leave, and has up to `most` other targets, which
// lie in the state's own one of `islands`.
System scattered(Index size, Index most, Index islands, std::mt19937& random) {
  std::vector<std::vector<std::vector<Index>>> states(size);
  for (Index state = 0; state < size; ++state) {
    for (int choice = 0; choice < 2; ++choice) {
      auto& targets = states[state].emplace_back(1, size + static_cast<Index>(random() % 2));
      for (auto more = random() % (most + 1); more > 0; --more) {
        const auto to = static_cast<Index>(random() % size);
        if (to != state && to % islands == state % islands) targets.push_back(to);
      }
    }
  }
  states.push_back({{size}}), states.push_back({{size + 1}});
  return {uniform_mdp(states), {}, true, 1e-14};
}

}  // namespace

TEST_CASE("fronts give what elimination gives, in any order and on any threads") {
  Monitor monitor;
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed)
  for (Index trial = 0; trial < 24; ++trial) {
    const Index size = trial < 20 ? 1 + 3 * trial : 150;
    const System system = scattered(size, 1 + trial % 5, 1 + trial % 3, random);
    std::vector<Index> order(size);
    std::iota(order.begin(), order.end(), Index{0});
    std::ranges::shuffle(order, random);
    const Links links(system, monitor);
    const Fronts fronts(links, order, links.fill(order, 1e9, monitor), monitor);
    Factors alone(fronts, monitor), shared(fronts, Team({.threads = 3, .grain = 1}, size, monitor));
    for (int round = 0; round < 2; ++round) {
      std::vector<int64_t> strategy(size);
      std::vector<double> gain(size);
      for (Index state = 0; state < size; ++state) {
        strategy[state] = static_cast<int64_t>(2 * size_t{state} + random() % 2);
        gain[state] = static_cast<double>(1 + random() % 9);
      }
      const auto solved = [&](Factors& factors) {
        std::vector<DoubleDouble> x(size);
        REQUIRE(factors.factor(system.mdp.view(), strategy));
        REQUIRE(factors.add_values(gain, std::span(x)));
        return std::vector<double>(x.begin(), x.end());
      };
      const std::vector<double> found = solved(alone);
      CHECK(found == solved(shared));
      Elimination<double> elimination;
      WorkQuota quota(1e12, monitor);
      REQUIRE(elimination.factor(system, strategy, quota) == Attempt::kDone);
      elimination.solve(gain, quota);
      CHECK(std::ranges::equal(found, gain,
                               [](double a, double b) { return std::abs(a / b - 1) < 1e-13; }));
    }
  }
}

TEST_CASE("states that all lead to the same hubs take memory in proportion to their branches") {
  constexpr Index kSpokes = 1000, kHubs = 40, kSize = kSpokes + kHubs;
  std::vector<Index> order(kSize);
  std::iota(order.begin(), order.end(), Index{0});
  std::vector<std::vector<std::vector<Index>>> states(
      kSpokes, {std::vector<Index>(order.begin() + kSpokes, order.end())});
  for (Index hub = 0; hub < kHubs; ++hub) states.push_back({{hub, kSize}});
  states.push_back({{kSize}}), states.push_back({{kSize + 1}});
  const System system{uniform_mdp(states), {}, true, 1e-14};
  Monitor monitor;
  const Links links(system, monitor);
  const Fronts fronts(links, order, links.fill(order, 1e9, monitor), monitor);
  CHECK(Factors::bytes(fronts) < 80 * kSpokes * kHubs);
  Factors factors(fronts, Team({.threads = 3, .grain = 1}, kSize, monitor));
  std::vector<DoubleDouble> steps(kSize);
  REQUIRE(factors.factor(system.mdp.view(), std::vector<int64_t>(order.begin(), order.end())));
  REQUIRE(factors.add_values(std::vector<double>(kSize, 1), std::span(steps)));
  for (Index state = 0; state < kSize; ++state)
    CHECK(steps[state].high == doctest::Approx(state < kSpokes ? 4 : 3).epsilon(1e-13));
}

TEST_CASE("a strategy that never leaves has no factors") {
  Monitor monitor;
  const System system{uniform_mdp({{{1}}, {{0}, {2}}, {{2}}, {{3}}}), {}, false, 1e-14};
  const std::vector<Index> order{0, 1};
  const Links links(system, monitor);
  const Fronts fronts(links, order, links.fill(order, 1e9, monitor), monitor);
  Factors factors(fronts, monitor);
  CHECK_FALSE(factors.factor(system.mdp.view(), std::vector<int64_t>{0, 1}));
  CHECK(factors.factor(system.mdp.view(), std::vector<int64_t>{0, 2}));
}

}  // namespace feint::inline FEINT_INDICES
