// The sets of states that a shield may have to track. python/feint/defence/shielding/tracking.py
// explains their three kinds: memories, contexts and beliefs.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "support/buffer.hpp"
#include "support/key_store.hpp"

namespace feint {

/// The subset construction, breadth first. Each kind of set is numbered in the order of arrival.
///
/// A set is known by a hash of 64 bits. Two sets with one hash would only cost an alarm, which the
/// verification of the shield would report.
class Subsets {
 public:
  /// An effect is what an action does in a state. Several may share one.
  struct Model {
    std::span<const int64_t> first_successor;  // by effect, with one more entry
    std::span<const int64_t> successor;
    std::span<const int64_t> effect;          // by state and action
    std::span<const int64_t> group;           // by state: the number of its unattacked features
    std::span<const int64_t> view;            // by state and offset
    std::span<const int64_t> position_bytes;  // by state: what it costs in a context
    std::span<const int64_t> pair_bytes;      // and in a belief
  };
  /// A position is a state of a context, and a pair is a state of a belief.
  struct Tables {
    Buffer<int64_t> narrowings;   // rows of a memory, a group and their context
    Buffer<int64_t> edges;        // rows of a context, a view and their belief
    Buffer<int64_t> next_memory;  // by belief and action
    Buffer<int64_t> state;        // by position
    Buffer<int64_t> edge;         // by position and offset
    Buffer<int64_t> pair;         // by position and offset
    Buffer<int64_t> pair_state;
    Buffer<int64_t> pair_belief;
  };

  /// Memory 0 is the set of the `initial` states.
  Subsets(const Model& model, std::span<const int64_t> initial);

  const Tables& tables() const { return tables_; }
  /// The beliefs that have their next memories.
  size_t expanded() const { return tables_.next_memory.size() / actions_; }
  bool is_complete() const { return expanded() == beliefs_.size(); }
  /// What all positions and pairs cost.
  int64_t bytes() const { return bytes_; }

  /// Goes on until expanded() or bytes() reaches its limit, or a batch of work is done.
  void expand(size_t most_beliefs, int64_t most_bytes);
  /// Completes the tables, with the set of all states as every next memory that is missing.
  void forget();

  /// The position of each of `states` in the memory of its row. `first` is by row, with one more
  /// entry. Rows with the same memory should be neighbours.
  Buffer<uint32_t> positions(std::span<const int64_t> memory, std::span<const int64_t> first,
                             std::span<const int64_t> states) const;

 private:
  /// A label in the upper half and a member in the lower, so that sorting gathers each label's.
  using Labelled = uint64_t;

  size_t memory_after(size_t belief, size_t action);
  /// These give the number of a set. A new one also gets the sets that it splits into.
  size_t add_memory(std::span<const uint32_t> states);
  size_t add_context(std::span<const Labelled> states);
  size_t add_belief(std::span<const uint32_t> states);

  size_t states_;
  size_t actions_;
  size_t width_;
  Buffer<uint32_t> first_successor_, successor_, effect_, group_, view_;
  std::vector<int64_t> position_bytes_, pair_bytes_;

  KeyStore memories_{1}, contexts_{1}, beliefs_{1};
  KeyStore effect_sets_{1};
  std::vector<size_t> memory_of_effects_;
  std::vector<size_t> first_narrowing_{0}, first_position_{0}, first_pair_{0};
  Tables tables_;
  int64_t bytes_ = 0;
  size_t work_ = 0;

  // Scratch space. A mark is the number of the last call of memory_after that met the item.
  uint64_t calls_ = 0;
  std::vector<uint64_t> effect_mark_, state_mark_;
  std::vector<uint32_t> effects_, successors_, showing_;
  std::vector<Labelled> by_group_, by_view_;
};

}  // namespace feint
