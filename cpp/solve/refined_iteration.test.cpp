#include "solve/refined_iteration.hpp"

#include <doctest/doctest.h>

#include <numeric>

#include "solve/examples.test.hpp"
#include "solve/policy_iteration.hpp"

namespace feint::inline FEINT_INDICES {
namespace {

constexpr Index kSide = 26, kCells = kSide * kSide;

// Takes the cells of each colour of a chessboard in turn.
class Chequered : public LuHost {
 public:
  bool order(SparseMatrix /*pattern*/, double /*work*/, std::span<Index> states,
             Monitor& /*monitor*/) override {
    std::ranges::stable_partition(states, [](Index at) { return (at / kSide + at) % 2 == 0; });
    return true;
  }
  bool reserve(double /*bytes*/, Monitor& /*monitor*/) override { return true; }
};

std::unique_ptr<LuHost> chequered() { return std::make_unique<Chequered>(); }

// Runs the iteration with enough work for about so many rounds.
Estimate refined(const System& system, double rounds, double precision = 1e-9) {
  Monitor monitor;
  const MakeLuHost make = chequered;
  StrategyLu lu(system, make, monitor);
  WorkQuota ample(1e12, monitor);
  REQUIRE(lu.prepare(ample) == Attempt::kDone);
  const double work = 1e12 - ample.left() + 3 * rounds * lu.cost();
  Estimate found;
  REQUIRE(RefinedIteration(system, make, monitor)
              .attempt(std::vector<double>(kCells + 2), precision, false, {work, monitor}, found) ==
          Attempt::kDone);
  return found;
}

// The steps of a walk on a square until it leaves by one corner. It may tilt towards that corner.
System square(bool maximise) {
  std::vector<std::vector<std::vector<Index>>> states;
  for (Index state = 0; state < kCells; ++state) {
    std::vector<Index> next;
    if (state == 0) next.push_back(kCells);
    if (state % kSide > 0) next.push_back(state - 1);
    if (state >= kSide) next.push_back(state - kSide);
    if (state % kSide + 1 < kSide) next.push_back(state + 1);
    if (state + kSide < kCells) next.push_back(state + kSide);
    states.push_back({next, next});
    states.back()[1].push_back(next[0]);
  }
  states.push_back({{kCells}}), states.push_back({{kCells + 1}});
  return {uniform_mdp(states), Buffer<double>(2 * size_t{kCells}, 1), maximise, 1e-14};
}

// The same walk, but with a way out in one state of `spacing`. The first is worth `first`, and the
// others 0.3. If all are alike, all choices tie, and only rounding tells them apart.
System plateau(bool maximise, Index spacing, double first) {
  const System walk = square(maximise);
  const MdpView mdp = walk.mdp.view();
  std::vector<std::vector<std::vector<Index>>> states(mdp.states());
  Buffer<double> gain;
  for (Index state = 0; state < mdp.states(); ++state) {
    for (const int64_t choice : mdp.choices_of(state)) {
      const States targets = mdp.targets_of(choice);
      auto& next = states[state].emplace_back(targets.begin(), targets.end());
      if (state >= kCells) continue;
      if (state % spacing == 1) next.push_back(kCells);
      const auto exits = static_cast<double>(std::ranges::count(next, kCells));
      gain.push_back((state == 0 ? first : 0.3) * exits / static_cast<double>(next.size()));
    }
  }
  return {uniform_mdp(states), std::move(gain), maximise, walk.noise};
}

// The steps of a walk until it leaves below the first row. Half of them go sideways. The others go
// down with a chance of 1/2, or of `down` if that is chosen, and else up. The last row reflects.
System slope(double down) {
  System system{{}, Buffer<double>(2 * size_t{kCells}, 1), true, 1e-14};
  for (Index state = 0; state < kCells; ++state) {
    const Index below = state < kSide ? kCells : state - kSide;
    for (const double chance : {0.5, down}) {
      system.mdp.add_branch(state % kSide == 0 ? state + 1 : state - 1, 0.25);
      system.mdp.add_branch(state % kSide == kSide - 1 ? state - 1 : state + 1, 0.25);
      system.mdp.add_branch(below, chance / 2);
      system.mdp.add_branch(state + kSide < kCells ? state + kSide : below, (1 - chance) / 2);
      system.mdp.end_choice();
    }
    system.mdp.end_state();
  }
  for (const Index sink : {kCells, kCells + 1})
    system.mdp.add_branch(sink, 1), system.mdp.end_choice(), system.mdp.end_state();
  return system;
}

}  // namespace

TEST_CASE("refinement encloses what elimination finds, in as many attempts as it needs") {
  Monitor monitor;
  const MakeLuHost make = chequered;
  for (bool maximise : {false, true}) {
    const System system = square(maximise);
    const std::vector<double> guess(system.unknowns() + 2);
    Estimate found, eliminated;
    RefinedIteration iteration(system, make,
                               Team({.threads = 2, .grain = 16}, system.unknowns(), monitor));
    CHECK(iteration.attempt(guess, 1e-9, true, {10, monitor}, found) == Attempt::kOutOfWork);
    CHECK(iteration.attempt(guess, 1e-9, true, {1e9, monitor}, found) == Attempt::kDone);
    PolicyIteration policies;
    policies.start(system), policies.adopt(iteration.strategy());
    CHECK(policies.attempt(1e-9, true, {1e10, monitor}, eliminated) == Attempt::kDone);
    CHECK(found.error < 1e-9);
    CHECK(std::abs(std::log(found.value.back() / eliminated.value.back())) <=
          found.error + eliminated.error);
    CHECK(found.regret[maximise ? 0 : 1] == 0);
  }
}

TEST_CASE("rounding does not keep a strategy changing among choices that tie") {
  for (const Index spacing : {7, 101}) {
    CHECK(refined(plateau(false, spacing, 0.3), 5).value[0] == doctest::Approx(0.3).epsilon(1e-12));
    // The better exit keeps the ceiling out of reach, and adds next to nothing far from it.
    CHECK(refined(plateau(true, spacing, 0.3001), 12).error < 1e-9);
  }
}

TEST_CASE("margins below the sensitivity are no reason to fail") {
  const System system = square(true);
  CHECK(refined(system, 8, 1e-20).error < 2 * sensitivity(system));
}

TEST_CASE("values at the ceiling need no better strategy") {
  const Estimate found = refined(plateau(true, 37, 0.3), 1);
  CHECK(std::abs(std::log(found.value[0] / 0.3)) <= found.error);
  CHECK(found.error < 1e-9);
}

TEST_CASE("runs of 10^12, 10^50 and 10^200 steps get the digits that they need") {
  for (const double down : {0.25, 1e-2, 1e-8}) {
    // The steps from a row to the one below it, from the last row to the first.
    double steps = 2;
    for (Index row = kSide - 1; row > 0; --row) steps = (2 + (1 - down) * steps) / down;
    const Estimate found = refined(slope(down), 8);
    CHECK(found.error < 1e-9);
    CHECK(std::abs(std::log(found.value[0] / steps)) <= found.error);
  }
}

TEST_CASE("runs too long for doubles are left to other methods") {
  Monitor monitor;
  const MakeLuHost make = chequered;
  for (const double down : {1e-11, 1e-14}) {
    const System system = slope(down);
    Estimate found;
    CHECK(RefinedIteration(system, make, monitor)
              .attempt(std::vector<double>(kCells + 2), 1e-9, false, {1e10, monitor}, found) ==
          Attempt::kTooImprecise);
    CHECK(found.value.empty());
  }
}

TEST_CASE("a shortfall covers the solution, wherever the values came from") {
  Monitor monitor;
  const System system = plateau(true, 37, 0.9);
  const std::vector<double> solution = refined(system, 12).value;
  CHECK(ceiling(system) == doctest::Approx(0.9));
  CHECK(ceiling(square(true)) == kUnproved);
  for (const double scale : {0.5, 0.999, 1.001}) {
    for (const Index dented : {Index{0}, kCells / 2}) {
      std::vector<double> x(kCells + 2);
      for (Index state = 0; state < kCells; ++state) x[state] = scale * solution[state];
      x[dented] *= 0.99;
      const double factor = shortfall(system, x, monitor);
      CHECK(factor < 7);
      CHECK(std::ranges::all_of(std::views::iota(Index{0}, kCells),
                                [&](Index at) { return factor * x[at] >= solution[at]; }));
    }
  }
}

TEST_CASE("the fill of a square, row by row, is its band") {
  Monitor monitor;
  const Links links(square(true), monitor);
  std::vector<Index> order(kCells);
  std::iota(order.begin(), order.end(), Index{0});
  constexpr double kBelow = (kSide - 1) + (kSide - 1) * kSide * kSide;
  CHECK(links.band(monitor).width == kSide);
  CHECK(links.fill(order, 1e9, monitor).entries == 2 * (kBelow + kCells));
  CHECK(links.fill(order, 2000, monitor).entries < 2000 + 2 * kSide);
}

}  // namespace feint::inline FEINT_INDICES
