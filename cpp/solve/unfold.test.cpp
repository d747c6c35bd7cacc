#include "solve/unfold.hpp"

#include <doctest/doctest.h>

#include "solve/examples.test.hpp"

namespace feint::inline FEINT_INDICES {

TEST_CASE_FIXTURE(Toss, "a spent budget closes costly choices") {
  const std::vector<Index> twice{0, 0};
  const std::vector<int64_t> spent{1, 0};
  const std::vector<uint32_t> cost(std::begin(costly), std::end(costly));
  const Unfolding product = unfold_budget(mdp.view(), twice, spent, cost, 1, {}, monitor);
  CHECK(product.state == std::vector<Index>{0, 0, 1, 2});
  CHECK(product.memory == std::vector<int64_t>{1, 0, 1, 1});
  CHECK(listed(product.origin) == std::vector<SignedIndex>{0, 0, 1, 2, 3});
  const ProductSize size = size_with_budgets(mdp.view(), roots, cost, 1, monitor);
  CHECK(size.nodes == product.state.size());
  CHECK(size.choices == product.origin.size());
  CHECK(size.branches == product.target.size());
}

TEST_CASE_FIXTURE(Toss, "a product widens with its nodes or its choices") {
  const std::vector<uint32_t> cost(std::begin(costly), std::end(costly));
  for (size_t most = 0; most <= 4; ++most) {
    const Unfolding product =
        unfold_budget(mdp.view(), roots, {}, cost, 1, {.most_compact = most}, monitor);
    CHECK(product.target.is_wide() == (most < 4));
    CHECK(product.roots.is_wide() == (most < 4));
    std::vector<size_t> targets;
    for (size_t at = 0; at < product.target.size(); ++at) targets.push_back(product.target[at]);
    CHECK(targets == std::vector<size_t>{0, 1, 2, 1, 2});
  }
}

TEST_CASE_FIXTURE(Toss, "runs end where the automaton has decided") {
  const std::vector<int64_t> first_option{0, 1, 2, 3, 4, 5, 6};
  const std::vector<uint32_t> option{0, 1, 1, 1, 2, 2}, letter{0, 1, 0};
  const AutomatonView automaton{2, first_option, option};
  automaton.validate();
  const Unfolding product = unfold_automaton(mdp.view(), roots, letter, automaton, {}, monitor);
  CHECK(product.memory == std::vector<int64_t>{0, 0, 0, AutomatonView::kAccept});
  CHECK(product.origin.back() == kNoChoice);
}

TEST_CASE_FIXTURE(Toss, "entries move the memory") {
  const std::vector<ScheduleEntry> entries{{0, 0, 0, kNoDecision}, {0, 10, 10, 1}};
  const std::vector<int64_t> next_memory{10, 20};
  const Schedule schedule(mdp.view(), {decision, costly}, entries);
  const Unfolding product =
      unfold_schedule(mdp.view(), roots, schedule, next_memory, 1, {}, monitor);
  CHECK(product.memory == std::vector<int64_t>{0, 10, 21, 21});
}

}  // namespace feint::inline FEINT_INDICES
