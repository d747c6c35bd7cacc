// The states that a safety search has seen, with just enough to find the way back to a start.
#pragma once

#include <cstdint>
#include <vector>

#include "support/buffer.hpp"
#include "support/key_store.hpp"

namespace feint {

/// Beside the KeyStore it takes a little over one byte a state. States are expanded in the order
/// of their numbers, so the numbers of their parents ascend: each state keeps the low byte of its
/// parent's, and the rest follows from where it changes (as in the Elias-Fano code).
class VisitedSet {
 public:
  explicit VisitedSet(size_t words) : store_(words) {}

  const KeyStore& store() const { return store_; }
  size_t size() const { return store_.size(); }
  size_t starts() const { return starts_; }
  bool is_start(size_t state) const { return is_start_[state]; }

  /// The number of a successor of `parent`, which must not be lower than in the call before.
  uint32_t add(const uint64_t* key, uint64_t hash, size_t parent) {
    const uint32_t state = store_.insert(key, hash);
    if (state < parent_byte_.size()) return state;
    while (first_child_.size() <= parent >> 8) first_child_.push_back(state);
    parent_byte_.push_back(static_cast<uint8_t>(parent));
    is_start_.push_back(false);
    return state;
  }
  void add_start(const uint64_t* key, uint64_t hash) {
    const uint32_t state = add(key, hash, 0);
    if (!is_start_[state]) ++starts_;
    is_start_[state] = true;
  }

  /// The packed states of a run from a start to `state`.
  std::vector<uint64_t> run_to(size_t state) const;

 private:
  KeyStore store_;
  Buffer<uint8_t> parent_byte_;
  std::vector<uint32_t> first_child_;  // for each 256 parents
  std::vector<bool> is_start_;
  size_t starts_ = 0;
};

/// All edges, filed under their targets. Only counting the violating starts needs them.
class BackwardEdges {
 public:
  void add(uint32_t source, uint32_t target);
  /// The number of starts from which one of `targets` can be reached.
  size_t starts_reaching(std::vector<uint32_t> targets, const VisitedSet& visited) const;

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  struct Edge {
    uint32_t source;
    uint32_t earlier;  // with the same target
  };

  Buffer<uint32_t> latest_;  // by target
  Buffer<Edge> edges_;
};

}  // namespace feint
