#include "explore/explorer.hpp"

#include <doctest/doctest.h>

#include "program/sketch.test.hpp"
#include "support/errors.hpp"
#include "threat/agents.test.hpp"
#include "threat/attacker.hpp"

namespace feint {

namespace {

template <typename T>
std::vector<T> listed(const Buffer<T>& buffer) {
  return {buffer.begin(), buffer.end()};
}

SparseModel explored(const Sketch& sketch, const Request& request, Controller* policy = nullptr) {
  Monitor monitor;
  return explore(Dynamics(sketch.program), request, policy, monitor);
}

}  // namespace

TEST_CASE("branches to one state are merged, and a deadlock loops") {
  Request request;
  request.rewards = {0};
  request.with_fractions = true;
  const SparseModel model = explored(ledge(2), request);
  CHECK(listed(model.first_choice) == std::vector<int64_t>{0, 2, 4, 5});
  CHECK(listed(model.target) == std::vector<uint32_t>{1, 1, 2, 2, 2, 2});
  CHECK(listed(model.probability) == std::vector<double>{1, 0.5, 0.5, 1, 1, 1});
  CHECK(listed(model.rewards) == std::vector<double>{1.5, 1.5, 1.5, 1.5, 0});
  CHECK(model.exact_probability[1] == Rational{1, 2});
}

TEST_CASE("modules that share an action move together") {
  Sketch sketch = ledge(1);
  const NodeId y = sketch.variable("y", 0, 1);
  const std::vector<Branch> coin{{sketch.fraction(1, 4), {{1, sketch.integer(1)}}},
                                 {sketch.fraction(3, 4), {}}};
  sketch.program.commands.push_back({1, 0, sketch.test(Op::kEq, {y, y}), coin});
  sketch.program.commands.push_back({1, 1, sketch.test(Op::kNe, {y, y}), coin});
  const SparseModel model = explored(sketch, {});
  CHECK(listed(model.action) == std::vector<int32_t>{0, kNoAction, kNoAction});
  CHECK(model.probability[0] * model.probability[1] == 3.0 / 16);
}

TEST_CASE("an attacker adds the choices that a view can force") {
  const Sketch sketch = ledge(3);
  Agent agent = summing_agent(sketch.program.variables, 2);
  Attacker attacker(agent, {{1}, Norm::kLinf}, true);
  Request request;
  request.controlled = {0, 1};
  request.threads = 3;
  const SparseModel model = explored(sketch, request, &attacker);
  CHECK(listed(model.action) == std::vector<int32_t>{0, 0, 1, 0, 1, kNoAction});
  CHECK(listed(model.access) ==
        std::vector<uint8_t>{kClean, kClean, kForced, kForced, kClean, kClosed});
}

TEST_CASE("a horizon settles states, and a limit leaves a frontier") {
  Request request;
  request.horizon = 2;
  const SparseModel near = explored(ledge(1000), request);
  CHECK(near.states() == 4);
  CHECK(near.kind[3] == StateKind::kSettled);
  request.horizon = Request::kUnlimited;
  request.max_states = 10;
  const SparseModel cut = explored(ledge(1000), request);
  CHECK(cut.was_cut_short);
  CHECK(cut.kind[cut.states() - 1] == StateKind::kFrontier);
}

TEST_CASE("the model is the same on any number of threads") {
  Sketch sketch = ledge(3);
  sketch.variable("y", 0, 2999);
  sketch.program.initial_condition = sketch.test(Op::kEq, {0, sketch.integer(0)});
  const auto attacked = [&](size_t threads) {
    Agent agent = summing_agent(sketch.program.variables, 2);
    Attacker attacker(agent, {{1, 0}, Norm::kLinf}, true);
    Request request;
    request.controlled = {0, 1};
    request.threads = threads;
    return explored(sketch, request, &attacker);
  };
  const SparseModel alone = attacked(1);
  const SparseModel together = attacked(4);
  CHECK(alone.states() > 9000);
  CHECK(listed(alone.keys) == listed(together.keys));
  CHECK(listed(alone.target) == listed(together.target));
}

TEST_CASE("an update out of range names the line and the state") {
  Sketch sketch = ledge(2);
  sketch.program.commands[0].guard = sketch.test(Op::kEq, {0, 0});
  CHECK_THROWS_WITH_AS(explored(sketch, {}), doctest::Contains("line 3: in the state (x=2)"),
                       ModelError);
}

}  // namespace feint
