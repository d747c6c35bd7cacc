// The sparse MDP that every algorithm of the solver reads.
#pragma once

#include <cstdint>
#include <limits>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "solve/index.hpp"
#include "support/buffer.hpp"
#include "support/monitor.hpp"

namespace feint::inline FEINT_INDICES {

// One byte for each state or choice.
using Mask = std::span<const uint8_t>;
using Flags = std::vector<uint8_t>;
using States = std::span<const Index>;

inline constexpr Index kNoState = std::numeric_limits<Index>::max();
inline constexpr int64_t kNoChoice = -1;

class Team;

// An MDP in compressed rows, in arrays that someone else owns.
struct MdpView {
  std::span<const int64_t> first_choice;
  std::span<const int64_t> first_branch;
  States target;
  std::span<const double> probability;

  Index states() const { return static_cast<Index>(first_choice.size() - 1); }
  int64_t choices() const { return std::ssize(first_branch) - 1; }
  auto choices_of(Index state) const {
    return std::views::iota(first_choice[state], first_choice[state + 1]);
  }
  auto branches_of(int64_t choice) const {
    return std::views::iota(first_branch[choice], first_branch[choice + 1]);
  }
  States targets_of(int64_t choice) const {
    return target.subspan(first_branch[choice], first_branch[choice + 1] - first_branch[choice]);
  }
  // The targets of all its choices.
  States successors_of(Index state) const {
    const int64_t first = first_branch[first_choice[state]];
    return target.subspan(first, first_branch[first_choice[state + 1]] - first);
  }
  bool only_loops(Index state, int64_t choice) const {
    return targets_of(choice).size() == 1 && targets_of(choice)[0] == state;
  }
  // Fetches ahead for whoever is at the first of a queue of scattered states. Each array indexes
  // the next, so that takes a stage for each. GCC would drop a call that has no other effect.
  [[gnu::always_inline]] void prefetch(States queue, bool with_probabilities = false) const {
    constexpr size_t kStage = 4;
    if (queue.size() <= 3 * kStage) return;
    __builtin_prefetch(&first_choice[queue[3 * kStage]]);
    __builtin_prefetch(&first_branch[first_choice[queue[2 * kStage]]]);
    const int64_t branch = first_branch[first_choice[queue[kStage]]];
    __builtin_prefetch(&target[branch]);
    if (with_probabilities) __builtin_prefetch(&probability[branch]);
  }

  // Throws std::invalid_argument unless every algorithm here can safely read the arrays.
  void validate(const Team& team) const;
};

// An MDP that is built row by row.
struct OwnedMdp {
  /// Where a piece lies in the whole.
  struct Place {
    size_t state;
    size_t choice;
    size_t branch;
  };

  Buffer<int64_t> first_choice{1, 0};
  Buffer<int64_t> first_branch{1, 0};
  Buffer<Index> target;
  Buffer<double> probability;

  void add_branch(Index to, double weight) {
    target.push_back(to);
    probability.push_back(weight);
  }
  void end_choice() { first_branch.push_back(std::ssize(target)); }
  void end_state() { first_choice.push_back(std::ssize(first_branch) - 1); }
  void clear() {
    first_choice.resize(1), first_branch.resize(1), target.clear(), probability.clear();
  }
  /// Appending a piece takes two steps, so that many threads can take the second.
  Place make_room_for(const OwnedMdp& piece);
  void write(const OwnedMdp& piece, Place place);
  MdpView view() const { return {first_choice, first_branch, target, probability}; }
};

}  // namespace feint::inline FEINT_INDICES
