// What is left of a game once the defender's table is fixed. Planners rank tables by its values,
// which are estimates: nothing here is proved.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "defence/moves.hpp"
#include "support/buffer.hpp"
#include "support/monitor.hpp"

namespace feint {

/// The part of a game that runs can meet, copied so that sweeps read little and in order.
///
/// Sweeps work on nodes. First come the choices that are made, then the forks, and then the
/// positions in which runs end. A fork is a position with several choices. Any other position is
/// the same node as its one choice, which many positions may share.
class Subgame {
 public:
  /// `table` has a row for each position, with the move for each offset that the attacker may pick.
  /// Runs begin in `starts`, and end where `stops` is set. `moves` must outlive the subgame.
  Subgame(const Moves& moves, std::span<const int64_t> table, std::span<const bool> stops,
          std::span<const int64_t> starts);

  /// The positions that a run can meet. Those that it goes on from come first.
  std::span<const uint32_t> positions() const { return positions_; }

  /// Value iteration against the worst offsets and choices, which ends early if no value changes by
  /// `tolerance`. `values` is by position, and holds where it begins. `reward` is by choice, or
  /// empty.
  void iterate(std::span<double> values, std::span<const double> reward, double discount,
               int64_t sweeps, double tolerance, Monitor& monitor) const;

  /// Turns `shares`, the chance to start in each position, into the discounted number of visits in
  /// so many steps. The choices of a position are equally likely.
  void count_visits(std::span<double> shares, double discount, int64_t steps,
                    Monitor& monitor) const;

 private:
  /// Successive choices that have the same probabilities.
  struct ChoiceRun {
    std::span<const double> probabilities;
    size_t choices;
  };
  /// Successive forks that have equally many choices.
  struct ForkRun {
    size_t choices;
    size_t forks;
  };

  /// Lists the positions that are met, and tells by move whether it is made.
  std::vector<uint8_t> find_met(std::span<const int64_t> table, size_t width,
                                std::span<const bool> stops, std::span<const int64_t> starts);
  /// Returns the node of each choice of the game that is made.
  std::vector<uint32_t> list_choices(std::span<const uint8_t> is_made);
  void number_positions(std::span<const int64_t> table, size_t width,
                        std::span<const uint32_t> node_of_choice);
  /// Gives each choice the mean of the `nodes` that it leads to.
  void expect(const double* nodes, double* by_choice) const;
  /// Gives each fork the least value of its choices.
  void take_least(double* nodes) const;
  /// Moves the share of each fork to its choices.
  void split_shares(double* nodes) const;

  const Moves& moves_;
  std::vector<uint32_t> positions_;
  size_t live_ = 0;
  size_t nodes_ = 0;
  Buffer<uint32_t> node_;    // by position
  Buffer<uint32_t> choice_;  // by node: its number in the game
  std::vector<ChoiceRun> choice_runs_;
  Buffer<uint32_t> target_;
  std::vector<ForkRun> fork_runs_;
  Buffer<uint32_t> fork_choices_;
};

}  // namespace feint
