#include "solve/refined_iteration.hpp"

#include <doctest/doctest.h>

#include <numeric>

#include "solve/examples.test.hpp"
#include "solve/policy_iteration.hpp"

namespace feint::inline FEINT_INDICES {
namespace {

constexpr Index kSide = 26;

// Gaussian elimination in the given order, within the band of a grid. `distortion` scales answers.
class BandLu : public SparseLu {
 public:
  explicit BandLu(double distortion) : distortion_(distortion) {}

  bool order(SparseMatrix /*pattern*/, double /*work*/, std::span<Index> /*states*/,
             Monitor& /*monitor*/) override {
    return true;
  }
  bool reserve(double /*entries*/, double /*work*/, Monitor& /*monitor*/) override { return true; }
  bool factor(SparseMatrix matrix, Monitor& /*monitor*/) override {
    rows_.assign(kSize, std::vector<double>(kSize));
    for (Index row = 0; row < kSize; ++row)
      for (int64_t at = matrix.first_entry[row]; at < matrix.first_entry[row + 1]; ++at)
        rows_[row][matrix.column[at]] += matrix.entry[at];
    for (Index pivot = 0; pivot < kSize; ++pivot) {
      const double* above = rows_[pivot].data();
      for (Index row = pivot + 1, end = end_of(pivot); row < end; ++row) {
        double* own = rows_[row].data();
        own[pivot] /= above[pivot];
        for (Index at = pivot + 1; at < end; ++at) own[at] -= own[pivot] * above[at];
      }
    }
    return true;
  }
  bool solve(std::span<double> x, Monitor& /*monitor*/) override {
    for (Index pivot = 0; pivot < kSize; ++pivot)
      for (Index row = pivot + 1; row < end_of(pivot); ++row)
        x[row] -= rows_[row][pivot] * x[pivot];
    for (Index row = kSize; row-- > 0;) {
      for (Index at = row + 1; at < end_of(row); ++at) x[row] -= rows_[row][at] * x[at];
      x[row] /= rows_[row][row];
    }
    for (double& each : x) each *= distortion_;
    return true;
  }

 private:
  static constexpr Index kSize = kSide * kSide;
  static Index end_of(Index pivot) { return std::min(pivot + kSide + 1, kSize); }

  double distortion_;
  std::vector<std::vector<double>> rows_;
};

class CountedLu : public BandLu {
 public:
  explicit CountedLu(int& count) : BandLu(1), count_(count) {}

  bool factor(SparseMatrix matrix, Monitor& monitor) override {
    ++count_;
    return BandLu::factor(std::move(matrix), monitor);
  }

