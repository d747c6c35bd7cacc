// Turns the options that a controller leaves open in a state into choices of the sparse model.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

#include "explore/choices.hpp"
#include "explore/request.hpp"
#include "loop/options.hpp"
#include "support/errors.hpp"

namespace feint {

/// Where an action has several choices, the environment picks one, and each way to do so for the
/// actions of a lottery is a choice of its own: with a, a', b and the probabilities (0.9, 0.1),
/// 0.9a + 0.1b and 0.9a' + 0.1b.
///
/// A choice that the policy does not control belongs to no option, unless there is a memory. The
/// memory is updated at every step, even one that the environment takes, so each option then has
/// its own copy of that choice.
template <typename Number>
class OptionChoices {
 public:
  OptionChoices(const Dynamics& dynamics, const Request& request, const OptionFormat& format)
      : packing_(dynamics.packing),
        request_(request),
        format_(format),
        is_controlled_(dynamics.program.actions + 1),
        scratch_(packing_.words()) {
    for (const int32_t label : request.controlled) is_controlled_[label + 1] = 1;
  }

  /// Appends the choices of the visited state, which is `row` of the batch.
  void add(Successors& state, const Options& options, size_t row, Choices<Number>& choices) {
    const auto is_free = [&](int32_t label) { return is_controlled_[label + 1] == 0; };
    const bool has_memory = !format_.memory.empty();
    if (!has_memory) choices.add_open(state, request_.rewards, is_free);
    if (!has_memory && options.are_certain()) {
      for (const uint32_t option : options.of_state(row)) {
        choices.add_action(state, request_.rewards, request_.controlled[options.action[option]],
                           static_cast<int32_t>(option));
      }
      return;
    }
    world_.truncate(0, packing_.words(), 0);
    by_action_.assign(format_.actions, {});
    if (has_memory) world_.add_open(state, request_.rewards, is_free);
    const Span free{0, world_.size()};
    most_branches_ = choices.branches.size() + Successors::kMaxBranches;
    for (const uint32_t option : options.of_state(row)) {
      find_shares(state, options, option);
      if (!shares_.empty()) add_combinations(options, option, choices);
      if (free.end == 0) continue;
      shares_.assign(1, {{options.outcomes_begin(option), options.outcomes_end(option)}, free, 0});
      add_combinations(options, option, choices);
    }
  }

 private:
  static constexpr bool kInDoubles = std::is_same_v<Number, double>;

  struct Span {
    size_t begin = 0;
    size_t end = 0;
  };
  /// The outcomes of a lottery that have one action, its choices in `world_`, and the one picked.
  struct Share {
    Span outcomes;
    Span choices;
    size_t picked;
  };

  /// An action is evaluated only once it is open, as its commands may have errors where it is not.
  void find_shares(Successors& state, const Options& options, uint32_t option) {
    shares_.clear();
    for (size_t at = options.outcomes_begin(option); at < options.outcomes_end(option); ++at) {
      const int32_t action = options.action[at];
      if (action < 0) return;
      if (!shares_.empty() && options.action[at - 1] == action) {
        ++shares_.back().outcomes.end;
        continue;
      }
      Span& own = by_action_[action];
      if (own.end == 0) {
        own.begin = world_.size();
        world_.add_action(state, request_.rewards, request_.controlled[action], kNoOption);
        own.end = world_.size();
      }
      shares_.push_back({{at, at + 1}, own, own.begin});
    }
  }

  void add_combinations(const Options& options, uint32_t option, Choices<Number>& choices) {
    for (size_t carry = 0; carry < shares_.size();) {
      for (const Share& share : shares_) add_branches(options, share, choices.branches);
      choices.end_choice(shares_.size() == 1 ? world_.action[shares_[0].picked] : kNoAction,
                         static_cast<int32_t>(option));
      add_rewards(options, choices);
      for (carry = 0; carry < shares_.size(); ++carry) {
        Share& share = shares_[carry];
        if (++share.picked < share.choices.end) break;
        share.picked = share.choices.begin;
      }
    }
  }

  static Number chance(const Options& options, size_t outcome) {
    if (options.are_certain()) return Number{1};
    if constexpr (kInDoubles) {
      return options.probability[outcome];
    } else {
      return options.fraction.empty() ? Rational::unknown() : options.fraction[outcome];
    }
  }

  void add_branches(const Options& options, const Share& share, Branches<Number>& branches) {
    const size_t words = packing_.words(), memory = format_.memory.size();
    const size_t begin = world_.branch_begin(share.picked);
    for (size_t outcome = share.outcomes.begin; outcome < share.outcomes.end; ++outcome) {
      const Number factor = chance(options, outcome);
      for (size_t branch = begin; branch < world_.branch_end[share.picked]; ++branch) {
        branches.probabilities.push_back(factor * world_.branches.probabilities[branch]);
        uint64_t* key = branches.keys.extend(words);
        std::copy_n(&world_.branches.keys[branch * words], words, key);
        for (size_t index = 0; index < memory; ++index) {
          packing_.field(packing_.size() - memory + index)
              .write(options.memory[outcome * memory + index], key);
        }
      }
      if (format_.table) {
        const size_t added = world_.branch_end[share.picked] - begin;
        format_.table->apply_to_all(std::span(branches.keys).last(added * words), scratch_.data());
      }
      if (branches.size() > most_branches_) {
        throw LimitError(
            "The agent's random choices give one state more than 10,000,000 branches, which is "
            "the limit. Lower ε, or make the guards of each action overlap less.");
      }
    }
  }

  /// The mean over the actions. A reward that they all share is kept free of rounding.
  void add_rewards(const Options& options, Choices<Number>& choices) {
    const size_t structures = request_.rewards.size();
    for (size_t structure = 0; structure < structures; ++structure) {
      const auto reward = [&](const Share& share) {
        return world_.rewards[share.picked * structures + structure];
      };
      const auto is_as_first = [&](const Share& each) {
        return reward(each) == reward(shares_[0]);
      };
      if (std::ranges::all_of(shares_, is_as_first)) {
        choices.rewards.push_back(reward(shares_[0]));
        continue;
      }
      // The solver's proofs allow a reward a fixed number of roundings, however long its sum.
      std::conditional_t<kInDoubles, long double, Number> mean{};
      [[maybe_unused]] double size = 0;
      for (const Share& share : shares_) {
        for (size_t outcome = share.outcomes.begin; outcome < share.outcomes.end; ++outcome) {
          const Number term = chance(options, outcome) * reward(share);
          mean = mean + term;
          if constexpr (kInDoubles) size += std::abs(term);
        }
      }
      choices.rewards.push_back(static_cast<Number>(mean));
      if constexpr (kInDoubles) {
        if (structure == 0 && std::abs(mean) < size / 2) {
          choices.cancelled.push_back({choices.size() - 1, size});
        }
      }
    }
  }

  const Packing& packing_;
  const Request& request_;
  const OptionFormat& format_;
  std::vector<uint8_t> is_controlled_;  // by the program's action plus one
  Choices<Number> world_;               // of the visited state, as the model has them
  std::vector<Span> by_action_;
  std::vector<Share> shares_;
  std::vector<uint64_t> scratch_;
  size_t most_branches_ = 0;
};

}  // namespace feint
