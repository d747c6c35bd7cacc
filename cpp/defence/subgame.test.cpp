#include "defence/subgame.hpp"

#include <doctest/doctest.h>

#include <array>
#include <optional>

namespace feint {
namespace {

/// Position 2 is lost, 3 is won, and no move leads to 4. Move 0 goes to 1. Move 1 wins or stays in
/// 0, by a coin. Move 2 has two choices: one wins, and the other wins or loses by a coin.
struct SmallGame {
  std::vector<int64_t> first_choice{0, 1, 2, 4}, first_branch{0, 1, 3, 4, 6};
  std::vector<int64_t> target{1, /**/ 3, 0, /**/ 3, /**/ 2, 3};
  std::vector<double> probability{1, /**/ 0.5, 0.5, /**/ 1, /**/ 0.5, 0.5};
  std::array<bool, 5> stops{false, false, true, true, false};
  std::optional<Moves> moves;

  Subgame under(const std::vector<int64_t>& table) {
    moves.emplace(stops.size(), first_choice, first_branch, target, probability);
    return {*moves, table, stops, std::array{int64_t{0}}};
  }
};

}  // namespace

TEST_CASE("a table is worth what its worst offsets and choices leave, where runs can get") {
  SmallGame game;
  const Subgame subgame = game.under({1, 0, /**/ 2, 2, /**/ 0, 0, /**/ 0, 0, /**/ 1, 1});
  CHECK(std::ranges::equal(subgame.positions(), std::array{0U, 1U, 2U, 3U}));
  Monitor monitor;
  std::vector<double> values{0, 0, 0, 1, 7};
  subgame.iterate(values, {}, 1, 100, 1e-12, monitor);
  CHECK(values == std::vector<double>{0.5, 0.5, 0, 1, 7});
  values = {0, 0, 0, 1, 7};
  subgame.iterate(values, std::array{-1.0, 0.0, 0.0, 4.0}, 0.5, 2, 1e-12, monitor);
  CHECK(values == std::vector<double>{-0.75, 0.5, 0, 1, 7});
}

TEST_CASE("positions that make the same move keep their own first values and their own visits") {
  SmallGame game;
  game.target = {1, /**/ 1, 0, /**/ 3, /**/ 2, 3};
  const Subgame subgame = game.under({1, 1, 0, 0, 0});
  Monitor monitor;
  std::vector<double> values{2, 6, 0, 0, 0}, shares{1, 0, 0, 0, 0};
  subgame.iterate(values, {}, 0.5, 2, 1e-12, monitor);
  CHECK(values == std::vector<double>{1, 1, 0, 0, 0});
  subgame.count_visits(shares, 1, 3, monitor);
  CHECK(shares == std::vector<double>{2, 1, 0, 0, 0});
}

TEST_CASE("visits are discounted, take choices as equally likely, and end where runs do") {
  Monitor monitor;
  std::vector<double> shares{1, 0, 0, 0, 0};
  SmallGame().under({0, 2, 0, 0, 0}).count_visits(shares, 0.5, 100, monitor);
  CHECK(shares == std::vector<double>{1, 0.5, 0.0625, 0.1875, 0});
}

TEST_CASE("a game whose arrays do not fit is refused") {
  SmallGame game;
  CHECK_THROWS_AS(game.under({3, 0, 0, 0, 0}), std::invalid_argument);
  CHECK_THROWS_AS(game.under({0, 0}), std::invalid_argument);
  game.target[0] = 5;
  CHECK_THROWS_AS(game.under({0, 0, 0, 0, 0}), std::invalid_argument);
}

}  // namespace feint
