// Expands chunks of states, with the actions that a controller leaves open.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "explore/choices.hpp"
#include "explore/request.hpp"
#include "explore/sparse_model.hpp"
#include "explore/successors.hpp"
#include "threat/controller.hpp"

namespace feint {

/// Consecutive states on their way through the explorer.
struct Chunk {
  /// A thread's share of the states, expanded.
  struct alignas(64) Block {
    size_t begin = 0;
    size_t end = 0;
    Buffer<size_t> choice_end;
    Buffer<StateKind> kind;
    Buffer<uint8_t> atoms;
    Buffer<uint8_t> access;
    Buffer<uint64_t> hashes;  // by branch
    Choices<double> choices;
    Choices<Rational> fractions;
  };

  size_t size = 0;
  size_t within_horizon = 0;  // the states from here on are not expanded
  Buffer<uint64_t> keys;
  Buffer<uint8_t> is_frontier;  // by state: its successors are left unknown
  Buffer<size_t> row;           // by state: its row of `access`, if the policy had to choose
  Buffer<uint8_t> access;       // as in StateBatch
  std::span<Block> blocks;

  /// Deals the states out to `count` blocks, which keep their memory from earlier uses.
  void divide(size_t count) {
    if (storage_.size() < count) storage_.resize(count);
    blocks = std::span(storage_).first(count);
    for (size_t index = 0; index < count; ++index) {
      blocks[index].begin = size * index / count;
      blocks[index].end = size * (index + 1) / count;
    }
  }

 private:
  std::vector<Block> storage_;
};

/// The work on states that needs nothing but the states themselves. Each thread has its own.
class alignas(64) Expander {
 public:
  Expander(const Dynamics& dynamics, const Request& request);

  /// Asks the controller about those states of the chunk in which the policy has a choice.
  void consult(Chunk& chunk, Controller& controller, Monitor& monitor);
  void expand(const Chunk& chunk, Chunk::Block& block);
  ScaledSum scaled_sum() const { return state_.scaled_sum(); }

 private:
  /// Evaluates the atoms of the visited state, and tells whether they decide the property.
  bool is_decided(uint8_t* atoms);
  void expand_state(const Chunk& chunk, size_t index, Chunk::Block& block);
  template <typename Number>
  void add_choices(std::span<const uint64_t> key, StateKind kind, const uint8_t* access,
                   Choices<Number>& choices);

  const Dynamics& dynamics_;
  const Request& request_;
  Successors state_;
  std::vector<int32_t> policy_action_;  // by the program's action plus one; -1 if uncontrolled
  Buffer<int64_t> values_;
  Buffer<uint8_t> enabled_;
};

}  // namespace feint
