// Products of an MDP with a finite memory.
#pragma once

#include <functional>

#include "solve/schedule.hpp"
#include "support/index_buffer.hpp"

namespace feint::inline FEINT_INDICES {

struct ProductSize {
  size_t nodes = 0;
  size_t choices = 0;
  size_t branches = 0;
};

struct ProductLimits {
  // Past so many nodes or choices, a node's number takes 64 bits, whatever the width of the model.
  size_t most_compact = kMostCompact;
  // Hears now and then how far a product has grown, and may throw.
  std::function<void(ProductSize)> check = [](ProductSize /*size*/) {};
};

// The part of a product that its roots can reach. A choice keeps the order of its branches.
struct Unfolding {
  explicit Unfolding(size_t most_compact) : target(most_compact), roots(most_compact) {}

  // The rows of an MDP.
  Buffer<int64_t> first_choice{1, 0};
  Buffer<int64_t> first_branch{1, 0};
  IndexBuffer target;
  Buffer<double> probability;
  IndexBuffer roots;
  // By node.
  std::vector<Index> state;
  std::vector<int64_t> memory;
  // By choice: the one it copies, or kNoChoice for the self-loop of a node where runs end.
  Buffer<SignedIndex> origin;
};

// The memory is the cost spent so far, at first `spent[i]` in root i. A choice is left out where it
// would exceed `budget`.
Unfolding unfold_budget(const MdpView& mdp, States roots, std::span<const int64_t> spent,
                        std::span<const uint32_t> cost, int64_t budget, const ProductLimits& limits,
                        Monitor& monitor);

// The size of that product if each root comes with every amount from 0 to `budget` spent.
ProductSize size_with_budgets(const MdpView& mdp, States roots, std::span<const uint32_t> cost,
                              int64_t budget, Monitor& monitor);

// On letter l, state q may move to option[first_option[q * letters + l]] and those that follow.
struct AutomatonView {
  static constexpr int64_t kAccept = 1;
  static constexpr int64_t kReject = 2;

  int64_t letters;
  std::span<const int64_t> first_option;
  std::span<const uint32_t> option;

  void validate() const;
};

// The memory is the automaton's state, from 0. A node reads its state's letter, and offers each
// choice with each option.
Unfolding unfold_automaton(const MdpView& mdp, States roots, std::span<const uint32_t> letter,
                           const AutomatonView& automaton, const ProductLimits& limits,
                           Monitor& monitor);

// The memory starts at 0 and stands in for the step when entries are looked up. An entry moves it
// to its `next_memory`, and a costly choice then adds `cost`.
Unfolding unfold_schedule(const MdpView& mdp, States roots, const Schedule& schedule,
                          std::span<const int64_t> next_memory, int64_t cost,
                          const ProductLimits& limits, Monitor& monitor);

}  // namespace feint::inline FEINT_INDICES
