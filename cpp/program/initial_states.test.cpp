#include "program/initial_states.hpp"

#include <doctest/doctest.h>

#include <limits>
#include <set>

#include "program/sketch.test.hpp"

namespace feint {

TEST_CASE("a condition on an unbounded integer is solved without counting through it") {
  Sketch sketch;
  const NodeId x = sketch.variable("x", std::numeric_limits<int64_t>::min(),
                                   std::numeric_limits<int64_t>::max());
  sketch.program.initial_condition =
      sketch.test(Op::kAnd, {sketch.test(Op::kLe, {sketch.integer(-1), x}),
                             sketch.test(Op::kLt, {x, sketch.integer(2)})});
  Monitor monitor;
  std::vector<int64_t> found;
  for_each_initial_state(sketch.program, monitor,
                         [&](const int64_t* state) { found.push_back(*state); });
  CHECK(found == std::vector<int64_t>{-1, 0, 1});
}

TEST_CASE("listed and drawn states are those that meet a random condition") {
  Random random;
  for (int round = 0; round < 80; ++round) {
    Sketch sketch;
    std::vector<NodeId> variables;
    for (const char* name : {"x", "y", "z"}) variables.push_back(sketch.variable(name, -2, 3));
    const auto number = [&] { return sketch.integer(static_cast<int64_t>(random.below(7)) - 3); };
    std::vector<NodeId> conjuncts;
    for (uint64_t left = random.below(3) + 1; left > 0; --left) {
      std::vector<NodeId> terms;
      for (int term = 0; term < 3; ++term) {
        const NodeId factor = random.below(8) == 0 ? variables[0] : number();
        terms.push_back(sketch.compute(Op::kMul, {factor, variables[random.below(3)]}));
      }
      const auto op = static_cast<Op>(static_cast<uint64_t>(Op::kEq) + random.below(4));
      conjuncts.push_back(sketch.test(op, {sketch.compute(Op::kAdd, terms), number()}));
    }
    if (round % 2 == 1) {
      const NodeId pinned = sketch.test(Op::kEq, {variables[random.below(3)], number()});
      const NodeId sum = sketch.compute(Op::kAdd, {variables[0], variables[1]});
      const NodeId tied = sketch.test(
          static_cast<Op>(static_cast<uint64_t>(Op::kEq) + random.below(4)), {variables[2], sum});
      conjuncts.back() =
          sketch.test(Op::kOr, {conjuncts.back(), sketch.test(Op::kAnd, {pinned, tied})});
    }
    const NodeId condition = sketch.test(Op::kAnd, conjuncts);
    sketch.program.initial_condition = condition;

    using State = std::vector<int64_t>;
    std::vector<State> expected;
    Evaluator evaluator(sketch.program);
    for (int64_t code = 0; code < 216; ++code) {
      const State state{code / 36 - 2, code / 6 % 6 - 2, code % 6 - 2};
      evaluator.set_state(state.data());
      if (evaluator.holds(condition)) expected.push_back(state);
    }
    Monitor monitor;
    InitialStates listing(sketch.program, monitor);
    if (expected.empty()) {
      CHECK_THROWS_AS(listing.next(), ModelError);
      continue;
    }
    std::vector<State> listed;
    while (const int64_t* state = listing.next()) listed.emplace_back(state, state + 3);
    CHECK(listed == expected);

    InitialStates drawing(sketch.program, monitor);
    std::set<State> drawn;
    for (int draw = 0; draw < 60; ++draw) {
      if (const int64_t* state = drawing.draw(random)) drawn.emplace(state, state + 3);
    }
    CHECK(!drawn.empty());
    CHECK(std::ranges::includes(expected, drawn));
  }
}

}  // namespace feint
