// The layout of an MDP for backward induction.
#pragma once

#include "solve/mdp.hpp"

namespace feint {

// Smaller probabilities and values are raised to this, so that no product underflows to a false 0.
inline constexpr double kSmallest = 1e-150;

// An MDP laid out for backward induction. States are renumbered by their distance from the roots,
// so those that a run can reach by a given step are a prefix.
//
// Sweeps are bound by memory, so what repeats is mostly stored once. Choices with one distribution
// share a row (in a grid, moves from four cells lead to the same cell), and rows with the same
// probabilities share those (a command has the same in most states).
struct Layers {
  struct Row {
    int64_t first_target;
    int64_t first_probability;
    uint32_t width;
  };

  // Expands no `fixed` state, and none that is `steps` or more away.
  Layers(const MdpView& mdp, States roots, Mask fixed, int64_t steps, Monitor& monitor);

  // By state; kNoState if out of reach.
  std::vector<uint32_t> position;
  // By position.
  std::vector<uint32_t> state;
  // By expanded position, into `row_of_choice`. A fixed state has no choices.
  std::vector<uint32_t> first_choice{0};
  std::vector<uint32_t> row_of_choice;
  std::vector<Row> rows;
  // Targets are positions, and a row's probabilities are scaled to sum to one.
  std::vector<uint32_t> target;
  std::vector<double> probability;
  // By distance: how many positions, and how many of their rows, are at most that far away.
  std::vector<uint32_t> positions_within;
  std::vector<uint32_t> rows_within;

 private:
  uint32_t place(uint32_t original);
  int64_t add_probabilities(std::span<const double> weights);
  int64_t add_row(States targets, int64_t first_probability);
};

}  // namespace feint
