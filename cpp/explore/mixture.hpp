// Mixes the choices of a stochastic policy's actions into one for each view.
#pragma once

#include <cstdint>
#include <span>

#include "explore/sparse_model.hpp"
#include "support/monitor.hpp"

namespace feint {

/// A model's choices, and what a stochastic policy does on each view of each state.
struct MixtureInput {
  std::span<const int64_t> first_choice;
  std::span<const int64_t> first_branch;
  std::span<const uint32_t> target;
  std::span<const double> probability;
  std::span<const int32_t> action;  // by choice: the policy's action, or -1
  std::span<const double> rewards;  // by choice and structure
  size_t structures = 0;
  std::span<const int64_t> first_view;  // by state
  std::span<const double> weights;      // by view and action
  size_t actions = 0;
};

/// Replaces the controlled choices of each state by one mixture for each of its views. The
/// `action` of a mixture is the position of its view among the state's; other choices keep -1.
///
/// Where an action has several choices, the environment picks one, and each way to do so is a
/// mixture of its own: with a, a', b and the weights (0.9, 0.1), 0.9a + 0.1b and 0.9a' + 0.1b.
SparseModel mix_actions(const MixtureInput& input, Monitor& monitor);

}  // namespace feint
