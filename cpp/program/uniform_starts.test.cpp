#include "program/uniform_starts.hpp"

#include <doctest/doctest.h>

#include <array>

#include "program/sketch.test.hpp"

namespace feint {

TEST_CASE("starts under a sum are drawn evenly, and their number is estimated") {
  // The three ranges take each way of drawing: a listing, the diagram, and plain rejection.
  for (const int64_t total : {int64_t{99}, int64_t{999}, int64_t{999'999'999}}) {
    Sketch sketch;
    const NodeId x = sketch.variable("x", 0, total);
    const NodeId y = sketch.variable("y", 0, total);
    const NodeId z = sketch.variable("z", 0, total);
    sketch.program.initial_condition =
        sketch.test(Op::kEq, {sketch.compute(Op::kAdd, {x, y, z}), sketch.integer(total)});
    Monitor monitor;
    Random random;
    const std::vector<int64_t> values = draw_uniform_starts(sketch.program, 4000, random, monitor);
    std::array<int, 3> above_half{};
    for (size_t row = 0; row < values.size(); row += 3) {
      REQUIRE(values[row] + values[row + 1] + values[row + 2] == total);
      for (size_t column = 0; column < 3; ++column) {
        above_half.at(column) += values[row + column] > total / 2 ? 1 : 0;
      }
    }
    for (const int count : above_half) CHECK(count == doctest::Approx(1000).epsilon(0.1));
    if (total == 99) CHECK(estimate_starts(sketch.program, monitor) == doctest::Approx(5050));
  }
}

}  // namespace feint
