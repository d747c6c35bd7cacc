// Solves Bellman equations with proved bounds, one strongly connected component at a time, with
// successors first (Dai and Goldsmith, "Topological value iteration", 2007).
//
// A state on no cycle takes one step, on the model's own arrays. Each other component is copied
// into a System. Values are monotone and homogeneous in those of the successors, so relative
// errors just add up along a path through the components.
#pragma once

#include "solve/lu_host.hpp"
#include "solve/team.hpp"

namespace feint::inline FEINT_INDICES {

/// How far the model's probabilities and rewards may be from the true ones, relatively.
inline constexpr double kWeightError = 0x1p-48;

/// The best probability of leaving `unknown` into `success`, or, if there are rewards, the best
/// total until `unknown` is left. The weights of a choice are scaled to sum to one.
///
/// Rewards are not negative, and no value is 0 or infinite. Only strategies that surely leave
/// count, so an end component without reward acts as one state.
struct BellmanTask {
  States roots;
  Mask unknown;
  Mask success;
  /// By choice. If empty, all count.
  Mask kept;
  std::span<const double> reward;
  bool maximise = true;
  /// For the greatest total only: every strategy counts, and one that may never leave has the total
  /// ∞. Values may then also be 0. That spares the caller a graph analysis of the whole model.
  bool counts_endless_runs = false;
  /// The relative error to aim for in each component.
  double precision = 1e-9;
  /// By state, or empty: a proposed solution to start from. It is not trusted.
  std::span<const double> guess;
  bool wants_regret = false;
  Sharing sharing;
  /// If empty, the core does without a sparse LU.
  MakeLuHost make_lu_host;
  /// Whether a slow value iteration may try the order of a depth-first search.
  bool tries_depth_first = true;
};

struct BellmanResult {
  /// A row of lower bounds, one of values and one of upper bounds, each by root. The bounds are
  /// equal only for a value of exactly 0 or ∞ or a probability of exactly 1, and always are for
  /// those.
  Buffer<double> values;
  /// By choice, if asked for: how far it falls short of the best, relatively. It is 0 within an end
  /// component without reward, and has no meaning in a state whose value is certain.
  Buffer<float> regret;
};

/// Throws std::invalid_argument if a kept choice has a negative reward.
BellmanResult solve_bellman(const MdpView& mdp, const BellmanTask& task, Monitor& monitor);

}  // namespace feint::inline FEINT_INDICES
