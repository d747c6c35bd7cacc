// Merges memories that behave alike in a state.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "support/key_store.hpp"
#include "support/packing.hpp"

namespace feint {

/// Sets one variable of a state by the values of some others, and often its own.
///
/// An agent works out its next memory before the next state is drawn. Once that state is known,
/// many memories may behave alike in it, because the attacker can't hide all of it. A table that
/// maps them to one makes the model far smaller. Threads share it.
class MemoryTable {
 public:
  /// A row holds a value for each of the variables `read`, and then that of `written`. The first
  /// row that matches a state applies. If none does, `written` becomes `otherwise`.
  MemoryTable(std::vector<Range> ranges, std::span<const uint32_t> read, uint32_t written,
              std::span<const int64_t> rows, int64_t otherwise);

  const std::vector<Range>& ranges() const { return ranges_; }
  uint32_t written() const { return written_; }
  const Packing& packing() const { return packing_; }
  /// `scratch` must have as many words as the packed state `key`.
  void apply(uint64_t* key, uint64_t* scratch) const;
  /// The same for keys that follow each other, whose cache misses then overlap.
  void apply_to_all(std::span<uint64_t> keys, uint64_t* scratch) const;

 private:
  void keep_read_bits(const uint64_t* key, uint64_t* kept) const;

  std::vector<Range> ranges_;
  Packing packing_;
  std::vector<uint64_t> read_bits_;
  uint32_t written_;
  KeyStore rows_;
  std::vector<int64_t> values_;  // by row, and then `otherwise`
};

}  // namespace feint
