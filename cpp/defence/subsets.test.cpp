#include "defence/subsets.hpp"

#include <doctest/doctest.h>

namespace feint {
namespace {

using Numbers = std::vector<int64_t>;

/// Action 0 leads from state 0 to any of the others, and action 1 stays. Those stay in any case.
/// State 1 can show the views 1 and 2, and state 2 the views 2 and 3. States 0 and 3 have groups of
/// their own, and show one view under both offsets.
struct SmallModel {
  Numbers first_successor{0, 3, 4, 5, 6, 7}, successor{3, 2, 1, /**/ 0, /**/ 1, /**/ 2, /**/ 3};
  Numbers effect{0, 1, /**/ 2, 2, /**/ 3, 3, /**/ 4, 4}, group{0, 1, 1, 2};
  Numbers view{0, 0, /**/ 1, 2, /**/ 3, 2, /**/ 4, 4};
  Numbers position_bytes{100, 100, 100, 100}, pair_bytes{1, 1, 1, 1}, initial{0};

  Subsets subsets() const {
    return {{first_successor, successor, effect, group, view, position_bytes, pair_bytes}, initial};
  }
};

template <typename Number>
Numbers listed(const Buffer<Number>& table) {
  return {table.begin(), table.end()};
}

}  // namespace

TEST_CASE("a memory splits by the unattacked features, and a context by the whole view") {
  Subsets sets = SmallModel().subsets();
  sets.expand(100, 10'000);
  REQUIRE(sets.is_complete());
  // The memories are 0, 123, 1, 12, 2 and 3, and the contexts 0, 12, 3, 1 and 2.
  const Subsets::Tables& tables = sets.tables();
  CHECK(listed(tables.narrowings) == Numbers{0,      0, 0, /**/ 1, 1, 1, 1,      2, 2, /**/ 2, 1, 3,
                                             /**/ 3, 1, 1, /**/ 4, 1, 4, /**/ 5, 2, 2});
  CHECK(listed(tables.state) == Numbers{0, 1, 2, 3, 1, 2});
  CHECK(listed(tables.pair_state) == Numbers{0, 1, 1, 2, 2, 3});
  CHECK(listed(tables.pair_belief) == Numbers{0, 1, 2, 2, 3, 4});
  CHECK(listed(tables.pair) == Numbers{0, 0, 1, 2, 4, 3, 5, 5, 1, 1, 4, 4});
  CHECK(listed(tables.edge) == Numbers{0, 0, 1, 2, 3, 2, 4, 4, 5, 6, 8, 7});
  CHECK(listed(tables.next_memory) == Numbers{1, 0, 2, 2, 3, 3, 4, 4, 5, 5});
  CHECK(sets.bytes() == 606);
  CHECK(listed(sets.positions(Numbers{1, 4}, Numbers{0, 3, 4}, Numbers{3, 2, 1, 2})) ==
        Numbers{3, 2, 1, 5});
}

TEST_CASE("past a limit on beliefs or bytes, the next memory is the set of all states") {
  for (const auto& [beliefs, bytes] : {std::pair(1, 10'000), std::pair(100, 102)}) {
    Subsets sets = SmallModel().subsets();
    sets.expand(beliefs, bytes);
    CHECK((sets.expanded() == 1 && !sets.is_complete()));
    sets.forget();
    CHECK(listed(sets.tables().next_memory) == Numbers{1, 0, 2, 2, 2, 2, 2, 2, 2, 2});
    CHECK(listed(sets.positions(Numbers{2}, Numbers{0, 4}, Numbers{0, 1, 2, 3})) ==
          Numbers{0, 1, 2, 3});
  }
}

TEST_CASE("a model whose arrays do not fit is refused") {
  SmallModel model;
  CHECK_THROWS_AS(model.subsets().positions(Numbers{1}, Numbers{0, 1}, Numbers{0}),
                  std::invalid_argument);
  model.effect[0] = 5;
  CHECK_THROWS_AS(model.subsets(), std::invalid_argument);
}

}  // namespace feint