 private:
  int& count_;
};

// The steps of a walk on a square until it leaves by one corner. It may tilt towards that corner.
System square(bool maximise) {
  constexpr Index kEnd = kSide * kSide;
  std::vector<std::vector<std::vector<Index>>> states;
  for (Index state = 0; state < kEnd; ++state) {
    std::vector<Index> next;
    if (state == 0) next.push_back(kEnd);
    if (state % kSide > 0) next.push_back(state - 1);
    if (state >= kSide) next.push_back(state - kSide);
    if (state % kSide + 1 < kSide) next.push_back(state + 1);
    if (state + kSide < kEnd) next.push_back(state + kSide);
    states.push_back({next, next});
    states.back()[1].push_back(next[0]);
  }
  states.push_back({{kEnd}}), states.push_back({{kEnd + 1}});
  return {uniform_mdp(states), Buffer<double>(2 * size_t{kEnd}, 1), maximise, 1e-14};
}

// The same walk, but with a way out in one state of `spacing`, which is worth `value` everywhere.
// So all choices tie, and only the rounding at the ways out tells them apart.
System plateau(bool maximise, Index spacing, double value) {
  const System walk = square(maximise);
  const MdpView mdp = walk.mdp.view();
  std::vector<std::vector<std::vector<Index>>> states(mdp.states());
  Buffer<double> gain;
  for (Index state = 0; state < mdp.states(); ++state) {
    for (const int64_t choice : mdp.choices_of(state)) {
      auto& next =
          states[state].emplace_back(mdp.targets_of(choice).begin(), mdp.targets_of(choice).end());
      if (state >= walk.unknowns()) continue;
      if (state % spacing == 1) next.push_back(walk.unknowns());
      const auto exits = std::ranges::count(next, walk.unknowns());
      gain.push_back(value * static_cast<double>(exits) / static_cast<double>(next.size()));
    }
  }
  return {uniform_mdp(states), std::move(gain), maximise, walk.noise};
}

}  // namespace

TEST_CASE("rounding does not keep a strategy changing among choices that tie") {
  Monitor monitor;
  for (const bool maximise : {false, true}) {
    for (const Index spacing : {7, 37, 101}) {
      int decompositions = 0;
      const MakeSparseLu make = [&] { return std::make_unique<CountedLu>(decompositions); };
      const System system = plateau(maximise, spacing, 0.3);
      Estimate found;
      CHECK(RefinedIteration(system, make, monitor)
                .attempt(std::vector<double>(system.unknowns() + 2), 1e-9, false, {1e9, monitor},
                         found) == Attempt::kDone);
      CHECK(found.value.at(0) == doctest::Approx(0.3).epsilon(1e-12));
      CHECK(decompositions <= 5);
    }
  }
}

TEST_CASE("refinement encloses what elimination finds, in as many attempts as it needs") {
  Monitor monitor;
  const MakeSparseLu make = [] { return std::make_unique<BandLu>(1); };
  for (bool maximise : {false, true}) {
    const System system = square(maximise);
    const std::vector<double> guess(system.unknowns() + 2);
    Estimate refined, eliminated;
    RefinedIteration iteration(system, make,
                               Team({.threads = 2, .grain = 16}, system.unknowns(), monitor));
    CHECK(iteration.attempt(guess, 1e-9, true, {10, monitor}, refined) == Attempt::kOutOfWork);
    CHECK(iteration.attempt(guess, 1e-9, true, {1e9, monitor}, refined) == Attempt::kDone);
    PolicyIteration policies;
    policies.start(system), policies.adopt(iteration.strategy());
    CHECK(policies.attempt(1e-9, true, {1e10, monitor}, eliminated) == Attempt::kDone);
    CHECK(refined.error < 1e-9);
    CHECK(std::abs(std::log(refined.value.back() / eliminated.value.back())) <=
          refined.error + eliminated.error);
    CHECK(refined.regret[maximise ? 0 : 1] == 0);
  }
}

TEST_CASE("a decomposition that is wrong proves nothing") {
  Monitor monitor;
  const System system = square(true);
  for (double distortion : {0.0, -1.0, 2.5, std::nan("")}) {
    const MakeSparseLu make = [&] { return std::make_unique<BandLu>(distortion); };
    Estimate found;
    CHECK(RefinedIteration(system, make, monitor)
              .attempt(std::vector<double>(system.unknowns() + 2), 1e-9, false, {1e9, monitor},
                       found) == Attempt::kTooImprecise);
    CHECK(found.value.empty());
  }
}

TEST_CASE("the fill of a square, row by row, is its band") {
  Monitor monitor;
  const Links links(square(true), monitor);
  std::vector<Index> order(size_t{kSide} * kSide);
  std::iota(order.begin(), order.end(), Index{0});
  constexpr double kBelow = (kSide - 1) + (kSide - 1) * kSide * kSide;
  CHECK(links.width(monitor) == kSide);
  CHECK(links.fill(order, order, 1e9, monitor).entries == 2 * (kBelow + kSide * kSide));
  CHECK(links.fill(order, order, 2000, monitor).entries < 2000 + 2 * kSide);
}

}  // namespace feint::inline FEINT_INDICES
