// The moves of a game between a defender and an attacker, prepared for many subgames.
#pragma once

#include <cstdint>
#include <ranges>
#include <span>

#include "support/buffer.hpp"

namespace feint {

/// A move has choices, among which the environment picks, and each of those leads to positions.
/// Choices whose probabilities are the same, in the same order, share them.
class Moves {
 public:
  /// `first_choice` is by move and `first_branch` by choice, each with one more entry.
  Moves(size_t positions, std::span<const int64_t> first_choice,
        std::span<const int64_t> first_branch, std::span<const int64_t> target,
        std::span<const double> probability);

  size_t positions() const { return positions_; }
  size_t size() const { return first_choice_.size() - 1; }
  size_t choices() const { return order_.size(); }

  auto choices_of(size_t move) const {
    return std::views::iota(first_choice_[move], first_choice_[move + 1]);
  }
  std::span<const uint32_t> targets(size_t choice) const {
    return {target_.data() + first_branch_[choice], target_.data() + first_branch_[choice + 1]};
  }
  const double* probabilities(size_t choice) const {
    return probability_.data() + first_probability_[choice];
  }
  /// All choices, by their length, with those that share their probabilities side by side.
  std::span<const uint32_t> in_order() const { return order_; }

 private:
  size_t positions_;
  Buffer<uint32_t> first_choice_;
  Buffer<uint32_t> first_branch_;
  Buffer<uint32_t> target_;
  Buffer<uint32_t> first_probability_;  // by choice
  Buffer<double> probability_;
  Buffer<uint32_t> order_;
};

}  // namespace feint
